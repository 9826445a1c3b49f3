"""One step of a cascade of maxima along planar rows: a few taps, far apart, at stride 1."""

from __future__ import annotations

import math
from typing import cast

from vkops.compiler.target import Tile
from vkops.compiler.windowed import Pooling
from vkops.compiler.windows import Fixed
from vkops.schedules import tiles
from vkops.schedules.grid import WindowGrid
from vkops.schedules.launch import Config
from vkops.schedules.pool import bound
from vkops.schedules.schedule import Schedule
from vkops.schedules.task import Task


class PoolCascade(Schedule[Pooling]):
    name, sizes = "pool_cascade", tiles.ROWS

    def applies(self, task: Task[Pooling]) -> bool:
        *others, across = task.stage.axes
        if not isinstance(across, Fixed) or task.stage.reducer != "maximum":
            return False
        is_cascade = (
            across.stride == 1 < across.dilation and across.kernel <= 4 and across.width > 0
        )
        return (
            is_cascade and all(axis.is_identity for axis in others) and WindowGrid(task).is_planar
        )

    def configs(self, task: Task[Pooling], tile: Tile) -> list[Config]:
        grid = WindowGrid(task)
        axis = cast("Fixed", grid.axes[2])
        settings = {
            "TAPS": axis.kernel,
            "start": axis.start(grid.outputs[2][0]) - grid.inputs[2].start,
            "dilation": axis.dilation,
            "last": (math.prod(task.regions[0].desc.shape) - 1) // 4,
        }
        tile = tile._replace(columns=4)
        return [grid.in_strips("maximum_cascade", bound(task), tile, axis.kernel, settings)]


POOL_CASCADE = PoolCascade()
