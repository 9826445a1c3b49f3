"""Nearest resizing at any scale: a table says which input each output copies."""

from __future__ import annotations

from vkops.compiler.target import Tile
from vkops.compiler.windowed import Gather
from vkops.schedules import tiles
from vkops.schedules.direct import DirectWindows, Pattern, tabled
from vkops.schedules.grid import WindowGrid, window_grid
from vkops.schedules.launch import Config, Settings, as_bits
from vkops.schedules.staged import StagedWindows, with_origins
from vkops.schedules.task import Task


def grid_of_words(task: Task[Gather]) -> tuple[WindowGrid, Settings]:
    """Return the grid and the settings for a kernel that only moves bits.

    The type does not matter there, and an 8-byte element is two of 4 bytes.
    """
    grid = window_grid(task)
    if task.itemsize > 4:
        grid = WindowGrid(task)
        grid.inner *= 2
    return grid, as_bits(min(task.itemsize, 4))


class DirectGather(DirectWindows[Gather]):
    name, sizes = "gather", tiles.ROWS_AND_COLUMNS

    def has_twin(self, task: Task[Gather]) -> bool:
        return True

    def family(self, task: Task[Gather]) -> str:
        return f"nearest/{task.lanes}"

    def pattern(self, task: Task[Gather], grid: WindowGrid, tile: Tile) -> Pattern:
        return tabled(grid, tile, 1)

    def configs(self, task: Task[Gather], tile: Tile) -> list[Config]:
        grid, moved = grid_of_words(task)
        settings, table = grid.table_settings | moved, grid.table().data
        return [grid.in_strips("gather", task.bind("src"), tile, 1, settings, table)]


class StagedGather(StagedWindows[Gather]):
    name = "staged_gather"

    def has_twin(self, task: Task[Gather]) -> bool:
        return True

    def configs(self, task: Task[Gather], tile: Tile) -> list[Config]:
        grid, moved = grid_of_words(task)
        settings = grid.table_settings | moved
        config, block = self.in_blocks(task, tile, "gather", task.bind("src"), settings)
        return [config._replace(table=with_origins(grid, grid.table(), block))]


GATHER, STAGED_GATHER = DirectGather(), StagedGather()
