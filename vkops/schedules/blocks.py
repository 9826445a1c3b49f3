"""Finds the block of a result that a workgroup should take through shared memory.

Sizes are along outer, D, H, W and inner. Each may be an array, to try all blocks at once. A search
takes as long as thirty calls, so a shape first tries the blocks that won for shapes of its class.
"""

from __future__ import annotations

import math
import operator
import threading
from bisect import bisect_right
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from vkops.compiler.descs import ceil_div
from vkops.compiler.target import Tile
from vkops.dtypes import Shape
from vkops.schedules.grid import TAPS_PER_STAGED_INVOCATION
from vkops.schedules.tiles import SHARED_KIB
from vkops.support.lru import Lru

LINE, SECTOR = 128, 32  # A GPU loads a line of bytes at once, and stores a sector.
BLOCK_COST = 4096  # Starting a block and waiting at its barriers counts as moving this many bytes.
_OUTPUTS_PER_INVOCATION = 32
_STACKS = (1, 2, 3, 4, 6, 8, 12, 16, 32)
_STEPS = sorted(size << shift for shift in range(13) for size in (2, 3))
_ROUND = frozenset(_STEPS)
# A known block serves if it costs at most this many times what it did when it won.
_NEARLY_AS_GOOD = 1.2
_KNOWN_BLOCKS = 4  # This many winners are kept for each class of shape.


@lru_cache(256)
def lengths(size: int, grain: int = 1) -> Shape:
    """Return the lengths worth trying on an axis: round ones, and ones that divide it evenly."""
    steps = [1, *(step for step in _STEPS if step < size), min(size, _STEPS[-1])]
    counts = {*(ceil_div(size, step) for step in steps), *range(5, 10)}
    even = (length for count in counts if (length := ceil_div(size, count)) <= steps[-1])
    return tuple(sorted({ceil_div(length, grain) * grain for length in (*steps, *even)}))


def _least(first: Any, second: Any) -> Any:
    """Return the minimum, of numbers as of arrays. NumPy's own is slow on numbers."""
    return first + (second - first) * (second < first)


def _most(first: Any, second: Any) -> Any:
    return first + (second - first) * (second > first)


def box_words(size: Sequence[Any], whole: Shape, itemsize: int) -> Any:
    """Return the words of shared memory that `box_of` in `lib/boxes.glsl` takes for a box."""
    grain, stride = 16 // itemsize, 1
    pitch: Any = 1
    is_dense: Any = True
    for axis in (4, 3, 2, 1):
        least, stride = size[axis] * pitch + grain - 1, stride * whole[axis]
        is_dense = is_dense & (size[axis] == whole[axis])
        padded = least + (stride - least) % grain
        pitch = padded + (stride - padded) * is_dense
    return (size[0] * pitch + 30) & ~15


def usable_words(declared: int) -> int:
    """Return the words that boxes can fill. A kernel skips one in every 33, to spread its banks."""
    return declared - ceil_div(declared, 33)


def declared_words(needed: int, tile: Tile, others: int = 0) -> int:
    """Return the words of shared memory to declare: the least class that will hold `needed`.

    The less a kernel declares, the more of its workgroups fit at once.
    """
    classes = [256 * kib - others for kib in (*SHARED_KIB, tile.shared) if kib <= tile.shared]
    return min([words for words in classes if usable_words(words) >= needed])


def box_traffic(size: Sequence[Any], whole: Shape, itemsize: int, unit: int) -> Any:
    """Return about how many bytes move, in lines or sectors. An unaligned run wastes one."""
    run: Any = itemsize
    pitch: Any = itemsize
    is_dense: Any = True
    for axis in (4, 3, 2, 1, 0):
        run = run * (1 + (size[axis] - 1) * is_dense)
        pitch = pitch * (1 + (whole[axis] - 1) * is_dense)
        is_dense = is_dense & (size[axis] == whole[axis])
    runs = math.prod(size) * itemsize // run
    return runs * (run + LINE * ((run | pitch) % unit != 0))


def is_one_run(size: Shape, whole: Shape) -> bool:
    """Return whether a box is contiguous in its buffer."""
    cut = max([0] + [axis for axis in range(5) if size[axis] < whole[axis]])
    return math.prod(size[:cut]) == 1


