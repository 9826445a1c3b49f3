"""What the kernels that make a batch from images share, and the warp."""

from __future__ import annotations

from typing import Any, TypeVar

from vkops.compiler.descs import ceil_div
from vkops.compiler.images import ImagePass, WarpPass
from vkops.compiler.target import Tile
from vkops.schedules.launch import Config, Settings
from vkops.schedules.schedule import Schedule
from vkops.schedules.task import Task

P = TypeVar("P", bound=ImagePass)


def storing(task: Task[ImagePass]) -> Settings:
    """Return the settings that `lib/normalise.glsl` takes."""
    _, channels, height, width = task.stage.shape
    return {
        "CHANNELS": channels,
        "SWAPS": task.stage.swaps,
        "INTERLEAVED": task.stage.interleaves,
        "PACKED": task.regions[-1].desc.is_packed,
        "EXACT_DIVISION": not task.target.is_gpu,
        "width": width,
        "height": height,
        "white": 255,
    }


class OverImages(Schedule[P]):
    """A schedule for a pass over a batch of images."""

    def family(self, task: Task[P]) -> str:
        return "table/4"

    def config(self, task: Task[P], tile: Tile, size: tuple[int, int, int], **own: Any) -> Config:
        """Return the launch. `size` is its lanes, its invocations, and the work of each."""
        (lanes, invocations, work), pixels = size, task.regions[0].desc
        settings = own | {"WORKGROUP": tile.workgroup, "last_word": (pixels.nbytes - 1) // 4}
        settings["YUV"] = task.stage.yuv
        return Config(self.name, lanes, task.bind("src table"), settings, invocations, work)


class Warp(OverImages[WarpPass]):
    name = "warp"

    def configs(self, task: Task[WarpPass], tile: Tile) -> list[Config]:
        (count, _, height, width), taps = task.stage.shape, task.stage.taps
        size = 4, count * height * ceil_div(width, 4), 8 * taps**2
        return [self.config(task, tile, size, TAPS=taps, EDGES=task.stage.edges, **storing(task))]


WARP = Warp()
