"""Schedules that use no shared memory, and about how much memory they move on a GPU."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import NamedTuple, TypeVar

from vkops.compiler.stages import AxesStage
from vkops.compiler.target import Tile
from vkops.schedules.blocks import LINE, SECTOR
from vkops.schedules.grid import WindowGrid, window_grid
from vkops.schedules.schedule import Schedule
from vkops.schedules.task import Task

W = TypeVar("W", bound=AxesStage)
_SUBGROUP = 32


class Pattern(NamedTuple):
    """How a kernel's invocations go through memory."""

    reads: float  # Each output reads each source this many times.
    columns: float  # Neighbouring invocations are this many columns of the result apart.
    reads_quads: bool = False  # If so, it can take four columns of a planar row at once.
    table_bytes: float = 0  # Each output reads this much of the table.


def _waste(
    grid: WindowGrid, itemsize: int, row: range, step: float, quads: bool, unit: int
) -> float:
    """Return the bytes that move for each that is used, when neighbours are `step` pixels apart."""
    pixel = grid.inner * grid.lanes * itemsize
    run = pixel * (4 if quads and grid.has_quads(round(step), row) else 1)
    if run % unit == 0:
        return 1
    request = _SUBGROUP * run // grid.inner
    is_aligned = len(row) * pixel % unit == 0 and len(row) * grid.inner >= _SUBGROUP * step
    return min(step * pixel, run + unit) / run + (0 if is_aligned else unit / request)


class DirectWindows(Schedule[W]):
    """A schedule in which an invocation reads its outputs' windows for itself."""

    @abstractmethod
    def pattern(self, task: Task[W], grid: WindowGrid, tile: Tile) -> Pattern:
        """Return how the kernel's invocations go through memory with this tile."""

    def traffic(self, task: Task[W]) -> float:
        grid, count = window_grid(task), len(task.stage.sources)
        reads, columns, reads_quads, table_bytes = self.pattern(task, grid, self.tile(task))
        inputs, outputs = grid.inputs[2], grid.outputs[2]
        sizes = [region.desc.dtype.itemsize for region in task.regions]
        step = columns * len(inputs) / len(outputs)
        loaded = sum([n * _waste(grid, n, inputs, step, reads_quads, LINE) for n in sizes[:count]])
        stored = sum([n * _waste(grid, n, outputs, columns, True, SECTOR) for n in sizes[count:]])
        elements = math.prod(task.regions[-1].desc.shape)
        return elements * (reads * loaded + stored + table_bytes / grid.lanes)


def tabled(grid: WindowGrid, tile: Tile, reads: float, words: int = 4) -> Pattern:
    """Return the pattern of a kernel that finds its windows in a table, in rows of `words`."""
    # A load costs each invocation this much, if they all ask for one word.
    shared = LINE / _SUBGROUP
    across = max(4 * words / grid.inner, shared) / tile.rows
    return Pattern(reads, tile.columns, False, across + shared / tile.columns)
