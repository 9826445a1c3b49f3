"""The best values along an axis: each candidate counts those that beat it."""

from __future__ import annotations

import math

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
        count = task.regions[len(stage.sources) - 1].desc.shape[axis] * stage.group
        settings = {
            "WORKGROUP": tile.workgroup,
            "TYPE": type_id(source.dtype),
            "GROUP": stage.group,
            "HAS_PICKS": len(stage.sources) > 1,
            "EXACT_DIVISION": True,
            "size": source.shape[axis],
            "inner": math.prod(source.shape[axis + 1 :]),
            "count": count,
            "run": stage.run,
            "fan": stage.fan,
            "merged_run": stage.merged_run,
            "merged_count": task.regions[-1].desc.shape[axis],
        }
        bound = {"picks": 0} | task.bind("src picks", "dst dst_index")
        invocations = math.prod(source.shape) // source.shape[axis] * count
        return [
            Config("rank", 1, bound, settings, invocations, 2 * stage.fan * stage.run.bit_length())
        ]


RANK = Rank()