class Side(NamedTuple):
    """One axis of a result."""

    size_in: int
    size_out: int
    span: Callable[[int], int] = int  # It gives the most inputs that a block of some length reads.
    grain: int = 1  # A block's length is a multiple of this.
    table_words: int = 0  # Each output has this many words of the table.
    lengths: Shape = ()  # If there are any, a block may have only these lengths.

    @classmethod
    def passing(cls, size: int, lengths: Shape = ()) -> Side:
        """Return the side of an axis that passes its inputs through."""
        return cls(size, size, int, 1, 0, lengths)

    def adapted(self, length: int, was_whole: bool) -> int:
        """Return a length for this axis that is like one that won on an axis of similar size."""
        if self.lengths:
            return self.lengths[max(bisect_right(self.lengths, length) - 1, 0)]
        if was_whole or length >= self.size_out:
            length = min(self.size_out, _STEPS[-1])
        elif length not in _ROUND:
            length = ceil_div(self.size_out, ceil_div(self.size_out, length))
        return length + -length % self.grain


class Footprint(NamedTuple):
    """What the search needs to know of a task: its axes, its elements' sizes and its taps."""

    sides: tuple[Side, ...]
    loaded: Shape  # These are the element sizes of the sources.
    stored: Shape  # These are the element sizes of the results that pass through shared memory.
    taps: int  # Each output reads this many inputs.
    cluster: int = 1  # This many invocations share an output.
    # If so, a block's rows come a chunk at a time. What the pass across makes of them stays in
    # shared memory, and serves the block below too.
    rolls: bool = False
    swaps: bool = False  # If so, H and W trade places.


class ResultBlock(NamedTuple):
    """A block that fits in shared memory, and what it costs."""

    size: Shape
    span: Shape  # This is the size of the box of inputs that it reads.
    counts: Shape  # The result has this many blocks along each axis.
    chunk: int  # This many rows of its inputs fit at once.
    stack: int  # One workgroup takes this many blocks, each below the last.
    workgroups: int
    traffic: float  # All the blocks together move this many bytes.
    words: int  # It fills this many words of shared memory.


class Room(NamedTuple):
    """A workgroup's size and shared memory, and how many workgroups keep the device busy."""

    workgroup: int
    words: int
    wanted: int


class _Weighed(NamedTuple):
    """The costs of one block, or arrays of the costs of many."""

    fits: Any
    cost: Any
    held: Any  # A block takes this many words of shared memory, beside its sources.
    counts: list[Any]
    workgroups: Any
    traffic: Any


class _Winner(NamedTuple):
    lengths: Shape
    are_whole: tuple[bool, ...]
    stack: int
    cost: float  # This is its cost for each element.


_winners: Lru[tuple[_Winner, ...]] = Lru(1024)  # The key is the class of shape.
_lock = threading.Lock()


def _source_words(shape: Footprint, span: Sequence[Any], rows: Any) -> Any:
    box, whole = (*span[:2], rows, *span[3:]), tuple([side.size_in for side in shape.sides])
    return sum([box_words(box, whole, itemsize) for itemsize in shape.loaded])


