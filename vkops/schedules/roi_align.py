"""RoI align and its gradient. A bin with many samples takes a launch for each patch of them."""

from __future__ import annotations

import itertools
import math
from typing import Any

from vkops.compiler.descs import Box, ceil_div
from vkops.compiler.scattering import Scattering
from vkops.compiler.stages import Stage
from vkops.compiler.target import Tile
from vkops.dtypes import Shape
from vkops.schedules.grid import Grid
from vkops.schedules.launch import Config, Settings
from vkops.schedules.scatter import ScatterKernel
from vkops.schedules.schedule import Schedule
from vkops.schedules.task import Task

_PATCH_SIDE = 112  # A patch has this many samples a side. See the note on loops in `grid.py`.
_STEPS = 4  # This many groups of channels share an invocation's coordinates.


def sample_patches(ratio: int, plane: Shape) -> list[Shape]:
    """Return the first sample of each patch that a bin may need.

    If a bin has over eight samples a side, they are at least 8/9 of a pixel apart, and those
    outside the input are skipped. That bounds their number.
    """
    corners = (range(0, ratio or side * 9 // 8 + 12, _PATCH_SIDE) for side in plane)
    return list(itertools.product([0], *corners))


def _in_patches(
    name: str, task: Task[Any], tile: Tile, grid: Grid, bound: dict[str, int], bins: Box
) -> list[Config]:
    steps, size = min(grid.groups, _STEPS), len(bins[2]) * len(bins[3])
    settings: Settings = task.parameters | {"STEPS": steps, "side": _PATCH_SIDE}
    ratio, plane = settings["ratio"], settings["plane"][1:]
    # A box that covers the input is taken as the worst.
    taps = 4 * min(ratio**2 or ceil_div(math.prod(plane), size), _PATCH_SIDE**2)
    pixels, chunks = len(bins[0]) * size, ceil_div(grid.groups, steps)
    return [
        grid.by_pixel(name, bound, tile, pixels, taps, settings | {"first_sample": first}, chunks)
        for first in sample_patches(ratio, plane)
    ]


class RoiAlign(Schedule[Stage]):
    name = "roi_align"

    def configs(self, task: Task[Stage], tile: Tile) -> list[Config]:
        (like, src), dst = task.regions[0], task.regions[-1].box
        grid = Grid(task, like, src, dst, 2)
        found = _in_patches(self.name, task, tile, grid, task.bind("src boxes"), dst)
        return [c._replace(settings=c.settings | {"RESUMES": n > 0}) for n, c in enumerate(found)]


class RoiScatter(ScatterKernel):
    name, index_source = "roi_scatter", "boxes"

    def scatters(
        self, task: Task[Scattering], tile: Tile, grid: Grid, bound: dict[str, int]
    ) -> list[Config]:
        return _in_patches(self.name, task, tile, grid, bound, task.regions[0].box)


ROI_ALIGN, ROI_SCATTER = RoiAlign(), RoiScatter()
