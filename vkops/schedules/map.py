"""Slices, pads, casts, pointwise steps and reductions with no pooling or resampling beside them."""

from __future__ import annotations

import math

from vkops.compiler.fused import Fused
from vkops.compiler.target import Tile
from vkops.schedules import tiles
from vkops.schedules.grid import Grid, in_clusters
from vkops.schedules.launch import Config, as_bits
from vkops.schedules.schedule import Schedule
from vkops.schedules.task import Task

_SUBGROUP = 32


def _grid(task: Task[Fused]) -> Grid:
    ((desc, box),) = task.regions
    return Grid(task, desc, box, box, len(box) - 2)


class Map(Schedule[Fused]):
    name, sizes = "map", tiles.ROWS_AND_COLUMNS

    def has_twin(self, task: Task[Fused]) -> bool:
        return True

    def family(self, task: Task[Fused]) -> str:
        return f"nearest/{task.lanes}"

    def configs(self, task: Task[Fused], tile: Tile) -> list[Config]:
        return [_grid(task).in_strips("map", {}, tile, 1, as_bits(4))]


class MapCluster(Schedule[Fused]):
    """A cluster shares each reduction, and joins what it found by subgroup operations."""

    name = "map_cluster"

    def has_twin(self, task: Task[Fused]) -> bool:
        return True

    def _outputs(self, task: Task[Fused]) -> int:
        return math.prod(task.regions[0].desc.shape) // task.lanes

    def suits(self, task: Task[Fused]) -> bool:
        """Where a pixel's channels are neighbours, or there are too few pixels to fill a GPU."""
        desc = task.regions[0].desc
        are_neighbours = desc.layout == "channels_last" or math.prod(desc.shape[2:]) == 1
        are_few = self._outputs(task) * 64 <= task.target.saturation
        return task.stage.segment >= _SUBGROUP and (are_neighbours or are_few)

    def configs(self, task: Task[Fused], tile: Tile) -> list[Config]:
        is_busy = self._outputs(task) * _SUBGROUP >= task.target.saturation
        steps = max(task.stage.segment // task.lanes // 2, 1)
        cluster = min(1 << steps.bit_length() - 1, _SUBGROUP if is_busy else tile.workgroup)
        return [in_clusters(_grid(task).in_strips("map_cluster", {}, tile, 1, as_bits(4)), cluster)]


MAP, MAP_CLUSTER = Map(), MapCluster()
