"""Interpolation that enlarges: each input row is filtered once, for all the rows that need it."""

from __future__ import annotations

import numpy as np

from vkops.compiler import tables
from vkops.compiler.passes import taps_of
from vkops.compiler.target import Tile
from vkops.compiler.windowed import Filtering
from vkops.dtypes import arange
from vkops.schedules import tiles
from vkops.schedules.grid import WindowGrid, per_axis
from vkops.schedules.launch import Config, Settings
from vkops.schedules.schedule import Schedule
from vkops.schedules.staged import StagedWindows, with_origins
from vkops.schedules.task import Task


def _sweeps(task: Task[Filtering]) -> bool:
    """Whether each row's window is at most one after the last."""
    grid = WindowGrid(task)
    down, rows = grid.axes[1], grid.outputs[1]
    if down.is_identity or down.step != 1 or not task.is_large:
        return False
    advances = np.diff(down.windows(arange(rows.start, rows.stop))[0])
    return bool(((advances >= 0) & (advances <= 1)).all())


def _table(grid: WindowGrid) -> tables.Table:
    """In place of its number of taps, a row has how far the next one's window is from its own."""
    table = grid.table(tables.weights)
    table.rows[1][:-1, 1] = np.diff(table.rows[1][:, 0])
    return table


def _settings(grid: WindowGrid) -> Settings:
    return grid.table_settings | per_axis("TAPS", [axis.width for axis in grid.axes])


class FilterSweep(Schedule[Filtering]):
    name, sizes = "filter_sweep", tiles.ROWS_AND_COLUMNS

    def applies(self, task: Task[Filtering]) -> bool:
        return _sweeps(task)

    def has_twin(self, task: Task[Filtering]) -> bool:
        return True

    def family(self, task: Task[Filtering]) -> str:
        return f"sweep/{task.lanes}"

    def configs(self, task: Task[Filtering], tile: Tile) -> list[Config]:
        grid = WindowGrid(task)
        details = taps_of(task.stage.axes), _settings(grid), _table(grid).data
        return [grid.in_strips("filter_sweep", task.bind("src"), tile, *details)]


class StagedFilterSweep(StagedWindows[Filtering]):
    name, weighted = "staged_filter_sweep", True

    def applies(self, task: Task[Filtering]) -> bool:
        return _sweeps(task) and super().applies(task)

    def has_twin(self, task: Task[Filtering]) -> bool:
        return True

    def family(self, task: Task[Filtering]) -> str:
        return "rolling/1"

    def configs(self, task: Task[Filtering], tile: Tile) -> list[Config]:
        grid = WindowGrid(task)
        config, block = self.in_blocks(
            task, tile, "filter_sweep", task.bind("src"), _settings(grid)
        )
        return [config._replace(table=with_origins(grid, _table(grid), block))]


FILTER_SWEEP, STAGED_FILTER_SWEEP = FilterSweep(), StagedFilterSweep()
