"""The kernels for 8-byte types and for cells that hold nothing."""

from __future__ import annotations

import numpy as np

from vkops.compiler import tables
from vkops.compiler.encoding import type_id
from vkops.compiler.expressions import Number
from vkops.compiler.passes import taps_of
from vkops.compiler.plain import PlainMaximum, PlainSum
from vkops.compiler.stages import AxesStage
from vkops.compiler.target import Tile
from vkops.dtypes import FLOAT64
from vkops.schedules import tiles
from vkops.schedules.grid import WindowGrid
from vkops.schedules.launch import Config, Settings, in_words
from vkops.schedules.pool import index_settings
from vkops.schedules.schedule import Schedule
from vkops.schedules.task import Task

_UNROLLED_TAPS = 16


def _grid(task: Task[AxesStage], may_widen: bool) -> WindowGrid:
    grid = WindowGrid(task)
    if may_widen and task.is_large:
        grid.take_columns_as_lanes()
    return grid


def _settings(task: Task[AxesStage], grid: WindowGrid, nodata: Number) -> Settings:
    """Return the settings that both kernels take.

    Small windows are unrolled, unless each tap is a long run of integer arithmetic.
    """
    _, height, width = (max(taps, 1) for taps in grid.widths)
    is_cheap = task.target.limits.doubles or task.stage.sources[0].desc.dtype != FLOAT64
    unrolls = task.is_large and is_cheap and height * width <= _UNROLLED_TAPS
    taps = {"TAPS_H": height * (unrolls or height == 1), "TAPS_W": width * (unrolls or width == 1)}
    return (
        grid.table_settings
        | taps
        | in_words("nodata", nodata.bits)
        | {"TYPE": type_id(nodata.dtype)}
    )


class PlainSumKernel(Schedule[PlainSum]):
    name, sizes = "plain_sum", tiles.ROWS

    def configs(self, task: Task[PlainSum], tile: Tile) -> list[Config]:
        stage, grid, precision = task.stage, _grid(task, may_widen=True), task.stage.precision
        divisor = int(np.array(stage.divisor, precision).view(f"u{precision.itemsize}"))
        settings = _settings(task, grid, stage.nodata or Number(0, precision)) | {
            "WEIGHTED": stage.is_weighted,
            "DIVIDES": not stage.nodata and (stage.divisor != 1 or not stage.is_weighted),
            "MASKED": bool(stage.nodata),
            "CARRIES": len(stage.sources) > 1,
            "KEEPS": len(stage.results) > 1,
            **in_words("divisor", divisor),
        }
        if precision == FLOAT64:
            name, payloads = "plain_sum_double", (tables.double_divisors, tables.double_weights)
        else:
            name, payloads = "plain_sum_single", (tables.divisors, tables.weights)
        bound = {"dst_weight": len(task.regions) - 1} | task.bind(
            "src src_weight", "dst dst_weight"
        )
        table = grid.table(payloads[stage.is_weighted]).data
        return [grid.in_strips(name, bound, tile, taps_of(stage.axes), settings, table)]


class PlainMaximumKernel(Schedule[PlainMaximum]):
    name, sizes = "plain_maximum", tiles.ROWS

    def configs(self, task: Task[PlainMaximum], tile: Tile) -> list[Config]:
        stage, has_indices = task.stage, len(task.stage.results) > 1
        grid, carries = _grid(task, may_widen=not has_indices), len(stage.sources) > 1
        flags = {"MASKED": stage.is_masked, "INDICES": has_indices, "CARRIES": carries}
        settings = _settings(task, grid, stage.empty) | flags
        settings |= index_settings(grid, is_numbered=has_indices and not carries)
        bound = {"dst_index": len(task.regions) - 1} | task.bind("src src_index", "dst dst_index")
        table = grid.table().data
        return [grid.in_strips(self.name, bound, tile, taps_of(stage.axes), settings, table)]


PLAIN_SUM, PLAIN_MAXIMUM = PlainSumKernel(), PlainMaximumKernel()
