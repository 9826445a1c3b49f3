"""Weighted sums over any windows, which a table lists."""

from __future__ import annotations

from vkops.compiler import tables
from vkops.compiler.passes import taps_of
from vkops.compiler.target import Tile
from vkops.compiler.windowed import Filtering
from vkops.schedules import tiles
from vkops.schedules.direct import DirectWindows, Pattern, tabled
from vkops.schedules.grid import WindowGrid
from vkops.schedules.launch import Config
from vkops.schedules.staged import StagedWindows, with_origins
from vkops.schedules.task import Task


class Filter(DirectWindows[Filtering]):
    name, sizes = "filter", tiles.ROWS

    def has_twin(self, task: Task[Filtering]) -> bool:
        return True

    def pattern(self, task: Task[Filtering], grid: WindowGrid, tile: Tile) -> Pattern:
        taps = taps_of(task.stage.axes)  # Each tap loads a weight as well.
        return tabled(grid, tile, 2 * taps if grid.is_planar else taps, 2 + grid.widths[2])

    def configs(self, task: Task[Filtering], tile: Tile) -> list[Config]:
        stage, grid = task.stage, WindowGrid(task)
        settings = grid.table_settings | {"divisor": stage.divisor}
        details = taps_of(stage.axes), settings, grid.table(tables.weights).data
        return [grid.in_strips("filter", task.bind("src"), tile, *details)]


class StagedFilter(StagedWindows[Filtering]):
    name, kernel, weighted = "staged_filter", "filter", True

    def has_twin(self, task: Task[Filtering]) -> bool:
        return True

    def family(self, task: Task[Filtering]) -> str:
        return "wide/1"

    def configs(self, task: Task[Filtering], tile: Tile) -> list[Config]:
        grid = self.grid(task)
        settings = grid.table_settings | {"divisor": task.stage.divisor}
        config, block = self.in_blocks(task, tile, self.kernel, task.bind("src"), settings)
        return [config._replace(table=with_origins(grid, grid.table(tables.weights), block))]


FILTER, STAGED_FILTER = Filter(), StagedFilter()
