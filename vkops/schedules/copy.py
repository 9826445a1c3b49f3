"""Copies and fills whole buffers, in quads of 16 bytes."""

from __future__ import annotations

from typing import Any

from vkops.compiler.descs import ceil_div
from vkops.compiler.stages import Stage
from vkops.compiler.target import Tile
from vkops.schedules import tiles
from vkops.schedules.launch import Config
from vkops.schedules.schedule import S, Schedule
from vkops.schedules.task import Task


class Sequential(Schedule[S]):
    """A schedule whose invocations take the elements in the order of memory."""

    def family(self, task: Task[S]) -> str:
        return "copy/4"


class CopyKernel(Sequential[Stage]):
    name, sizes = "copy", tiles.COLUMNS

    def configs(self, task: Task[Stage], tile: Tile) -> list[Config]:
        found: list[Config] = []
        offset, last = 0, len(task.regions) - 1
        for position, (desc, _) in enumerate(task.regions[:-1]):
            quads = ceil_div(desc.nbytes, 16)
            settings = {"WORKGROUP": tile.workgroup, "COLUMNS": tile.columns}
            settings |= {"SRC_BYTES": 4, "DST_BYTES": 4, "quads": quads, "offset": offset}
            size = ceil_div(quads, tile.workgroup * tile.columns) * tile.workgroup, 4 * tile.columns
            bound = {"src": position, "dst": last}
            found.append(Config("copy", 4, bound, settings, *size, joins=position > 0))
            offset += quads
        return found


def fill(task: Task[Any], tile: Tile, byte: int) -> Config:
    """Return the launch that sets every byte of the last result to `byte`."""
    quads, rest = divmod(task.regions[-1].desc.nbytes, 16)
    settings = {"WORKGROUP": tile.workgroup, "DST_BYTES": 1, "quads": quads, "byte": byte}
    return Config("fill", 4, {"dst": len(task.regions) - 1}, settings, quads + rest, 4)


class Fill(Sequential[Stage]):
    name = "fill"

    def configs(self, task: Task[Stage], tile: Tile) -> list[Config]:
        return [fill(task, tile, 0)]


COPY, FILL = CopyKernel(), Fill()
