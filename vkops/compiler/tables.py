"""The host's half of `shaders/lib/table.glsl`: a row for each output of each axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from vkops.compiler.axes import Axis
from vkops.compiler.descs import Box, ceil_div
from vkops.dtypes import Array, arange

_TAPS_AT_ONCE = 1 << 16
_NO_ROWS, _NO_COLUMNS = np.zeros((0, 4), np.int32), np.zeros((1, 0), np.int32)
# The rows of an axis with fewer words than this are kept, for other shapes that have the same side.
_CACHED_WORDS = 1 << 14
# A payload gives the rest of each row's words, from the outputs and their numbers of taps.
Payload = Callable[[Axis, Array, Array], Array]


def double_divisors(axis: Axis, outputs: Array, count: Array) -> Array:
    return axis.divisors(outputs).astype(np.float64)[:, None]


def divisors(axis: Axis, outputs: Array, count: Array) -> Array:
    return axis.divisors(outputs).astype(np.float32)[:, None]


def _live_weights(axis: Axis, outputs: Array, count: Array) -> Array:
    taps = arange(axis.width)
    return np.where(taps < count[:, None], axis.weights(outputs[:, None], taps), 0)


def double_weights(axis: Axis, outputs: Array, count: Array) -> Array:
    return _live_weights(axis, outputs, count).astype(np.float64, order="C", copy=False)


def weights(axis: Axis, outputs: Array, count: Array) -> Array:
    return _live_weights(axis, outputs, count).astype(np.float32, copy=False)


def _windows(axis: Axis, outputs: range) -> tuple[Array, Array]:
    return axis.windows(arange(outputs.start, outputs.stop))


_cached_windows = lru_cache(512)(_windows)


def windows(axis: Axis, outputs: range) -> tuple[Array, Array]:
    """Return each output's first input, and its number of taps. Do not write to the arrays."""
    return (_cached_windows if 4 * len(outputs) <= _CACHED_WORDS else _windows)(axis, outputs)


def size(axes: Sequence[Axis], box: Box, *, weighted: bool = False) -> int:
    """Return the size in bytes of the table for this box of the result."""
    total = 0
    for axis, outputs in zip(axes, box[-len(axes) :], strict=True):
        if not axis.is_identity:
            total += 16 * len(outputs) * (ceil_div(2 + axis.width, 4) if weighted else 1)
    return total


class Table(NamedTuple):
    # Each axis has an array, which is empty if the axis passes through. Tables share the arrays.
    rows: list[Array]

    @property
    def data(self) -> bytes:
        return b"".join([rows.data for rows in self.rows if rows.size]) or bytes(16)


def _rows(axis: Axis, inputs: range, outputs: range, payload: Payload | None) -> Array:
    """Return the rows of one axis, from a cache if they are short or repeat."""
    if axis.is_identity:
        return _NO_ROWS
    if len(outputs) * (4 + axis.width) <= _CACHED_WORDS:
        return _cached_rows(axis, inputs, outputs, payload)
    if shift := outputs.start - axis.period_start(outputs):
        inputs, outputs = (range(r.start - shift, r.stop - shift) for r in (inputs, outputs))
        return _repeated_rows(axis, inputs, outputs, payload)
    rows = _NO_ROWS
    step = max(
        _TAPS_AT_ONCE // max(axis.width, 1)
        if payload in (weights, double_weights)
        else _TAPS_AT_ONCE,
        1,
    )
    # Go in batches, since the arithmetic takes far more memory than the rows.
    for at in range(0, len(outputs), step):
        some = _computed_rows(axis, inputs, outputs[at : at + step], payload)
        rows = rows if at else np.empty((len(outputs), some.shape[1]), np.int32)
        rows[at : at + step] = some
    return rows


def _computed_rows(axis: Axis, inputs: range, outputs: range, payload: Payload | None) -> Array:
    first, count = windows(axis, outputs)
    extra = payload(axis, arange(outputs.start, outputs.stop), count) if payload else _NO_COLUMNS
    extra = extra.view(np.int32)
    rows = np.zeros((len(outputs), 4 * ceil_div(2 + extra.shape[1], 4)), np.int32)
    # A shader reads one tap even of an empty window, so that tap has to exist.
    rows[:, 0] = (first - inputs.start) * (count > 0)
    rows[:, 1] = count
    rows[:, 2 : 2 + extra.shape[1]] = extra
    return rows


_cached_rows = lru_cache(256)(_computed_rows)
_repeated_rows = lru_cache(2)(_rows)  # The parts of a long signal all have the same rows.


def build(axes: Sequence[Axis], inputs: Box, outputs: Box, payload: Payload | None) -> Table:
    """Return the table for a box of outputs. Its taps count from the corner of `inputs`."""
    return Table([_rows(*part, payload) for part in zip(axes, inputs, outputs, strict=True)])
