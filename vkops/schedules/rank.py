"""The best values along an axis: each candidate counts those that beat it."""

from __future__ import annotations

import math

from vkops.compiler.descs import ceil_div
from vkops.compiler.encoding import type_id
from vkops.compiler.selection import Ranking
from vkops.compiler.target import Tile
from vkops.schedules.launch import Config
from vkops.schedules.schedule import Schedule
from vkops.schedules.task import Task


class Rank(Schedule[Ranking]):
    name = "rank"

    def configs(self, task: Task[Ranking], tile: Tile) -> list[Config]:
        stage, source, axis = task.stage, task.regions[0].desc, task.stage.axis
        length, k = source.shape[axis], task.regions[-1].desc.shape[axis]
        groups = k if len(stage.sources) > 1 else ceil_div(length, stage.group)
        settings = {
            "WORKGROUP": tile.workgroup,
            "TYPE": type_id(source.dtype),
            "GROUP": stage.group,
            "HAS_PICKS": len(stage.sources) > 1,
            "EXACT_DIVISION": True,
            "size": length,
            "inner": math.prod(source.shape[axis + 1 :]),
            "groups": groups,
            "k": k,
        }
        candidates, bound = (
            groups * stage.group,
            {"picks": 0} | task.bind("src picks", "dst dst_index"),
        )
        invocations = math.prod(source.shape) // length * candidates
        return [Config("rank", 1, bound, settings, invocations, candidates)]


RANK = Rank()
