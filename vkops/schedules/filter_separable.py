"""A filter along W and then H in one dispatch, with the first pass in shared memory."""

from __future__ import annotations

import math

from vkops.compiler.passes import taps_of
from vkops.compiler.target import Tile
from vkops.compiler.windowed import Filtering
from vkops.schedules.blocks import Footprint
from vkops.schedules.filter import StagedFilter
from vkops.schedules.grid import WindowGrid
from vkops.schedules.launch import Config
from vkops.schedules.staged import operand_bytes
from vkops.schedules.task import Task

# A part of a job that is split may fall to `filter`, whose invocation reads a whole window.
_LARGEST_WINDOW = 1 << 13


class FilterSeparable(StagedFilter):
    name = kernel = "filter_separable"

    def taps(self, task: Task[Filtering]) -> int:
        *_, down, across = WindowGrid(task).axes
        return down.width + across.width * math.ceil(down.size_in / down.size_out)

    def footprint(self, task: Task[Filtering]) -> Footprint:
        shape = super().footprint(task)
        outer, depth, *rest = shape.sides
        slabs = depth._replace(lengths=(1,), spans=(1,))
        return shape._replace(sides=(outer, slabs, *rest), in_chunks=True)

    def applies(self, task: Task[Filtering]) -> bool:
        moves = [not axis.is_identity for axis in WindowGrid(task).axes]
        return moves == [False, True, True] and super().applies(task)

    def beats_passes(self, task: Task[Filtering]) -> bool:
        """Whether it moves less than two dispatches would, with float32 between them."""
        if taps_of(task.stage.axes) > _LARGEST_WINDOW or not self.applies(task):
            return False
        source, result = (region.desc.shape for region in task.regions)
        between = 4 * math.prod(source[:-1]) * result[-1]
        return self.traffic(task) <= 1.5 * (operand_bytes(task) + 2 * between)

    def suits(self, task: Task[Filtering]) -> bool:
        return super().suits(task) or taps_of(task.stage.axes) > 16

    def configs(self, task: Task[Filtering], tile: Tile) -> list[Config]:
        (config,), block = super().configs(task, tile), self.block(task, tile)
        assert block
        return [config._replace(settings=config.settings | {"chunk": block.chunk})]


FILTER_SEPARABLE = FilterSeparable()
