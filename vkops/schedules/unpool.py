"""Unpooling: each output finds the last index that names it, and takes that element."""

from __future__ import annotations

from vkops.compiler.descs import corner_of
from vkops.compiler.stages import IndexedStage
from vkops.compiler.target import Tile
from vkops.schedules import tiles
from vkops.schedules.copy import fill
from vkops.schedules.grid import WindowGrid, index_fields
from vkops.schedules.launch import Config
from vkops.schedules.schedule import Schedule
from vkops.schedules.task import Task

_NO_INDEX = 0xFF  # With this in each byte, an index is -1.


class InvertIndices(Schedule[IndexedStage]):
    name, sizes = "invert_indices", tiles.ROWS

    def configs(self, task: Task[IndexedStage], tile: Tile) -> list[Config]:
        grid = WindowGrid(task)
        settings = index_fields([axis.size_in for axis in grid.axes], corner_of(grid.inputs)) | {
            "plane": tuple(axis.size_out for axis in grid.axes),
            "origin": corner_of(grid.outputs),
        }
        invert = grid.in_strips(
            "invert_indices", task.bind("src_index"), tile, 2, settings, over_inputs=True
        )
        return [invert] if task.stage.resumes else [fill(task, tile, _NO_INDEX), invert]


class Take(Schedule[IndexedStage]):
    name, sizes = "take", tiles.ROWS

    def configs(self, task: Task[IndexedStage], tile: Tile) -> list[Config]:
        grid = WindowGrid(task)
        settings = {
            "plane": tuple(axis.size_in for axis in grid.axes),
            "origin": corner_of(grid.inputs),
            "RESUMES": task.stage.resumes,
        }
        return [grid.in_strips("take", task.bind("src picks"), tile, 4, settings)]


INVERT_INDICES, TAKE = InvertIndices(), Take()
