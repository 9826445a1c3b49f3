"""A wide filter along one axis, whose weights serve many lines at once."""

from __future__ import annotations

import math
from typing import NamedTuple

from vkops.compiler import tables
from vkops.compiler.descs import ceil_div
from vkops.compiler.target import Tile
from vkops.compiler.windowed import Filtering
from vkops.schedules.grid import WindowGrid
from vkops.schedules.launch import Config
from vkops.schedules.schedule import Schedule
from vkops.schedules.task import Task

_WIDE_TAPS = 6
_POSITIONS, _WORKGROUP_LINES = 8, 64  # A workgroup has this many outputs of this many lines.
_SHIFTED = 16  # An invocation has this many neighbouring lines, where they are not whole quads.


class _Lines(NamedTuple):
    """A tensor, seen as outer x the filtered axis x inner."""

    at: int
    outer: int
    inner: int
    is_along: bool  # If so, the taps are neighbours in memory.

    @classmethod
    def of(cls, grid: WindowGrid) -> _Lines | None:
        moving = [n for n, axis in enumerate(grid.axes) if not axis.is_identity]
        if len(moving) != 1:
            return None
        (at,), sizes = moving, list(map(len, grid.inputs))
        inner = math.prod(sizes[at + 1 :]) * grid.inner * grid.lanes
        return cls(at, grid.outer * math.prod(sizes[:at]), inner, inner == grid.axes[at].step == 1)

    @property
    def shifts(self) -> bool:
        return self.inner % 4 != 0 and not self.is_along

    @property
    def columns(self) -> int:
        return 4 * ceil_div(self.inner, _SHIFTED) if self.shifts else ceil_div(self.inner, 4)


class FilterAxis(Schedule[Filtering]):
    name, sizes = "filter_axis", {}

    def applies(self, task: Task[Filtering]) -> bool:
        grid = WindowGrid(task)
        if not (task.is_large and (lines := _Lines.of(grid))) or task.has_textures:
            return False
        if lines.shifts and not (task.target.limits.texel_reads and lines.inner >= _SHIFTED):
            return False
        is_wide = grid.axes[lines.at].width >= _WIDE_TAPS
        return is_wide and lines.outer * lines.columns >= _WORKGROUP_LINES // 2

    def tile(self, task: Task[Filtering]) -> Tile:
        return Tile(_POSITIONS * _WORKGROUP_LINES // 4)

    def configs(self, task: Task[Filtering], tile: Tile) -> list[Config]:
        grid, is_gpu = WindowGrid(task), task.target.is_gpu
        lines, table = _Lines.of(grid), grid.table(tables.weights)
        assert lines
        size_in, (size_out, words) = len(grid.inputs[lines.at]), table.rows[lines.at].shape
        settings = {
            "WORKGROUP": tile.workgroup,
            "ALONG": lines.is_along,
            "SHIFTS": lines.shifts,
            "POSITIONS_FIRST": lines.inner <= 4,
            "SHARES": is_gpu,
            "SHARED_QUADS": 1 if not is_gpu else 16 if words <= 64 else 65,
            "EXACT_DIVISION": not is_gpu,
            "size_in": size_in,
            "size_out": size_out,
            "lines": lines.outer * lines.columns,
            "columns": lines.columns,
            "inner": lines.inner,
            "row_quads": words // 4,
            "step": grid.axes[lines.at].step,
            "last": (lines.outer * size_in * lines.inner - 1) // 4,
            "divisor": task.stage.divisor,
        }
        groups = ceil_div(size_out, _POSITIONS) * ceil_div(settings["lines"], _WORKGROUP_LINES)
        size = groups * tile.workgroup, words * (4 if lines.is_along else 16)
        return [Config("filter_axis", 4, task.bind("src"), settings, *size, table.data)]


FILTER_AXIS = FilterAxis()
