"""Arithmetic that the NumPy references share. Sums are kept in float64."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from vkops import dtypes
from vkops.compiler.axes import Axis
from vkops.compiler.passes import Axes
from vkops.dtypes import Array, DType, arange

_GATHERED_ELEMENTS = 1 << 22


def _taps(axis: Axis, rows: int) -> Iterator[tuple[Array, Array, Array]]:
    """Yield a few tap numbers at a time, with each output's input there and whether it reads it."""
    first, count = axis.windows(arange(axis.size_out))
    at_once = max(_GATHERED_ELEMENTS // (rows * axis.size_out), 1)
    for start in range(0, axis.width, at_once):
        taps = arange(start, min(start + at_once, axis.width))
        yield taps, axis.clamp(first[:, None] + taps * axis.step), taps < count[:, None]


def _weighted_sum(values: Array, axis: Axis) -> Array:
    outputs = arange(axis.size_out)
    total = np.zeros((*values.shape[:-1], axis.size_out))
    for taps, inputs, read in _taps(axis, math.prod(values.shape[:-1])):
        weights = axis.weights(outputs[:, None], taps).astype(np.float64)
        total += np.where(read, values[..., inputs] * weights, 0).sum(axis=-1)
    return total / axis.divisors(outputs)


def weighted_sums(values: Array, axes: Axes) -> Array:
    """Return the weighted sum of each window, along the last axes of `values`."""
    for axis in reversed(axes):
        values = np.moveaxis(_weighted_sum(values, axis), -1, -len(axes))
    return values


def decode(values: Array, dtype: DType) -> Array:
    """Return values in a type that NumPy can compute on, which for bfloat16 is float32."""
    if dtype == dtypes.BFLOAT16:
        return (values["bfloat16"].astype(np.uint32) << 16).view(np.float32)
    return values.astype(dtype, copy=False)


def encode(values: Array, dtype: DType) -> Array:
    """Return values rounded to `dtype`. Floats that become integers saturate."""
    if values.dtype == dtypes.FLOAT64 != dtype:
        values = values.astype(np.float32)
    if dtype == dtypes.BFLOAT16:
        bits = np.ascontiguousarray(values).view(np.uint32)
        rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        return np.where(np.isnan(values), 0x7FC0, rounded).astype(np.uint16).view(dtype)
    if values.dtype.kind == "f" and dtype.kind in "iu":
        values = np.clip(np.rint(values), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.ascontiguousarray(values, dtype)
