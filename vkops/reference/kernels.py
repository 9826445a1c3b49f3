"""Each kind of operator in NumPy, an axis at a time. Sums are kept in float64."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from vkops import dtypes
from vkops.dtypes import Array, DType, arange
from vkops.meta.axes import Axis
from vkops.meta.spec import Kind, Spec

_GATHERED_ELEMENTS = 1 << 22


def _taps(axis: Axis, rows: int) -> Iterator[tuple[Array, Array, Array]]:
    """Blocks of tap numbers, with the input that each output reads there and whether it does."""
    first, count = axis.windows(arange(axis.size_out))
    block = max(_GATHERED_ELEMENTS // (rows * axis.size_out), 1)
    for start in range(0, axis.width, block):
        taps = arange(start, min(start + block, axis.width))
        yield taps, axis.clamp(first[:, None] + taps * axis.step), taps < count[:, None]


def _weighted_sum(values: Array, axis: Axis) -> Array:
    outputs = arange(axis.size_out)
    total = np.zeros((*values.shape[:-1], axis.size_out))
    for taps, inputs, read in _taps(axis, math.prod(values.shape[:-1])):
        weights = axis.weights(outputs[:, None], taps).astype(np.float64)
        total += np.where(read, values[..., inputs] * weights, 0).sum(axis=-1)
    return total / axis.divisors(outputs)


def _filter(spec: Spec, values: Array) -> Array:
    for axis in reversed(spec.axes):
        values = np.moveaxis(_weighted_sum(values, axis), -1, len(spec.planes))
    return values / spec.divisor


def _lowest(dtype: DType) -> float:
    return -np.inf if dtype.kind == "f" else 0 if dtype.kind == "b" else np.iinfo(dtype).min


def _best_along(values: Array, positions: Array, axis: Axis, pitch: int) -> tuple[Array, Array]:
    """The winners along the last axis, and their positions with this axis's share added."""
    first, count = axis.windows(arange(axis.size_out))
    best = values[..., axis.clamp(first)]
    chosen = np.broadcast_to(first, best.shape)
    for tap in range(1, axis.width):
        inputs = axis.clamp(first + tap * axis.step)
        candidate = values[..., inputs]
        wins = (tap < count) & ((candidate > best) | (candidate != candidate))
        best, chosen = np.where(wins, candidate, best), np.where(wins, inputs, chosen)
    return best, np.take_along_axis(positions, axis.clamp(chosen), -1) + chosen * pitch


def _maximum(spec: Spec, values: Array) -> tuple[Array, Array]:
    if spec.misses_input:
        values = np.full_like(values, _lowest(values.dtype))
    # Taking the last axis first keeps the row-major order of ties and NaNs.
    positions, pitch = np.broadcast_to(np.int64(0), values.shape), 1
    for axis in reversed(spec.axes):
        pair = _best_along(values, positions, axis, pitch)
        values, positions = (np.moveaxis(array, -1, len(spec.planes)) for array in pair)
        pitch *= axis.size_in
    return values, positions


def _nearest(spec: Spec, values: Array) -> Array:
    sources = (axis.windows(arange(axis.size_out))[0] for axis in spec.axes)
    grid: tuple[Any, ...] = (..., *np.ix_(*sources))
    return values[grid]


def _by_index(spec: Spec, values: Array, indices: Array) -> Array:
    planes = math.prod(spec.planes)
    values, indices = values.reshape(planes, -1), indices.reshape(planes, -1)
    if spec.kind is Kind.UNPOOL_BACKWARD:
        return np.take_along_axis(values, indices, 1).reshape(spec.shape)
    rows = np.broadcast_to(arange(planes)[:, None], indices.shape)
    if spec.kind is Kind.UNPOOL:
        result = np.zeros((planes, spec.indexed_plane), values.dtype)
        result[rows, indices] = values
    else:
        result = np.zeros((planes, spec.indexed_plane))
        if not spec.misses_input:
            inside = (indices >= 0) & (indices < spec.indexed_plane)
            np.add.at(result, (rows[inside], indices[inside]), values[inside])
    return result.reshape(spec.shape)


def _decode(values: Array, dtype: DType) -> Array:
    if dtype == dtypes.BFLOAT16:
        return (values["bfloat16"].astype(np.uint32) << 16).view(np.float32)
    return values.astype(dtype, copy=False)


def _encode(values: Array, dtype: DType) -> Array:
    if values.dtype == dtypes.FLOAT64 != dtype:
        values = values.astype(np.float32)
    if dtype == dtypes.BFLOAT16:
        bits = np.ascontiguousarray(values).view(np.uint32)
        rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        return np.where(np.isnan(values), 0x7FC0, rounded).astype(np.uint16).view(dtype)
    if values.dtype.kind == "f" and dtype == dtypes.UINT8:
        values = np.clip(np.rint(values), 0, 255)
    return np.ascontiguousarray(values, dtype)


def run(spec: Spec, values: Array, indices: Array | None = None) -> tuple[Array, ...]:
    if 0 in spec.shape or values.size == 0:
        return tuple(np.zeros(*result) for result in spec.results)
    with np.errstate(all="ignore"):  # Overflow and NaN are answers here.
        values = _decode(values, spec.dtype)
        if indices is not None:
            values = _by_index(spec, values, indices)
        elif spec.kind is Kind.MAXIMUM:
            values, indices = _maximum(spec, values)
        else:
            values = (_nearest if spec.kind is Kind.NEAREST else _filter)(spec, values)
        values = _encode(values, spec.dtype)
    return (values, np.ascontiguousarray(indices)) if spec.returns_indices else (values,)
