"""Schedules that go through shared memory: the host's half of `lib/staged.glsl`."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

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
    Side,
    best_block,
    is_one_run,
    lengths,
)
from vkops.schedules.grid import WindowGrid
from vkops.schedules.launch import Config, Settings
from vkops.schedules.schedule import Schedule
from vkops.schedules.task import Task

S = TypeVar("S", bound=Stage)
_LONGEST_AXIS = 1 << 20  # Whose windows are searched.
_CLUSTER_WORDS = 256
_WORST_TRAFFIC = 4  # Times the operands' bytes. Past that, blocks mostly hold each other's edges.


def strided_side(size_in: int, size_out: int, stride: int, window: int, grain: int = 1) -> Side:
    """Each `grain` outputs read `window` inputs, `stride` after the last ones."""
    found = lengths(size_out, grain)
    spans = (min((length // grain - 1) * stride + window, size_in) for length in found)
    return Side(size_in, size_out, found, tuple(spans))


def _reach(axis: Axis, inputs: range, outputs: range) -> tuple[Array, Array]:
    """The first and the last input that each output reads. An empty window's are out of order."""
    first, count = axis.windows(arange(outputs.start, outputs.stop))
    ends = np.clip(np.stack([first, first + (count - 1) * axis.step]) - inputs.start, 0, None)
    low, high = np.minimum(ends, len(inputs) - 1)
    return np.where(count > 0, low, len(inputs)), np.where(count > 0, high, -1)


@lru_cache(32)
def _tabled_side(axis: Axis, inputs: range, outputs: range, weighted: bool) -> Side:
    if axis.is_identity:
        return Side.passing(len(outputs))
    (low, high), found = _reach(axis, inputs, outputs), lengths(len(outputs))
    starts = (arange(0, len(outputs), length) for length in found)
    spans = (np.maximum.reduceat(high, at) - np.minimum.reduceat(low, at) + 1 for at in starts)
    words = 4 * ceil_div(2 + axis.width, 4) if weighted else 4
    return Side(len(inputs), len(outputs), found, tuple(max(int(s.max()), 1) for s in spans), words)


def tabled_sides(grid: WindowGrid, weighted: bool = False) -> list[Side]:
    parts = zip(grid.axes, grid.inputs, grid.outputs, strict=True)
    return [_tabled_side(*part, weighted) for part in parts]