def _weigh(
    shape: Footprint, room: Room, length: Sequence[Any], span: Sequence[Any], stack: Any
) -> _Weighed:
    """Return whether a block of this `length` fits, and what it costs. Both may be arrays."""
    whole_in, whole_out, _, _, table_words, _ = zip(*shape.sides, strict=True)
    workgroup, size = room.workgroup, [*map(_least, length, whole_out)]
    outputs, table = math.prod(size), sum(map(operator.mul, size, table_words))
    held = ((table + 15) & ~15) + sum([box_words(size, whole_out, n) for n in shape.stored])
    rows = span[2]
    if shape.rolls:
        lines = outputs // size[2]
        held = held + ((lines * span[2] + 15) & ~15)
        rows = _least(span[2], _most(2 * workgroup // lines, 4))
    fits = held + _source_words(shape, span, rows) <= room.words
    fits = fits & (outputs * shape.cluster <= workgroup * _OUTPUTS_PER_INVOCATION)
    fits = fits & (outputs * shape.taps * stack <= workgroup * TAPS_PER_STAGED_INVOCATION)

    counts = [*map(ceil_div, whole_out, length)]
    blocks = math.prod(counts, start=1.0)
    groups = blocks / counts[2] * ceil_div(counts[2], stack)
    loaded = sum([box_traffic(span, whole_in, n, LINE) for n in shape.loaded])
    stored = sum([box_traffic(size, whole_out, n, SECTOR) for n in shape.stored or (4,)])
    # The block above leaves the columns' weights in place, and the rows that both blocks read.
    shared_rows = _most(1 - size[2] * whole_in[2] / whole_out[2] / span[2], 0)
    kept = 4 * size[3] * table_words[3] + loaded * shared_rows
    moved = blocks * (4 * table + loaded + stored) - (blocks - groups) * kept
    busy = outputs * shape.cluster
    idle, scarce = ceil_div(busy, workgroup) * workgroup / busy, _most(room.wanted / groups, 1)
    cost = (moved + blocks * BLOCK_COST) * idle**0.25 * scarce**0.5
    return _Weighed(fits, cost, held, counts, groups, moved)


def _swapped(shape: Footprint, span: list[Any]) -> list[Any]:
    return [*span[:2], span[3], span[2], span[4]] if shape.swaps else span


def _search(shape: Footprint, room: Room) -> tuple[Shape, int] | None:
    """Return the lengths and the stack that cost least, of all that fit."""
    sides, stacks = shape.sides, _STACKS if shape.rolls else (1,)
    tried = [side.lengths or lengths(side.size_out, side.grain) for side in sides]
    spans = [[*map(side.span, some)] for side, some in zip(sides, tried, strict=True)]
    (*length, stack), (*span, _) = np.ix_(*tried, stacks), np.ix_(*spans, stacks)
    fits, cost, *_ = _weigh(shape, room, length, _swapped(shape, span), stack)
    if not fits.any():
        return None
    *best, last = np.unravel_index(np.where(fits, cost, np.inf).argmin(), cost.shape)
    return tuple(some[n] for some, n in zip(tried, best, strict=True)), stacks[last]


def _block(
    shape: Footprint, room: Room, size: Shape, stack: int
) -> tuple[ResultBlock | None, float]:
    """Return the block if it fits, and its cost for each element."""
    span = _swapped(shape, [side.span(n) for side, n in zip(shape.sides, size, strict=True)])
    fits, cost, held, counts, groups, moved = _weigh(shape, room, size, span, stack)
    if not fits:
        return None, math.inf
    chunk = span[2]
    if shape.rolls:
        words = partial(_source_words, shape, span)
        chunk = bisect_right(range(1, span[2] + 1), room.words - held, key=words)
    elements = sum(map(math.prod, [*zip(*shape.sides, strict=True)][:2]))
    filled = held + _source_words(shape, span, chunk)
    block = ResultBlock(
        size, tuple(span), tuple(counts), chunk, stack, round(groups), moved, filled
    )
    # A small job costs more for each element, since it cannot fill the device.
    return block, cost / elements / max(room.wanted / groups, 1) ** 0.5


def _class_of(shape: Footprint, room: Room) -> Hashable:
    """Return a shape's class, whose members have sides within a factor of two and align alike."""
    sides = [
        (n.bit_length(), m.bit_length(), grain, words) for n, m, _, grain, words, _ in shape.sides
    ]
    *_, across, inner = shape.sides
    return *sides, across.size_in * inner.size_in % 4 == 0, inner.size_in, *shape[1:], room


def best_block(shape: Footprint, room: Room) -> ResultBlock | None:
    """Return a block that fits and moves little, or None if none fits."""
    known = _winners.get(key := _class_of(shape, room)) or ()
    for winner in known:
        size = tuple(map(Side.adapted, shape.sides, winner.lengths, winner.are_whole))
        block, cost = _block(shape, room, size, winner.stack)
        if cost <= _NEARLY_AS_GOOD * winner.cost:
            return block
    if not (found := _search(shape, room)):
        return None
    size, stack = found
    block, cost = _block(shape, room, size, stack)
    are_whole = tuple(n >= side.size_out for n, side in zip(size, shape.sides, strict=True))
    with _lock:
        _winners.put(key, (_Winner(size, are_whole, stack, cost), *known)[:_KNOWN_BLOCKS])
    return block
