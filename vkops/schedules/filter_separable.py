"""A filter along W and then H in one dispatch, which rolls down its rows in shared memory."""

from __future__ import annotations

import math

from vkops.compiler.passes import taps_of
from vkops.compiler.target import Tile
from vkops.compiler.windowed import Filtering
from vkops.schedules.blocks import Footprint
from vkops.schedules.filter import STAGED_FILTER, StagedFilter
from vkops.schedules.grid import WindowGrid
from vkops.schedules.launch import Config
from vkops.schedules.task import Task

# A part of a job that is split may fall to `filter`, whose invocation reads a whole window.
_LARGEST_WINDOW = 1 << 13


class FilterSeparable(StagedFilter):
    name = kernel = "filter_separable"

    def grid(self, task: Task[Filtering]) -> WindowGrid:
        grid = WindowGrid(task)
        if not task.is_fused:  # Fused steps need each position's own D, H and W.
            grid.take_planes_as_rows()
        return grid

    def taps(self, task: Task[Filtering]) -> int:
        *_, down, across = self.grid(task).axes
        return down.width + across.width * math.ceil(down.size_in / down.size_out)

    def footprint(self, task: Task[Filtering]) -> Footprint:
        shape = super().footprint(task)
        outer, depth, *rest = shape.sides
        one_layer = depth._replace(lengths=(1,))
        return shape._replace(sides=(outer, one_layer, *rest), rolls=True)

    def applies(self, task: Task[Filtering]) -> bool:
        deep, down, _ = self.grid(task).axes
        return deep.is_identity and not down.is_identity and super().applies(task)

    def beats_passes(self, task: Task[Filtering]) -> bool:
        """Return whether this moves less than two dispatches would, with float32 between them."""
        is_narrow = taps_of(task.stage.axes) <= _LARGEST_WINDOW
        if not (is_narrow and task.target.staging_pays and self.applies(task)):
            return False
        source, result = (region.desc.shape for region in task.regions)
        between = 4 * math.prod(source[:-1]) * result[-1]
        return self.traffic(task) <= 1.5 * (task.nbytes + 2 * between)

    def suits(self, task: Task[Filtering]) -> bool:
        if self.grid(task).axes[2].is_identity:  # Its first pass is then a mere copy.
            return super().suits(task) and 1.2 * self.traffic(task) < STAGED_FILTER.traffic(task)
        return super().suits(task) or taps_of(task.stage.axes) > 16

    def configs(self, task: Task[Filtering], tile: Tile) -> list[Config]:
        (config,), block = super().configs(task, tile), self.block(task, tile)
        assert block
        own = {"chunk": block.chunk, "stack": block.stack}
        return [config._replace(settings=config.settings | own)]


FILTER_SEPARABLE = FilterSeparable()
