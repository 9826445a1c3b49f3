"""Finds the block of a result that a workgroup should take through shared memory.

Sizes are along outer, D, H, W and inner. Each may be an array, to try all blocks at once.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from vkops.compiler.descs import ceil_div
from vkops.dtypes import Shape

LINE, SECTOR = 128, 32  # The bytes that a GPU loads at once, and stores.
BLOCK_COST = 4096  # What starting a block and waiting at its barriers is taken for, in bytes.
_OUTPUTS_PER_INVOCATION = 32
_TAPS_PER_INVOCATION = 4096  # See the note on loops in `grid.py`.
_STACKS = (1, 2, 3, 4, 6, 8, 12, 16, 32)
_STEPS = sorted(size << shift for shift in range(13) for size in (2, 3))


@lru_cache(256)
def lengths(size: int, grain: int = 1) -> Shape:
    """The lengths worth trying on an axis: round ones, and ones that divide it evenly."""
    steps = [1, *(step for step in _STEPS if step < size), min(size, _STEPS[-1])]
    counts = {*(ceil_div(size, step) for step in steps), *range(5, 10)}
    even = (length for count in counts if (length := ceil_div(size, count)) <= steps[-1])
    return tuple(sorted({ceil_div(length, grain) * grain for length in (*steps, *even)}))


def box_words(size: Sequence[Any], whole: Shape, itemsize: int) -> Any:
    """The shared memory that `box_of` in `lib/boxes.glsl` takes."""
    grain, stride = 16 // itemsize, 1
    pitch: Any = 1
    is_dense: Any = True
    for axis in (4, 3, 2, 1):
        least, stride = size[axis] * pitch + grain - 1, stride * whole[axis]
        is_dense = is_dense & (size[axis] == whole[axis])
        pitch = np.where(is_dense, stride, least + (stride - least) % grain)
    return (size[0] * pitch + 30) & ~15


def box_traffic(size: Sequence[Any], whole: Shape, itemsize: int, unit: int) -> Any:
    """About how many bytes move, in lines or sectors. A run that is not aligned wastes one."""
    run: Any = itemsize
    pitch: Any = itemsize
    is_dense: Any = True
    for axis in (4, 3, 2, 1, 0):
        run, pitch = (np.where(is_dense, n * m[axis], n) for n, m in ((run, size), (pitch, whole)))
        is_dense = is_dense & (size[axis] == whole[axis])
    runs = math.prod(size) * itemsize // run
    return runs * (run + np.where((run | pitch) % unit, LINE, 0))


def is_one_run(size: Shape, whole: Shape) -> bool:
    """Whether a box is contiguous in its buffer."""
    cut = max((axis for axis in range(5) if size[axis] < whole[axis]), default=0)
    return math.prod(size[:cut]) == 1


class Side(NamedTuple):
    """One axis of a result."""

    size_in: int
    size_out: int
    lengths: Shape  # That a block may have.
    spans: Shape  # For each of them, the most inputs that a block reads.
    table_words: int = 0  # For each output.

    @classmethod
    def passing(cls, size: int) -> Side:
        return cls(size, size, lengths(size), lengths(size))


class Footprint(NamedTuple):
    sides: tuple[Side, ...]
    loaded: Shape  # The element size of each source.
    stored: Shape  # Of each result that is gathered in shared memory.
    taps: int  # For each output.
    cluster: int = 1  # Invocations that share an output.
    # Its rows come a chunk at a time, and a pass across them stays, for the block below too.
    rolls: bool = False
    swaps: bool = False  # H and W trade places.


class ResultBlock(NamedTuple):
    size: Shape
    span: Shape  # Of its inputs.
    counts: Shape  # Of blocks along each axis.
    chunk: int  # The rows of its inputs that fit at once.
    stack: int  # The blocks that one workgroup takes, each below the last.
    workgroups: int
    traffic: float  # In bytes, over all the blocks.


@lru_cache(256)
def best_block(shape: Footprint, workgroup: int, words: int, wanted: int) -> ResultBlock | None:
    """The one that moves least within `words`, among those that make about `wanted` workgroups."""
    sides, stacks = shape.sides, _STACKS if shape.rolls else (1,)
    *length, stack = np.ix_(*(side.lengths for side in sides), stacks)
    *span, _ = np.ix_(*(side.spans for side in sides), stacks)
    if shape.swaps:
        span[2], span[3] = span[3], span[2]
    whole_in, whole_out = tuple(s.size_in for s in sides), tuple(s.size_out for s in sides)
    size = [np.minimum(part, most) for part, most in zip(length, whole_out, strict=True)]
    outputs = math.prod(size)
    table = sum(part * side.table_words for part, side in zip(size, sides, strict=True))
    held = ((table + 15) & ~15) + sum(box_words(size, whole_out, n) for n in shape.stored)
    rows = span[2]
    if shape.rolls:
        lines = outputs // size[2]
        held = held + ((lines * span[2] + 15) & ~15)
        rows = np.minimum(span[2], np.maximum(2 * workgroup // lines, 4))

    def sources(span: Sequence[Any], rows: Any) -> Any:
        return sum(box_words((*span[:2], rows, *span[3:]), whole_in, n) for n in shape.loaded)

    fits = held + sources(span, rows) <= words
    fits &= outputs * shape.cluster <= workgroup * _OUTPUTS_PER_INVOCATION
    fits = fits & (outputs * shape.taps * stack <= workgroup * _TAPS_PER_INVOCATION)
    if not fits.any():
        return None
    counts = [-(-whole // part) for whole, part in zip(whole_out, length, strict=True)]
    blocks = math.prod(count.astype(np.float64) for count in counts)
    groups = blocks / counts[2] * -(-counts[2] // stack)
    loaded = sum(box_traffic(span, whole_in, n, LINE) for n in shape.loaded)
    stored = sum(box_traffic(size, whole_out, n, SECTOR) for n in shape.stored or (4,))
    # The block above leaves the columns' weights, and the rows that both read.
    shared_rows = np.maximum(1 - size[2] * whole_in[2] / whole_out[2] / span[2], 0)
    kept = 4 * size[3] * sides[3].table_words + loaded * shared_rows
    moved = blocks * (4 * table + loaded + stored) - (blocks - groups) * kept
    idle = -(-outputs * shape.cluster // workgroup) * workgroup / (outputs * shape.cluster)
    cost = (moved + blocks * BLOCK_COST) * idle**0.25 * np.maximum(wanted / groups, 1) ** 0.5
    best = np.unravel_index(np.where(fits, cost, np.inf).argmin(), cost.shape)

    def chosen(*parts: Any) -> Shape:
        return tuple(int(np.broadcast_to(part, cost.shape)[best]) for part in parts)

    reads, (room,) = chosen(*span), chosen(words - held)
    chunk = int((sources(reads, np.arange(1, reads[2] + 1)) <= room).nonzero()[0][-1]) + 1
    return ResultBlock(
        chosen(*length), reads, chosen(*counts), chunk, *chosen(stack, groups, moved)
    )
