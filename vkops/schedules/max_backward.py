"""Max pooling's gradient for any windows, which a table lists."""

from __future__ import annotations

import numpy as np

from vkops.compiler.axes import Axis
from vkops.compiler.descs import as_dhw
from vkops.compiler.passes import Segments, taps_of
from vkops.compiler.target import Tile
from vkops.compiler.windowed import MaxGathering
from vkops.dtypes import Array
from vkops.schedules import tiles
from vkops.schedules.direct import DirectWindows, Pattern, tabled
from vkops.schedules.grid import WindowGrid, index_fields
from vkops.schedules.launch import Config, Settings
from vkops.schedules.staged import StagedWindows, with_origins
from vkops.schedules.task import Task

BOUND = {"src": 0, "src_index": 1, "dst": 2}


def _owners(axis: Axis, outputs: Array, _: Array) -> Array:
    """Return the input of the forward pass that each row of the table sums the gradient of."""
    segments = axis.segments if isinstance(axis, Segments) else 1
    return (outputs // segments).astype(np.int32)[:, None]


def _settings(stage: MaxGathering, grid: WindowGrid) -> Settings:
    # The table's positions are relative to the whole plane, so only the other axes need a corner.
    corner = [r.start * axis.is_identity for axis, r in zip(grid.axes, grid.outputs, strict=True)]
    return grid.table_settings | index_fields(as_dhw(stage.plane, 1), corner)


class MaxBackwardKernel(DirectWindows[MaxGathering]):
    name, sizes = "max_backward", tiles.ROWS

    def pattern(self, task: Task[MaxGathering], grid: WindowGrid, tile: Tile) -> Pattern:
        return tabled(grid, tile, taps_of(task.stage.axes))

    def configs(self, task: Task[MaxGathering], tile: Tile) -> list[Config]:
        stage, grid = task.stage, WindowGrid(task)
        details = taps_of(stage.axes), _settings(stage, grid), grid.table(_owners).data
        return [grid.in_strips(self.name, BOUND, tile, *details)]


class DoubleMaxBackward(MaxBackwardKernel):
    name = "max_backward_double"


class StagedMaxBackward(StagedWindows[MaxGathering]):
    name = "staged_max_backward"

    def configs(self, task: Task[MaxGathering], tile: Tile) -> list[Config]:
        grid = WindowGrid(task)
        settings = _settings(task.stage, grid)
        config, block = self.in_blocks(task, tile, "max_backward", BOUND, settings)
        return [config._replace(table=with_origins(grid, grid.table(_owners), block))]


MAX_BACKWARD, STAGED_MAX_BACKWARD = MaxBackwardKernel(), StagedMaxBackward()
DOUBLE_MAX_BACKWARD = DoubleMaxBackward()