def with_origins(grid: WindowGrid, table: Table, block: ResultBlock) -> bytes:
    """After the rows comes the first input of each block, for each axis that has rows."""
    found = []
    for at, rows in enumerate(table.rows):
        if len(rows):
            low, high = _reach(grid.axes[at], grid.inputs[at], grid.outputs[at])
            length, last = block.size[at + 1], len(grid.inputs[at]) - block.span[at + 1]
            origins = np.minimum(np.minimum.reduceat(low, arange(0, len(rows), length)), last)
            (empty,) = (high < 0).nonzero()
            rows[empty, 0] = origins[empty // length]  # Its one tap has to be in the block.
            found.append(origins.astype(np.int32).tobytes())
    data = table.data + b"".join(found)
    return data + bytes(-len(data) % 16)


class Staged(Schedule[S]):
    sizes = tiles.BLOCKS_AND_ROWS

    @abstractmethod
    def footprint(self, task: Task[S]) -> Footprint: ...

    def family(self, task: Task[S]) -> str:
        return "staged/1"

    def swizzles(self, task: Task[S]) -> bool:
        """Whether neighbouring invocations would meet in the banks of shared memory."""
        return False

    def words(self, task: Task[S], tile: Tile) -> int:
        return tile.shared * 256

    def block(self, task: Task[S], tile: Tile) -> ResultBlock | None:
        words = self.words(task, tile)
        words -= ceil_div(words, 33) * self.swizzles(task)
        wanted = task.target.saturation // tile.workgroup
        return best_block(self.footprint(task), tile.workgroup, words, wanted)

    def applies(self, task: Task[S]) -> bool:
        is_plain = task.is_large and not (task.has_textures or task.row_limit)
        return is_plain and self.block(task, self.tile(task)) is not None

    def traffic(self, task: Task[S]) -> float:
        """The bytes that it is expected to move."""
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
        """A workgroup for each block. An item is a whole number of `grain` rows and columns."""
        shape, block = self.footprint(task), self.block(task, tile)
        assert block
        (outer, *sides, inner), size = shape.sides, block.size
        lines = math.prod(size) // (size[2] * grain[1])
        # A strip is as tall as still gives each invocation an item.
        rows = tile.rows
        while rows > 1 and lines * ceil_div(size[2], rows * grain[0]) < tile.workgroup:
            rows //= 2
        loaded = (*block.span[:2], block.chunk, *block.span[3:])
        boxes = (
            (loaded, [s.size_in for s in shape.sides]),
            (size, [s.size_out for s in shape.sides]),
        )
        frame = {
            "ONE_RUN": all(is_one_run(box, tuple(whole)) for box, whole in boxes),
            "WORKGROUP": tile.workgroup,
            "STRIP": rows * grain[0],
            "COLUMNS": grain[1],
            "SHARED_WORDS": self.words(task, tile),
            "SWIZZLES": self.swizzles(task),
            "INTERLEAVED": inner.size_out > 1,
            "DEEP": sides[0].size_in > 1 or sides[0].size_out > 1,
            "DST_QUADS": False,
            "EXACT_DIVISION": not task.target.is_gpu,
            "inner": inner.size_out,
            "outers": outer.size_out,
            "planes": size[0] | size[4] << 16,
            "grid": block.counts[1:4],
            "src_size": tuple(side.size_in for side in sides),
            "dst_size": tuple(side.size_out for side in sides),
            "block": tuple(size[at] | block.span[at] << 16 for at in (1, 2, 3)),
        }
        work = ceil_div(math.prod(size) * shape.taps + math.prod(block.span), tile.workgroup)
        launched = block.workgroups * tile.workgroup, work * block.stack
        return Config(f"{name}_staged", 1, bound, frame | settings, *launched), block


def planes(outer: int, sides: list[Side], inner: int, itemsize: int) -> tuple[Side, ...]:
    """All five sides. Small planes go several to a block, and long pixels are cut between lines."""
    plane = inner * math.prod(max(side.size_in, side.size_out) for side in sides)
    together = lengths(min(outer, max((1 << 14) // plane, 1)))
    cuts = (length for length in (LINE // itemsize << n for n in range(4)) if length < inner)
    parts = tuple(sorted({*cuts, *([inner] if inner <= 1024 else [])}))
    parts = (8, 16, *parts) if inner > 32 and itemsize < 4 else parts
    return Side(outer, outer, together, together), *sides, Side(inner, inner, parts, parts)


W = TypeVar("W", bound=AxesStage)


class StagedWindows(Staged[W]):
    """For a stage whose outputs each have a window. Its items are single elements."""

    weighted = False  # Whether its table has weights.

    def grid(self, task: Task[W]) -> WindowGrid:
        return WindowGrid(task)

    def sides(self, task: Task[W], grid: WindowGrid) -> list[Side]:
        return tabled_sides(grid, self.weighted)

    def taps(self, task: Task[W]) -> int:
        return math.prod(axis.width for axis in task.stage.axes)

    def footprint(self, task: Task[W]) -> Footprint:
        if (found := task.notes.get(self)) is None:
            grid, count = self.grid(task), len(task.stage.sources)
            sizes = [region.desc.dtype.itemsize for region in task.regions]
            # An 8-byte element that only moves is two of 4 bytes.
            words = ceil_div(task.itemsize, 4)
            sizes[0], sizes[count] = (min(sizes[at], 4) for at in (0, count))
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
        is_searchable = longest <= _LONGEST_AXIS and all(axis.width for axis in task.stage.axes)
        return is_searchable and super().applies(task)

    def suits(self, task: Task[W]) -> bool:
        """Not where most rows go unread, or where pixels are whole lines that are read once."""
        grid = self.grid(task)
        parts = zip(grid.axes, grid.inputs, grid.outputs, strict=True)
        uses = [len(outputs) * axis.width / len(inputs) for axis, inputs, outputs in parts]
        if uses[0] * uses[1] < 0.5:
            return False
        if grid.inner * grid.lanes * task.itemsize % LINE == 0 and math.prod(uses) <= 1:
            return False
        return self.traffic(task) <= _WORST_TRAFFIC * operand_bytes(task)


def operand_bytes(task: Task[Any]) -> int:
    return sum(region.desc.nbytes for region in task.regions)


def words_beside_clusters(tile: Tile) -> int:
    return tile.shared * 256 - _CLUSTER_WORDS
