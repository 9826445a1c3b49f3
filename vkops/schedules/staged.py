"""Schedules that go through shared memory: the host's half of `lib/staged.glsl`."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping
from functools import lru_cache
from typing import TypeVar

import numpy as np

from vkops.compiler import tables
from vkops.compiler.axes import Axis
from vkops.compiler.descs import ceil_div
from vkops.compiler.stages import AxesStage, Stage
from vkops.compiler.tables import Table
from vkops.compiler.target import Tile
from vkops.dtypes import Array, Shape, arange
from vkops.schedules import tiles
from vkops.schedules.blocks import (
    LINE,
    Footprint,
    ResultBlock,
    Room,
    Side,
    best_block,
    declared_words,
    is_one_run,
    lengths,
    usable_words,
)
from vkops.schedules.grid import WindowGrid, window_grid
from vkops.schedules.launch import Config, Settings
from vkops.schedules.schedule import Schedule
from vkops.schedules.task import Task

S = TypeVar("S", bound=Stage)
_LONGEST_AXIS = 1 << 20  # The windows of a longer axis are not searched for a block.
_SHORT_AXIS = 1 << 11
# Past this many times the operands' bytes, blocks mostly hold each other's edges.
_WORST_TRAFFIC = 4


def strided_side(size_in: int, size_out: int, stride: int, window: int, grain: int = 1) -> Side:
    """Return a side on which each `grain` outputs read `window` inputs, `stride` after the last."""

    def span(length: int) -> int:
        return min((length // grain - 1) * stride + window, size_in)

    return Side(size_in, size_out, span, grain)


class _Reach:
    """The first and the last input that each output reads. An empty window's are out of order."""

    def __init__(self, axis: Axis, inputs: range, outputs: range) -> None:
        first, count = tables.windows(axis, outputs)
        low, last = first - inputs.start, len(inputs) - 1
        high = low + (count - 1) * axis.step
        self._low, self._high = (np.minimum(np.maximum(end, 0), last) for end in (low, high))
        (self.empty,) = (count == 0).nonzero()
        self._low[self.empty], self._high[self.empty] = len(inputs), -1
        self._inputs, self._blocks = len(inputs), dict[int, tuple[int, Array]]()

    def blocks(self, length: int) -> tuple[int, Array]:
        """Return the most inputs that a block of this length reads, and each block's first."""
        if length not in self._blocks:
            starts = arange(0, len(self._low), length)
            low = np.minimum.reduceat(self._low, starts)
            span = max(int((np.maximum.reduceat(self._high, starts) - low).max()) + 1, 1)
            self._blocks[length] = span, np.minimum(low, self._inputs - span).astype(np.int32)
        return self._blocks[length]

    def span(self, length: int) -> int:
        return self.blocks(length)[0]


_short_reach, _long_reach = lru_cache(256)(_Reach), lru_cache(4)(_Reach)


def _reach(axis: Axis, inputs: range, outputs: range) -> _Reach:
    return (_short_reach if len(outputs) <= _SHORT_AXIS else _long_reach)(axis, inputs, outputs)


def _tabled_side(axis: Axis, inputs: range, outputs: range, weighted: bool) -> Side:
    if axis.is_identity:
        return Side.passing(len(outputs))
    words = 4 * ceil_div(2 + axis.width, 4) if weighted else 4
    return Side(len(inputs), len(outputs), _reach(axis, inputs, outputs).span, 1, words)


def tabled_sides(grid: WindowGrid, weighted: bool = False) -> list[Side]:
    parts = zip(grid.axes, grid.inputs, grid.outputs, strict=True)
    return [_tabled_side(*part, weighted) for part in parts]


