"""Each operator's sample calls, with data."""

from dataclasses import dataclass

import numpy as np

from vkops.diagnostics.check.cases import Case
from vkops.diagnostics.check.generate import values
from vkops.dtypes import BFLOAT16
from vkops.operators import OPERATORS

FLOATS = ("float32", "float16")
INTEGERS = ("uint8", "int8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
ANY = (*FLOATS, *INTEGERS, "bool", "float64")
SIZES = {1: (23,), 2: (9, 11), 3: (5, 6, 7)}
# These are `grid_sample`'s options, and the coordinates that could make it read out of bounds.
MODES, PADDINGS = ("nearest", "bilinear", "bicubic"), ("zeros", "border", "reflection")
WILD = np.float32([np.nan, np.inf, -np.inf, 1e38, -1e38, 3e9, 0.25])


@dataclass(frozen=True)
class Record:
    operator: str
    rank: int
    types: tuple
    kwargs: dict

    def __str__(self):
        variety = "-".join(
            str(self.kwargs[key]) for key in ("mode", "antialias") if key in self.kwargs
        )
        variety = variety or ("" if OPERATORS[self.operator].rank else f"{self.rank}d")
        return f"{self.operator}-{variety}" if variety else self.operator

    def case(self, dtype="float32", planes=(2, 5), sizes=None, special=False):
        sizes = sizes or SIZES[self.rank]
        special = special and OPERATORS[self.operator].takes_specials
        x = values(np.random.default_rng(0), (*planes, *sizes), np.dtype(dtype), special=special)
        return Case(self.operator, *OPERATORS[self.operator].call_on(x, self.kwargs))


def _records(specialised, bridged=True):
    """NumPy has no bfloat16, which the PyTorch tests cover."""
    return [
        Record(name, rank, tuple(str(t) for t in types if t != BFLOAT16), options)
        for name, operator in OPERATORS.items()
        for rank, types, options, is_specialised in operator.samples()
        if (is_specialised, operator.is_bridged) == (specialised, bridged)
    ]


RECORDS = [r for r in _records(specialised=False) if OPERATORS[r.operator].backward]
LABEL_RECORDS = [r for r in _records(specialised=False) if r not in RECORDS]
TENSOR_RECORDS = _records(specialised=False, bridged=False)
SPECIALISED = _records(specialised=True)  # Calls that large tensors run on kernels of their own.
