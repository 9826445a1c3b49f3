"""The host's half of `shaders/lib/table.glsl`: a row for each output of each axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from vkops.compiler.axes import Axis
from vkops.compiler.descs import Box, ceil_div
from vkops.dtypes import Array, arange

_BLOCK_TAPS = 1 << 16
Payload = Callable[[Axis, Array], Array]  # 32-bit columns for these outputs.


def divisors(axis: Axis, outputs: Array) -> Array:
    return axis.divisors(outputs).astype(np.float32)[:, None]


def weights(axis: Axis, outputs: Array) -> Array:
    taps, (_, count) = arange(axis.width), axis.windows(outputs)
    return np.where(taps < count[:, None], axis.weights(outputs[:, None], taps), 0).astype(
        np.float32
    )


def size(axes: Sequence[Axis], box: Box, *, weighted: bool = False) -> int:
    return sum(
        16 * len(outputs) * (ceil_div(2 + axis.width, 4) if weighted else 1)
        for axis, outputs in zip(axes, box[-len(axes) :], strict=True)
        if not axis.is_identity
    )


class Table(NamedTuple):
    rows: list[Array]  # By axis; empty for one that passes through.

    @property
    def data(self) -> bytes:
        return b"".join(block.data for block in self.rows if block.size) or bytes(16)


def _rows(axis: Axis, inputs: range, outputs: range, payload: Payload | None) -> Array:
    if axis.is_identity:
        return np.zeros((0, 4), np.int32)
    rows = np.zeros((0, 4), np.int32)
    step = max(_BLOCK_TAPS // max(axis.width, 1) if payload is weights else _BLOCK_TAPS, 1)
    for at in range(0, len(outputs), step):  # In blocks, since the arithmetic takes far more room.
        block = _block(axis, inputs, outputs[at : at + step], payload)
        rows = rows if at else np.empty((len(outputs), block.shape[1]), np.int32)
        rows[at : at + step] = block
    return rows


def _block(axis: Axis, inputs: range, outputs: range, payload: Payload | None) -> Array:
    positions = arange(outputs.start, outputs.stop)
    first, count = axis.windows(positions)
    extra = payload(axis, positions) if payload else np.zeros((1, 0), np.int32)
    rows = np.zeros((len(outputs), 4 * ceil_div(2 + extra.shape[1], 4)), np.int32)
    # A shader reads one tap even of an empty window, so that tap has to exist.
    rows[:, 0] = np.where(count > 0, first - inputs.start, 0)
    rows[:, 1] = count
    rows[:, 2 : 2 + extra.shape[1]] = extra.view(np.int32)
    return rows


def build(axes: Sequence[Axis], inputs: Box, outputs: Box, payload: Payload | None) -> Table:
    return Table([_rows(*part, payload) for part in zip(axes, inputs, outputs, strict=True)])
