"""The most frequent label in each window."""

from __future__ import annotations

import math
from typing import cast

from vkops.compiler.passes import taps_of
from vkops.compiler.stages import AxesStage
from vkops.compiler.target import Tile
from vkops.compiler.windows import Fixed
from vkops.schedules import tiles
from vkops.schedules.grid import WindowGrid, per_axis
from vkops.schedules.launch import Config
from vkops.schedules.schedule import Schedule
from vkops.schedules.task import Task

_CELLS_IN_REGISTERS, _BYTES_IN_REGISTERS = 9, 256


class Mode(Schedule[AxesStage]):
    name, sizes = "mode", tiles.ROWS

    def configs(self, task: Task[AxesStage], tile: Tile) -> list[Config]:
        grid = WindowGrid(task)
        axes = cast("tuple[Fixed, ...]", grid.axes)
        window, cells = tuple(axis.kernel for axis in axes), taps_of(axes)
        spills = task.target.is_gpu and cells * grid.lanes * task.itemsize > _BYTES_IN_REGISTERS
        is_small = math.prod(window) <= _CELLS_IN_REGISTERS and task.is_large and not spills
        shares_words = is_small and grid.lanes == 1 and task.itemsize < 4
        parts = zip(axes, grid.inputs, grid.outputs, strict=True)
        settings = per_axis("WINDOW", [size * is_small for size in window]) | {
            "window": window,
            "stride": tuple(axis.stride for axis in axes),
            "start": tuple(a.start(outputs[0]) - inputs.start for a, inputs, outputs in parts),
        }
        tile = tile._replace(columns=4 if shares_words else 1)
        taps = cells if is_small else cells * max(cells, 32) // 8
        return [grid.in_strips("mode", task.bind("src"), tile, taps, settings)]


MODE = Mode()
