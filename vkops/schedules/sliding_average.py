"""Averages over wide windows that slide."""

from __future__ import annotations

import math

from vkops.compiler.sliding import SECTION, SlidingAverage
from vkops.compiler.target import Tile
from vkops.compiler.windows import Counted
from vkops.schedules.launch import Config
from vkops.schedules.schedule import Schedule
from vkops.schedules.task import Task


class SlidingAverageKernel(Schedule[SlidingAverage]):
    name = "sliding_average"

    def configs(self, task: Task[SlidingAverage], tile: Tile) -> list[Config]:
        stage, (result, box), bound = task.stage, task.regions[-1], task.bind("src tail middle")
        window, axis, sections = stage.window, stage.axis, stage.sections(box[stage.axis])
        counted_padding = window.padding * (window.counted is Counted.PADDED)
        settings = {
            "WORKGROUP": tile.workgroup,
            "COUNTS": window.counted is not Counted.NONE,
            "EXACT_DIVISION": not task.target.is_gpu,
            "inner": math.prod(result.shape[axis + 1 :]),
            "size": window.size_in,
            "kernel": window.kernel,
            "stride": window.stride,
            "padding": window.padding,
            "counted_from": -counted_padding,
            "counted_to": window.size_in + window.counted_after,
            "divisor": stage.divisor,
            "first_section": sections.start,
            "sections": len(sections),
        }
        for name, position in bound.items():
            held = task.regions[position].box[axis]
            settings |= {f"{name}_first": held.start, f"{name}_size": len(held)}
        invocations = math.prod(result.shape) // result.shape[axis] * len(sections)
        return [Config(self.name, 1, bound, settings, invocations, 4 * SECTION)]


SLIDING_AVERAGE = SlidingAverageKernel()
