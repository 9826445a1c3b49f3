"""A table's rows, by index."""

from __future__ import annotations

import math

from vkops.compiler.descs import ceil_div
from vkops.compiler.selection import Lookup
from vkops.compiler.target import Tile
from vkops.schedules.copy import Sequential
from vkops.schedules.launch import Config
from vkops.schedules.task import Task


class LookupKernel(Sequential[Lookup]):
    name = "lookup"

    def configs(self, task: Task[Lookup], tile: Tile) -> list[Config]:
        (rows, *row), _, result = (region.desc.shape for region in task.regions)
        settings = {
            "WORKGROUP": tile.workgroup,
            "IS_SIGNED": task.regions[1].desc.dtype.kind == "i",
            "rows": rows,
            "width": math.prod(row),
            "elements": math.prod(result),
        }
        invocations = ceil_div(math.prod(result), 4)
        return [Config("lookup", 4, task.bind("src picks"), settings, invocations, 12)]


LOOKUP = LookupKernel()