def with_origins(grid: WindowGrid, table: Table, block: ResultBlock) -> bytes:
    """Return a table's bytes, followed by the first input of each block on each axis with rows."""
    by_axis, origins = [], []
    for at, rows in enumerate(table.rows):
        if len(rows):
            length, reach = (
                block.size[at + 1],
                _reach(grid.axes[at], grid.inputs[at], grid.outputs[at]),
            )
            origins.append(first := reach.blocks(length)[1])
            if len(reach.empty):  # An empty window's one tap has to be in its block.
                rows = rows.copy()
                rows[reach.empty, 0] = first[reach.empty // length]
        by_axis.append(rows)
    data = b"".join([Table(by_axis).data, *map(np.ndarray.tobytes, origins)])
    return data + bytes(-len(data) % 16)


class Staged(Schedule[S]):
    """A schedule in which each workgroup computes a block of the result from shared memory."""

    sizes, is_staged = tiles.BLOCKS_AND_ROWS, True
    other_words = 0  # Its kernel declares this many words of shared memory beside its boxes.

    @abstractmethod
    def footprint(self, task: Task[S]) -> Footprint:
        """Return what the search for a block needs to know of the task."""

    def family(self, task: Task[S]) -> str:
        return "staged/1"

    def block(self, task: Task[S], tile: Tile) -> ResultBlock | None:
        """Return the best block for a task and a tile, or None if none fits."""
        if (key := (self, tile)) not in task.notes:
            words = usable_words(tile.shared * 256 - self.other_words)
            room = Room(tile.workgroup, words, task.target.saturation // tile.workgroup)
            task.notes[key] = best_block(self.footprint(task), room)
        return task.notes[key]

    def applies(self, task: Task[S]) -> bool:
        is_plain = task.is_large and not (task.has_textures or task.row_limit)
        return is_plain and self.block(task, self.tile(task)) is not None

    def traffic(self, task: Task[S]) -> float:
        block = self.block(task, self.tile(task))
        return block.traffic if block else math.inf

    def in_blocks(
        self,
        task: Task[S],
        tile: Tile,
        name: str,
        bound: Mapping[str, int],
        settings: Settings,
        grain: Shape = (1, 1),
    ) -> tuple[Config, ResultBlock]:
        """Return a launch with a workgroup for each block, and the block.

        An item is a whole number of `grain` rows and columns.
        """
        shape, block = self.footprint(task), self.block(task, tile)
        assert block
        size, span = block.size, block.span
        lines = math.prod(size) // (size[2] * grain[1])
        # A strip is as tall as it can be while each invocation still has an item.
        rows = tile.rows
        while rows > 1 and lines * ceil_div(size[2], rows * grain[0]) < tile.workgroup:
            rows //= 2
        loaded = (*block.span[:2], block.chunk, *block.span[3:])
        whole_in, whole_out, *_ = zip(*shape.sides, strict=True)
        domain = {
            "ONE_RUN": is_one_run(loaded, whole_in) and is_one_run(size, whole_out),
            "WORKGROUP": tile.workgroup,
            "STRIP": rows * grain[0],
            "COLUMNS": grain[1],
            "SHARED_WORDS": declared_words(block.words, tile, self.other_words),
            "INTERLEAVED": whole_out[4] > 1,
            "DEEP": whole_in[1] > 1 or whole_out[1] > 1,
            "DST_QUADS": False,
            "EXACT_DIVISION": not task.target.is_gpu,
            "inner": whole_out[4],
            "outers": whole_out[0],
            "planes": size[0] | size[4] << 16,
            "grid": block.counts[1:4],
            "src_size": whole_in[1:4],
            "dst_size": whole_out[1:4],
            "block": tuple([size[at] | span[at] << 16 for at in (1, 2, 3)]),
        }
        work = ceil_div(math.prod(size) * shape.taps + math.prod(block.span), tile.workgroup)
        launched = block.workgroups * tile.workgroup, work * block.stack
        return Config(f"{name}_staged", 1, bound, domain | settings, *launched), block


@lru_cache(64)
def _inner_side(inner: int, itemsize: int) -> Side:
    """Return the side of the inner axis, on which long pixels are cut between cache lines."""
    cuts = (length for length in (LINE // itemsize << n for n in range(4)) if length < inner)
    parts = tuple(sorted({*cuts, *([inner] if inner <= 1024 else [])}))
    return Side.passing(inner, (8, 16, *parts) if inner > 32 and itemsize < 4 else parts)


def planes(outer: int, sides: list[Side], inner: int, itemsize: int) -> tuple[Side, ...]:
    """Return all five sides. Small planes go several to a block."""
    plane = inner * math.prod([max(side[:2]) for side in sides])
    together = lengths(min(outer, max((1 << 14) // plane, 1)))
    return Side.passing(outer, together), *sides, _inner_side(inner, itemsize)


W = TypeVar("W", bound=AxesStage)


class StagedWindows(Staged[W]):
    """A staged schedule for a stage whose outputs each have a window. Its items are elements."""

    weighted = False  # If so, its table has weights.

    def grid(self, task: Task[W]) -> WindowGrid:
        return window_grid(task)

    def sides(self, task: Task[W], grid: WindowGrid) -> list[Side]:
        return tabled_sides(grid, self.weighted)

    def taps(self, task: Task[W]) -> int:
        return math.prod(self.grid(task).widths)

    def footprint(self, task: Task[W]) -> Footprint:
        if (found := task.notes.get(self)) is None:
            grid, count = self.grid(task), len(task.stage.sources)
            sizes = [region.desc.dtype.itemsize for region in task.regions]
            # An 8-byte element that only moves is two of 4 bytes.
            words = ceil_div(task.itemsize, 4)
            sizes[0], sizes[count] = min(sizes[0], 4), min(sizes[count], 4)
            inner = grid.inner * grid.lanes * words
            found = task.notes[self] = Footprint(
                planes(grid.outer, self.sides(task, grid), inner, sizes[0]),
                tuple(sizes[:count]),
                tuple(sizes[count + task.is_fused :]),
                max(self.taps(task), 1),
            )
        return found

    def applies(self, task: Task[W]) -> bool:
        longest = max(task.regions[-1].desc.shape[-len(task.stage.axes) :])
        is_searchable = longest <= _LONGEST_AXIS and all(self.grid(task).widths)
        return is_searchable and super().applies(task)

    def suits(self, task: Task[W]) -> bool:
        """Return False if most rows go unread, or if blocks mostly hold each other's edges."""
        grid = self.grid(task)
        parts = zip(grid.axes, grid.inputs, grid.outputs, strict=True)
        uses = [len(outputs) * axis.width / len(inputs) for axis, inputs, outputs in parts]
        if uses[0] * uses[1] < 0.5:
            return False
        return self.traffic(task) <= _WORST_TRAFFIC * task.nbytes
