"""Backward passes that add with integer atomics: the host's half of `lib/scatter.glsl`."""

from __future__ import annotations

import math
from abc import abstractmethod

from vkops.compiler.scattering import Scattering
from vkops.compiler.stages import Stage
from vkops.compiler.target import Tile
from vkops.schedules.copy import Sequential, fill
from vkops.schedules.grid import Grid
from vkops.schedules.launch import Config
from vkops.schedules.schedule import Schedule
from vkops.schedules.task import Task


class ScatterKernel(Schedule[Scattering]):
    index_source: str  # This names the binding that says where the terms land.

    @abstractmethod
    def scatters(
        self, task: Task[Scattering], tile: Tile, grid: Grid, bound: dict[str, int]
    ) -> list[Config]:
        """Return the launches that scatter the terms, once the result has been zeroed."""

    def configs(self, task: Task[Scattering], tile: Tile) -> list[Config]:
        stage, (like, src) = task.stage, task.regions[0]
        grid = Grid(task, like, src, task.regions[-1].box, stage.rank)
        bound = {"src": 0, self.index_source: 1, "peaks": 2 * stage.adds, "dst": len(stage.sources)}
        return [fill(task, tile, 0)] * (not stage.resumes) + [
            config._replace(settings=config.settings | {"ADDS": stage.adds})
            for config in self.scatters(task, tile, grid, bound)
        ]


class IndexScatter(ScatterKernel):
    name, index_source = "index_scatter", "picks"

    def scatters(
        self, task: Task[Scattering], tile: Tile, grid: Grid, bound: dict[str, int]
    ) -> list[Config]:
        pixels = math.prod(task.regions[0].desc.shape) // grid.groups
        return [grid.by_pixel(self.name, bound, tile, pixels, 4, task.parameters, grid.groups)]


class DequantizeKernel(Sequential[Stage]):
    name = "dequantize"

    def configs(self, task: Task[Stage], tile: Tile) -> list[Config]:
        desc = task.regions[-1].desc
        quads, rest = divmod(desc.nbytes // desc.dtype.itemsize, 4)
        settings = {"WORKGROUP": tile.workgroup, "EXACT_DIVISION": True, "quads": quads}
        return [Config("dequantize", 4, task.bind("src peaks"), settings, quads + rest, 12)]


INDEX_SCATTER, DEQUANTIZE = IndexScatter(), DequantizeKernel()
