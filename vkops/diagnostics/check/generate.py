"""Seeded random calls of every operator."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator

from vkops import dtypes, meta, reference
from vkops.diagnostics.check.cases import Case
from vkops.dtypes import Array, DType, Shape
from vkops.errors import ArgumentError
from vkops.meta.operators import OPERATORS
from vkops.meta.resampling import FILTERS, MODES

_LONGEST = {1: 400, 2: 48, 3: 14}


def _pick(rng: Generator, options: Any) -> Any:
    return options[rng.integers(len(options))]


def _each(rng: Generator, rank: int, low: int, high: Any) -> Shape:
    return tuple(rng.integers(low, np.add(high, 1), rank).tolist())


def _window(rng: Generator, sizes: Shape) -> dict[str, Any]:
    rank = len(sizes)
    if rng.random() < 0.5:  # The windows that networks use, which have kernels of their own.
        kernel, stride, padding = _pick(rng, [(2, 2, 0), (3, 2, 1), (3, 1, 1)])
        return {"kernel_size": kernel, "stride": stride, "padding": padding}
    kernels = _each(rng, rank, 1, sizes if rng.random() < 0.3 else 5)
    padding = _each(rng, rank, 0, np.array(kernels) // 2)
    return {"kernel_size": kernels, "stride": _each(rng, rank, 1, 4), "padding": padding}


def _arguments(rng: Generator, operator: str, sizes: Shape) -> dict[str, Any]:
    rank, names = len(sizes), list(OPERATORS[operator].signature.parameters)
    options: dict[str, Any] = dict.fromkeys(
        ["ceil_mode", "count_include_pad", "return_indices"], (False, True)
    )
    options |= {"dilation": (1, 1, 2), "divisor_override": (None, None, 3, -2)}
    chosen = {name: _pick(rng, options[name]) for name in names if name in options}
    if "kernel_size" in names:
        return chosen | _window(rng, sizes)
    if "mode" in names:
        chosen["mode"] = _pick(
            rng, [m for m in MODES if m not in FILTERS or FILTERS[m].rank == rank]
        )
        if chosen["mode"] in FILTERS:
            chosen["antialias"] = rank == 2 and rng.random() < 0.5
    if "align_corners" in names and chosen.get("mode", "linear") in FILTERS:
        chosen["align_corners"] = rng.random() < 0.3
    scale = next((name for name in names if name.startswith("scale_factor")), None)
    if scale and rng.random() < 0.6:
        return chosen | {scale: _pick(rng, (2, 2, 3, 0.5, round(rng.uniform(0.2, 2.5), 2)))}
    return chosen | {names[1]: _each(rng, rank, 1, _pick(rng, (2, np.multiply(sizes, 2))))}


def values(rng: Generator, shape: Shape, dtype: DType, *, special: bool = False) -> Array:
    """Of unit scale. `special` adds ties, zeros of both signs, infinities and NaNs."""
    if dtype.kind != "f":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return rng.integers(low, high, shape, endpoint=True).astype(dtype)
    drawn = rng.standard_normal(shape)
    if special:
        rare = rng.choice([np.nan, -np.nan, np.inf, -np.inf], shape)
        drawn = np.where(rng.random(shape) < 0.05, rare, np.round(drawn))
    return drawn.astype(dtype)


def _types(operator: str, mode: str) -> list[DType]:
    resamples = "pool" not in operator
    accepted = (
        dtypes.COMPARED if "max" in operator else dtypes.FILTERED if resamples else dtypes.AVERAGED
    )
    if resamples and "nearest" in mode:
        accepted = dtypes.MOVED
    return [dtype for dtype in accepted if dtype != dtypes.BFLOAT16]


def _attempt(rng: Generator, operator: str, backward: bool | None) -> Case:
    rank = OPERATORS[operator].rank or _pick(rng, (1, 2, 2, 3))
    sizes = _each(rng, rank, 1, _LONGEST[rank])
    planes = (_pick(rng, (1, 2, 3)), _pick(rng, (1, 3, 4, 5, 8)))
    shape = (*planes["pool" in operator and rng.random() < 0.2 :], *sizes)
    kwargs = _arguments(rng, operator, sizes)
    types = _types(operator, kwargs.get("mode", operator))
    dtype = dtypes.FLOAT32 if rng.random() < 0.5 or backward else _pick(rng, types)
    x = values(rng, shape, dtype, special="pool" in operator and rng.random() < 0.4)
    if "unpool" in operator:
        pooled = getattr(reference, operator.replace("unpool", "pool"))(
            x, **kwargs, return_indices=True
        )
        case = Case(operator, pooled, kwargs | {"output_size": sizes})
    else:
        case = Case(operator, (x,), kwargs)
    case.function(meta)(*case.operands)
    if backward is None:
        backward = dtype in dtypes.AVERAGED and rng.random() < 0.35
    return case.backward(rng) if backward else case


def random_case(rng: Generator, operator: str, backward: bool | None = None) -> Case:
    while True:
        try:
            return _attempt(rng, operator, backward)
        except ArgumentError:  # Such as a window that is larger than the input.
            continue
