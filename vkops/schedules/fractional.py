"""Fractional max pooling: an invocation for each output, which places its own window."""

from __future__ import annotations

import math

from vkops.compiler.stages import Stage
from vkops.compiler.target import Tile
from vkops.schedules.grid import Grid
from vkops.schedules.launch import Config
from vkops.schedules.schedule import Schedule
from vkops.schedules.task import Task


class FractionalKernel(Schedule[Stage]):
    name = "fractional"

    def configs(self, task: Task[Stage], tile: Tile) -> list[Config]:
        (_, src), (_, samples), (like, dst) = *task.regions[:2], task.regions[-1]
        grid, settings = Grid(task, like, src, dst, len(samples[-1])), task.parameters
        bound = {"src": 0, "samples": 1, "dst": 2, "dst_index": len(task.regions) - 1}
        size = math.prod(like.shape) // grid.groups, math.prod(settings["window"])
        return [grid.by_pixel("fractional", bound, tile, *size, settings, grid.groups)]


FRACTIONAL = FractionalKernel()
