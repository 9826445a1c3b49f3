"""Copies any box from any layout to any other, with a pixel shuffle on the way if there is one."""

from __future__ import annotations

import math

from vkops.compiler import copying
from vkops.compiler.descs import ceil_div
from vkops.compiler.stages import Stage
from vkops.compiler.target import Tile
from vkops.schedules.copy import Sequential
from vkops.schedules.launch import Config, Settings
from vkops.schedules.task import Task

_NO_SHUFFLE: Settings = {"TO_PIXELS": False, "TO_CHANNELS": False, "factor": 1, "phase": (0, 0, 0)}


class ConvertKernel(Sequential[Stage]):
    name = "convert"

    def configs(self, task: Task[Stage], tile: Tile) -> list[Config]:
        source, target = (region.desc for region in task.regions)
        settings = _NO_SHUFFLE | task.parameters
        keeps_groups = isinstance(task.stage, copying.Convert) and not settings["first_channel"]
        settings["WORKGROUP"] = tile.workgroup
        settings["SRC_PACKED"] = source.is_packed and keeps_groups
        settings["DST_PACKED"] = target.is_packed
        groups = settings.pop("images") * ceil_div(settings["channels"], 4)
        cells = groups * math.prod(settings["size"])
        return [Config("convert", 4, task.bind("src"), settings, cells, 8)]


CONVERT = ConvertKernel()
