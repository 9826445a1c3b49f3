"""Pooling over any windows, which a table lists."""

from __future__ import annotations

import numpy as np

from vkops.compiler import tables
from vkops.compiler.passes import taps_of
from vkops.compiler.target import Tile
from vkops.compiler.windowed import Pooling
from vkops.schedules import tiles
from vkops.schedules.direct import DirectWindows, Pattern, tabled
from vkops.schedules.grid import WindowGrid, index_fields, window_grid
from vkops.schedules.launch import Config, Settings
from vkops.schedules.staged import StagedWindows, with_origins
from vkops.schedules.task import Task


def bound(task: Task[Pooling]) -> dict[str, int]:
    return task.bind("src src_index", "dst dst_index")


def widest_grid(task: Task[Pooling]) -> WindowGrid:
    """Return the task's grid, with four columns as its lanes where that is possible."""
    grid = window_grid(task)
    may_widen = task.stage.reducer != "argmax" and task.is_large and not task.is_fused
    if may_widen and grid.axes[2].is_identity:
        grid = WindowGrid(task)
        grid.take_columns_as_lanes()
    return grid


def index_settings(grid: WindowGrid, is_numbered: bool) -> Settings:
    """Return the fields of `index_of`. A plane that `is_numbered` has under 2**31 elements."""
    # A window that misses the input has the index of the tap that it would have read next.
    corner = [
        inputs.start if axis.width else int(axis.windows(np.zeros(1, np.int64))[0][0])
        for axis, inputs in zip(grid.axes, grid.inputs, strict=True)
    ]
    return index_fields([axis.size_in if is_numbered else 1 for axis in grid.axes], corner)


def reducer_settings(stage: Pooling, grid: WindowGrid) -> Settings:
    if stage.reducer == "argmax":
        return index_settings(grid, is_numbered=len(stage.sources) == 1)
    return {"divisor": stage.divisor} if stage.reducer == "average" else {}


def _settings(stage: Pooling, grid: WindowGrid) -> Settings:
    misses = any(axis.width == 0 for axis in stage.axes)
    flags = {"CARRIES": len(stage.sources) > 1, "MISSES": misses}
    settings = reducer_settings(stage, grid) | grid.table_settings | flags
    return settings | {"taps": (1, 1, 1)} if misses else settings


class Pool(DirectWindows[Pooling]):
    name, sizes = "pool", tiles.ROWS

    def has_twin(self, task: Task[Pooling]) -> bool:
        return True

    def pattern(self, task: Task[Pooling], grid: WindowGrid, tile: Tile) -> Pattern:
        return tabled(grid, tile, taps_of(task.stage.axes))

    def configs(self, task: Task[Pooling], tile: Tile) -> list[Config]:
        stage, grid = task.stage, widest_grid(task)
        settings, table = _settings(stage, grid), grid.table(tables.divisors).data
        taps = 1 if settings["MISSES"] else taps_of(stage.axes)
        return [grid.in_strips(stage.reducer, bound(task), tile, taps, settings, table)]


class StagedPool(StagedWindows[Pooling]):
    name = "staged_pool"

    def has_twin(self, task: Task[Pooling]) -> bool:
        return task.stage.reducer != "argmax"

    def applies(self, task: Task[Pooling]) -> bool:
        return task.itemsize <= 4 and super().applies(task)

    def configs(self, task: Task[Pooling], tile: Tile) -> list[Config]:
        stage, grid = task.stage, window_grid(task)
        config, block = self.in_blocks(
            task, tile, stage.reducer, bound(task), _settings(stage, grid)
        )
        return [config._replace(table=with_origins(grid, grid.table(tables.divisors), block))]


POOL, STAGED_POOL = Pool(), StagedPool()
