"""Nearest resizing by whole factors: each input is read once, and written several times."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from vkops.compiler.axes import Axis, batches
from vkops.compiler.target import Tile
from vkops.compiler.windowed import Gather
from vkops.schedules.direct import Pattern
from vkops.schedules.gather import DirectGather, grid_of_words
from vkops.schedules.grid import WindowGrid, per_axis, window_grid
from vkops.schedules.launch import Config
from vkops.schedules.task import Task

_UNROLLED_WRITES = 64


@lru_cache(512)
def _whole_factor(axis: Axis, inputs: range, outputs: range) -> int:
    """Return how many times each input is repeated, or 0 if they are not all repeated alike.

    Positions in float32 can spoil even a whole scale.
    """
    factor, rest = divmod(len(outputs), len(inputs))
    is_even = not rest and all(
        np.array_equal(axis.windows(batch)[0] - inputs.start, (batch - outputs.start) // factor)
        for batch in batches(outputs)
    )
    return factor if is_even else 0


def _factors(grid: WindowGrid) -> list[int]:
    return list(map(_whole_factor, grid.axes, grid.inputs, grid.outputs))


class Repeat(DirectGather):
    name = "repeat"

    def applies(self, task: Task[Gather]) -> bool:
        is_plain = task.is_large and not task.row_limit
        return is_plain and 0 < math.prod(_factors(window_grid(task))) <= _UNROLLED_WRITES

    def pattern(self, task: Task[Gather], grid: WindowGrid, tile: Tile) -> Pattern:
        factors = _factors(grid)
        return Pattern(1 / math.prod(factors), tile.columns * factors[2])

    def configs(self, task: Task[Gather], tile: Tile) -> list[Config]:
        grid, moved = grid_of_words(task)
        factors = _factors(grid)
        copies = math.prod(factors)
        tile = tile._replace(columns=min(tile.columns, _UNROLLED_WRITES // copies))
        settings = per_axis("FACTOR", factors) | moved
        settings["DST_QUADS"] = grid.has_quads(tile.columns * factors[2], grid.outputs[2])
        bound = task.bind("src")
        return [grid.in_strips("repeat", bound, tile, copies, settings, over_inputs=True)]


REPEAT = Repeat()
