"""Interpolation that enlarges: each input row is filtered once, for all the rows that need it."""

from __future__ import annotations

from functools import lru_cache

from vkops.compiler import tables
from vkops.compiler.axes import Axis
from vkops.compiler.passes import taps_of
from vkops.compiler.target import Tile
from vkops.compiler.windowed import Filtering
from vkops.schedules import tiles
from vkops.schedules.direct import DirectWindows, Pattern, tabled
from vkops.schedules.grid import WindowGrid, per_axis, window_grid
from vkops.schedules.launch import Config, Settings
from vkops.schedules.staged import StagedWindows, with_origins
from vkops.schedules.task import Task


@lru_cache(256)
def _advances_slowly(axis: Axis, rows: range) -> bool:
    first, _ = tables.windows(axis, rows)
    advances = first[1:] - first[:-1]
    return bool(((advances >= 0) & (advances <= 1)).all())


def _sweeps(task: Task[Filtering]) -> bool:
    """Return whether the window of each output row starts at most one row after the last."""
    grid = window_grid(task)
    down, rows = grid.axes[1], grid.outputs[1]
    may_sweep = not down.is_identity and down.step == 1 and task.is_large
    return may_sweep and _advances_slowly(down, rows)


def _table(grid: WindowGrid) -> tables.Table:
    """Return the table, in which each row of H says how far the next window is from its own.

    That takes the place of its number of taps.
    """
    deep, down, across = grid.table(tables.weights).rows
    down = down.copy()
    down[:-1, 1] = down[1:, 0] - down[:-1, 0]
    return tables.Table([deep, down, across])


def _settings(grid: WindowGrid) -> Settings:
    return grid.table_settings | per_axis("TAPS", grid.widths)


class FilterSweep(DirectWindows[Filtering]):
    name, sizes = "filter_sweep", tiles.ROWS_AND_COLUMNS

    def applies(self, task: Task[Filtering]) -> bool:
        return _sweeps(task)

    def has_twin(self, task: Task[Filtering]) -> bool:
        return True

    def family(self, task: Task[Filtering]) -> str:
        return f"sweep/{task.lanes}"

    def pattern(self, task: Task[Filtering], grid: WindowGrid, tile: Tile) -> Pattern:
        deep, down, across = grid.widths
        rows = len(grid.inputs[1]) / len(grid.outputs[1]) + down / tile.rows
        return tabled(grid, tile, deep * rows * across)

    def configs(self, task: Task[Filtering], tile: Tile) -> list[Config]:
        grid = window_grid(task)
        if task.row_limit and task.target.is_gpu:  # Its maxima take registers too.
            tile = tile._replace(columns=min(tile.columns, 2))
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
        grid = window_grid(task)
        config, block = self.in_blocks(
            task, tile, "filter_sweep", task.bind("src"), _settings(grid)
        )
        return [config._replace(table=with_origins(grid, _table(grid), block))]


FILTER_SWEEP, STAGED_FILTER_SWEEP = FilterSweep(), StagedFilterSweep()
