"""Pooling over large windows, each of which a cluster of invocations shares."""

from __future__ import annotations

from vkops.compiler import tables
from vkops.compiler.passes import taps_of
from vkops.compiler.target import Tile
from vkops.compiler.windowed import Pooling
from vkops.schedules import tiles
from vkops.schedules.blocks import Footprint
from vkops.schedules.grid import WindowGrid, in_clusters
from vkops.schedules.launch import Config, Settings
from vkops.schedules.pool import bound, reducer_settings
from vkops.schedules.schedule import Schedule
from vkops.schedules.staged import StagedWindows, with_origins
from vkops.schedules.task import Task

CLUSTER = 8  # The cluster's size decides the order of a sum, so it is not tuned.


def _settings(stage: Pooling, grid: WindowGrid) -> Settings:
    carries = {"CARRIES": len(stage.sources) > 1} if stage.reducer == "argmax" else {}
    return reducer_settings(stage, grid) | grid.table_settings | carries


class PoolCluster(Schedule[Pooling]):
    name = "pool_cluster"

    def has_twin(self, task: Task[Pooling]) -> bool:
        return task.stage.reducer != "argmax"

    def configs(self, task: Task[Pooling], tile: Tile) -> list[Config]:
        stage, grid = task.stage, WindowGrid(task)
        details = taps_of(stage.axes), _settings(stage, grid), grid.table(tables.divisors).data
        alone = grid.in_strips(f"{stage.reducer}_cluster", bound(task), tile, *details)
        return [in_clusters(alone, CLUSTER)]


class StagedPoolCluster(StagedWindows[Pooling]):
    name, sizes = "staged_pool_cluster", tiles.BLOCKS
    # Each invocation has a word through which its cluster exchanges values: see `lib/cluster.glsl`.
    other_words = max(tiles.BLOCKS["workgroup"])

    def has_twin(self, task: Task[Pooling]) -> bool:
        return task.stage.reducer != "argmax"

    def footprint(self, task: Task[Pooling]) -> Footprint:
        return super().footprint(task)._replace(cluster=CLUSTER)

    def applies(self, task: Task[Pooling]) -> bool:
        return task.itemsize <= 4 and super().applies(task)

    def suits(self, task: Task[Pooling]) -> bool:
        """Always prefer staging.

        A cluster's members read different pixels, so their reads do not lie side by side even if
        pixels are long.
        """
        return True

    def configs(self, task: Task[Pooling], tile: Tile) -> list[Config]:
        stage, grid = task.stage, WindowGrid(task)
        settings = _settings(stage, grid) | {"CLUSTER": CLUSTER}
        config, block = self.in_blocks(
            task, tile, f"{stage.reducer}_cluster", bound(task), settings
        )
        return [config._replace(table=with_origins(grid, grid.table(tables.divisors), block))]


POOL_CLUSTER, STAGED_POOL_CLUSTER = PoolCluster(), StagedPoolCluster()
