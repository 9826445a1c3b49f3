"""Seeded random calls of every operator."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from vkops import dtypes
from vkops.calls.operator import Operator
from vkops.diagnostics.check.cases import Case
from vkops.dtypes import Array, DType, Shape
from vkops.errors import ArgumentError, ArgumentTypeError
from vkops.operators import OPERATORS
from vkops.operators.common.draws import each, pick

_LONGEST = {1: 400, 2: 48, 3: 14}
_TYPES = [dtype for dtype in dtypes.MOVED if dtype != dtypes.BFLOAT16]


def values(rng: Generator, shape: Shape, dtype: DType, *, special: bool = False) -> Array:
    """Return a random array. Floats are of unit scale, and integers span their type.

    `special` adds ties, zeros of both signs, infinities and NaNs.
    """
    if dtype.kind != "f":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return rng.integers(low, high, shape, np.uint64 if high >> 63 else np.int64, True).astype(
            dtype
        )
    drawn = rng.standard_normal(shape)
    if special:
        rare = rng.choice([np.nan, -np.nan, np.inf, -np.inf], shape)
        drawn = np.where(rng.random(shape) < 0.05, rare, np.round(drawn))
    return drawn.astype(dtype)


def _attempt(rng: Generator, operator: Operator, backward: bool | None) -> Case:
    rank = operator.rank or pick(rng, (1, 2, 2, 3))
    sizes = each(rng, rank, 1, _LONGEST[rank])
    planes = pick(rng, (1, 2, 3)), pick(rng, (1, 3, 4, 5, 8))
    is_unbatched = operator.rank and rng.random() < 0.2
    dtype = dtypes.FLOAT32 if rng.random() < 0.5 or backward else pick(rng, _TYPES)
    special = operator.takes_specials and rng.random() < 0.4
    x = values(rng, (*planes[bool(is_unbatched) :], *sizes), dtype, special=special)
    case = Case(operator.name, *operator.call_on(x, operator.draw(rng, sizes)))
    case.spec  # noqa: B018  # This refuses a call that is not valid.
    if backward is None:
        backward = dtype in dtypes.FLOATS and rng.random() < 0.35
    return case.backward(rng) if backward and operator.backward else case


def random_case(rng: Generator, operator: str, backward: bool | None = None) -> Case:
    """Return a valid random call of an operator. If `backward` is None, chance decides it."""
    while True:
        try:
            return _attempt(rng, OPERATORS[operator], backward)
        except (ArgumentError, ArgumentTypeError):
            continue  # The draw was invalid. Its window may be larger than the input, for one.
