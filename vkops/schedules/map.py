"""Slices, pads, casts, pointwise steps and reductions with no pooling or resampling beside them."""

from __future__ import annotations

import math

from vkops.compiler.descs import ceil_div
from vkops.compiler.expressions import Read
from vkops.compiler.fused import Fused
from vkops.compiler.target import Tile
from vkops.schedules import tiles
from vkops.schedules.grid import Grid, in_clusters
from vkops.schedules.launch import Config, as_bits
from vkops.schedules.schedule import Schedule
from vkops.schedules.task import Task

_SUBGROUP = 32
_LONG_ROW_BYTES = 1024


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
        grid = _grid(task)
        tile = tile._replace(columns=1) if len(grid.outputs[2]) == 1 else tile
        return [grid.in_strips("map", {}, tile, 1, as_bits(4))]


class MoveRows(Schedule[Fused]):
    """A schedule that moves long rows in whole quads of bytes, however they are aligned."""

    name, sizes = "move_rows", tiles.ROWS

    def has_twin(self, task: Task[Fused]) -> bool:
        return True

    def applies(self, task: Task[Fused]) -> bool:
        stage, read = task.stage, task.stage.after
        if not (isinstance(read, Read) and read.map and task.is_large and not task.has_textures):
            return False
        descs, last = (read.value.desc, stage.domain, stage.results[0].desc), len(stage.target) - 1
        are_planar = all(desc.layout == "planar" for desc in descs) and read.dtype.itemsize < 8
        ends = read.map[-1], stage.target[-1]
        keeps_rows = all(
            end.axis == last == len(stage.domain.shape) - 1 and end.step == 1 for end in ends
        )
        return are_planar and keeps_rows and last > 0 and (not ends[0].pad or ends[0].pad.step == 1)

    def suits(self, task: Task[Fused]) -> bool:
        """Return whether the rows are long, so that few of their quads are at an end."""
        return task.stage.domain.shape[-1] * task.stage.after.dtype.itemsize >= _LONG_ROW_BYTES

    def configs(self, task: Task[Fused], tile: Tile) -> list[Config]:
        grid, grain = _grid(task), 16 // task.stage.after.dtype.itemsize
        sizes = grid.domain(tile)["dst_size"]
        grid.outputs = (*grid.outputs[:2], range(ceil_div(sizes[2] - 1, grain) + 1))
        return [grid.in_strips("move_rows", {}, tile, grain, as_bits(4) | {"dst_size": sizes})]


class MapCluster(Schedule[Fused]):
    """A schedule in which a cluster shares each reduction, and joins what its members found."""

    name = "map_cluster"

    def has_twin(self, task: Task[Fused]) -> bool:
        return True

    def _outputs(self, task: Task[Fused]) -> int:
        return math.prod(task.regions[0].desc.shape) // task.lanes

    def suits(self, task: Task[Fused]) -> bool:
        """Return whether a pixel's channels are neighbours, or few pixels must fill a GPU."""
        desc = task.regions[0].desc
        are_neighbours = desc.layout == "channels_last" or math.prod(desc.shape[2:]) == 1
        are_few = self._outputs(task) * 64 <= task.target.saturation
        return task.stage.segment >= _SUBGROUP and (are_neighbours or are_few)

    def configs(self, task: Task[Fused], tile: Tile) -> list[Config]:
        is_busy = self._outputs(task) * _SUBGROUP >= task.target.saturation
        steps = max(task.stage.segment // task.lanes // 2, 1)
        cluster = min(1 << steps.bit_length() - 1, _SUBGROUP if is_busy else tile.workgroup)
        return [in_clusters(_grid(task).in_strips("map_cluster", {}, tile, 1, as_bits(4)), cluster)]


MAP, MAP_CLUSTER, MOVE_ROWS = Map(), MapCluster(), MoveRows()
