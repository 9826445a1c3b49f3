"""Pooling over wide, dense windows of planar rows, read four elements at a time."""

from __future__ import annotations

from vkops.compiler import tables
from vkops.compiler.passes import taps_of
from vkops.compiler.target import Tile
from vkops.compiler.windowed import Pooling
from vkops.schedules import tiles
from vkops.schedules.grid import WindowGrid
from vkops.schedules.launch import Config
from vkops.schedules.pool import bound, reducer_settings
from vkops.schedules.schedule import Schedule
from vkops.schedules.task import Task

_WIDE = 6


class PoolRuns(Schedule[Pooling]):
    name, sizes = "pool_runs", tiles.ROWS

    def applies(self, task: Task[Pooling]) -> bool:
        axes = task.stage.axes
        is_dense = all(axis.width and axis.step == 1 for axis in axes) and axes[-1].width >= _WIDE
        is_plain = task.is_large and task.stage.reducer != "argmax"
        return is_dense and is_plain and WindowGrid(task).is_planar

    def configs(self, task: Task[Pooling], tile: Tile) -> list[Config]:
        stage, grid = task.stage, WindowGrid(task)
        table, pitch = grid.table(tables.divisors), len(grid.inputs[2])
        first, count = table.rows[2][:, :2].T
        run_rows = grid.axes[1].width if (count == pitch).all() else 1
        quads = int((count * run_rows + (3 if pitch % 4 else first % 4) + 3).max()) // 4
        settings = reducer_settings(stage, grid) | grid.table_settings
        settings |= {"quads": quads, "run_rows": run_rows}
        name, taps = f"{stage.reducer}_runs", taps_of(stage.axes)
        return [grid.in_strips(name, bound(task), tile, taps, settings, table.data)]


POOL_RUNS = PoolRuns()
