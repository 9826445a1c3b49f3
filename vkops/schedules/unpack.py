"""Unpacks up to four channels of narrow elements, to planar or channels-last, in whole words."""

from __future__ import annotations

import math

from vkops.compiler.copying import Convert
from vkops.compiler.descs import as_ncdhw
from vkops.compiler.images import Unpack
from vkops.compiler.target import Tile
from vkops.schedules.copy import Sequential
from vkops.schedules.launch import Config
from vkops.schedules.task import Task


class Unpacking(Sequential[Convert | Unpack]):
    name = "unpack"

    def applies(self, task: Task[Convert | Unpack]) -> bool:
        if isinstance(task.stage, Unpack):
            return True
        (held, source), (wanted, target) = task.regions
        is_one_group = held.layout == "packed" and held.shape[held.channel_axis] <= 4
        is_narrow = held.dtype == wanted.dtype and task.itemsize < 4
        is_whole = source == target == (task.stage.part or target)
        return is_one_group and is_narrow and is_whole and not wanted.is_packed

    def configs(self, task: Task[Convert | Unpack], tile: Tile) -> list[Config]:
        stage, (source, target) = task.stage, (region.desc for region in task.regions)
        is_last = target.layout == "channels_last"
        interleaves = stage.interleaves if isinstance(stage, Unpack) else is_last
        batch, channels, *size = as_ncdhw(source.shape, source.batched, 1)
        repeats = stage.repeats if isinstance(stage, Unpack) else 1
        elements = batch * channels * repeats * math.prod(size)
        settings = {
            "WORKGROUP": tile.workgroup,
            "CHANNELS": channels,
            "REPEATS": repeats,
            "INTERLEAVED": interleaves,
            "elements": elements,
            "plane": math.prod(size),
        }
        invocations = sum(divmod(elements, 4 * channels if interleaves else 4))
        return [Config("unpack", 4, task.bind("src"), settings, invocations, 16)]


UNPACK = Unpacking()
