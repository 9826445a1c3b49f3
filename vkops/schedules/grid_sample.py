"""Sampling at a grid's points, its two gradients, and the grid of an affine map."""

from __future__ import annotations

import math

from vkops.compiler.descs import Box
from vkops.compiler.scattering import Scattering
from vkops.compiler.stages import Stage
from vkops.compiler.target import Tile
from vkops.schedules.grid import Grid
from vkops.schedules.launch import Config
from vkops.schedules.scatter import ScatterKernel
from vkops.schedules.schedule import Schedule
from vkops.schedules.task import Task

# One launch sums this many groups of channels. See the note on loops in `grid.py`.
_SUMMED_GROUPS = 2048


def _pixels(box: Box) -> int:
    return len(box[0]) * math.prod(map(len, box[2:]))


class GridSample(Schedule[Stage]):
    name = "grid_sample"

    def configs(self, task: Task[Stage], tile: Tile) -> list[Config]:
        (like, src), dst, settings = task.regions[0], task.regions[-1].box, task.parameters
        grid, pixels = Grid(task, like, src, dst, len(dst) - 2), _pixels(dst)
        taps = settings["TAPS"] ** grid.rank
        in_line = len(dst[-1]) if settings["AFFINE"] else pixels // len(dst[0])
        reads_quads = task.target.limits.texel_reads and like.layout == "planar"
        settings["IN_QUADS"] = reads_quads and in_line % 4 == 0 and taps <= 8
        if settings["IN_QUADS"]:  # An invocation has four pixels, and the taps of them all.
            pixels, taps = pixels // 4, taps * 4
        return [grid.by_pixel(self.name, task.bind("src grid"), tile, pixels, taps, settings)]


class GridScatter(ScatterKernel):
    name, index_source = "grid_scatter", "grid"

    def scatters(
        self, task: Task[Scattering], tile: Tile, grid: Grid, bound: dict[str, int]
    ) -> list[Config]:
        settings = task.parameters
        size = _pixels(task.regions[0].box), 4 * settings["TAPS"] ** grid.rank
        return [grid.by_pixel(self.name, bound, tile, *size, settings)]


class GridSlopes(Schedule[Stage]):
    name = "grid_slopes"

    def configs(self, task: Task[Stage], tile: Tile) -> list[Config]:
        (like, src), dst, found = task.regions[0], task.regions[2].box, []
        grid, bound = Grid(task, like, src, dst, len(src) - 2), task.bind("src grid gradient")
        for first in range(0, grid.groups, _SUMMED_GROUPS):
            settings = task.parameters | {
                "channels": grid.channels,
                "first_group": first,
                "steps": min(grid.groups - first, _SUMMED_GROUPS),
                "resumes": bool(first or src[1].start),
            }
            size = _pixels(dst), settings["TAPS"] ** grid.rank
            found.append(grid.by_pixel(self.name, bound, tile, *size, settings, chunks=1))
        return found


class AffineGrid(Schedule[Stage]):
    name = "affine_grid"

    def configs(self, task: Task[Stage], tile: Tile) -> list[Config]:
        desc, box = task.regions[-1]
        batch, *pixels, rank = desc.shape
        grid = Grid(task, desc._replace(shape=(batch, 1, *pixels)), box[1:-1], box[1:-1], rank)
        size = batch * math.prod(pixels), 16
        return [grid.by_pixel(self.name, task.bind("grid"), tile, *size, task.parameters, 1)]


GRID_SAMPLE, GRID_SCATTER = GridSample(), GridScatter()
GRID_SLOPES, AFFINE_GRID = GridSlopes(), AffineGrid()
