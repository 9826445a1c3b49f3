"""Weighted sums over windows: filtered resampling, and every linear backward pass."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vkops.compiler import tables
from vkops.compiler.axes import Axis, transposed
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import Box, Region, ceil_div
from vkops.compiler.grids import Grid, per_axis
from vkops.compiler.passes import Axes, passes, taps_of
from vkops.compiler.stages import AxesStage, Launch, launch
from vkops.compiler.tuning import Tuning
from vkops.dtypes import FLOAT32, Array, DType
from vkops.operators.common import numerics
from vkops.operators.common.separable import Descs, Separable

JOINT_TAPS = 16
_WIDE_TAPS = 6
_POSITIONS, _WORKGROUP_LINES = 8, 64  # Of a workgroup of `filter_axis`.
_SHIFTED = 16  # The neighbours that an invocation has, where they are not whole quads.
_BOUND = {"src": 0, "dst": 1}


@dataclass(frozen=True, eq=False)
class Filtering(AxesStage):
    divisor: int = 1
    label, fuses = "filter", True

    def table_bytes(self, box: Box) -> int:
        return tables.size(self.axes, box, weighted=True)

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        grid, taps = Grid(self.axes, regions, tuning), taps_of(self.axes)
        table = tables.build(grid, tables.weights)
        if (
            grid.worth_specialising
            and not tuning.fusing
            and (found := self._wide(grid, table, regions, tuning))
        ):
            return [found]
        advances = np.diff(table.rows[1][:, 0])
        if grid.worth_specialising and _interpolates_rows(grid.axes) and (advances <= 1).all():
            table.rows[1][:-1, 1] = advances
            settings = table.settings | per_axis("TAPS", [axis.width for axis in grid.axes])
            return [
                grid.launch("filter_sweep", _BOUND, grid.tile("sweep"), taps, settings, table.data)
            ]
        settings = table.settings | {"divisor": self.divisor}
        return [grid.launch("filter", _BOUND, grid.tile("table"), taps, settings, table.data)]

    def _wide(
        self, grid: Grid, table: tables.Table, regions: Sequence[Region], tuning: Tuning
    ) -> Launch | None:
        """`filter_axis`, if this is a wide filter along one axis of enough lines."""
        moving = [n for n, axis in enumerate(grid.axes) if not axis.is_identity]
        if len(moving) != 1 or any(region.desc.layout == "texture" for region in regions):
            return None
        (at,), sizes = moving, list(map(len, grid.inputs))
        axis, inner = grid.axes[at], math.prod(sizes[at + 1 :]) * grid.inner * grid.lanes
        is_along, outer = inner == axis.step == 1, grid.outer * math.prod(sizes[:at])
        shifts = inner % 4 != 0 and not is_along
        if shifts and not (tuning.reads_quads and inner >= _SHIFTED):
            return None
        columns = 4 * ceil_div(inner, _SHIFTED) if shifts else ceil_div(inner, 4)
        lines, (size_out, words) = outer * columns, table.rows[at].shape
        if axis.width < _WIDE_TAPS or lines < _WORKGROUP_LINES // 2:
            return None
        settings = {
            "WORKGROUP": _POSITIONS * _WORKGROUP_LINES // 4,
            "ALONG": is_along,
            "SHIFTS": shifts,
            "POSITIONS_FIRST": inner <= 4,
            "SHARES": tuning.is_gpu,
            "SHARED_QUADS": 1 if not tuning.is_gpu else 16 if words <= 64 else 65,
            "EXACT_DIVISION": tuning.exact_division,
            "size_in": sizes[at],
            "size_out": size_out,
            "lines": lines,
            "columns": columns,
            "inner": inner,
            "row_quads": words // 4,
            "step": axis.step,
            "last": (outer * sizes[at] * inner - 1) // 4,
            "divisor": self.divisor,
        }
        groups = ceil_div(size_out, _POSITIONS) * ceil_div(lines, _WORKGROUP_LINES)
        size = groups * settings["WORKGROUP"], words * (4 if is_along else 16)
        return launch("filter_axis", 4, regions, _BOUND, settings, *size, table.data)


def _interpolates_rows(axes: Sequence[Axis]) -> bool:
    plain = all(axis.interpolates or axis.is_identity for axis in axes)
    return plain and not axes[1].is_identity and axes[1].step == 1


@dataclass(frozen=True)
class WeightedSum(Separable):
    divisor: int = 1  # Of every sum, beside the axes' own.
    is_exact = False

    def stages(self, builder: Builder, sources: Values, results: Descs) -> Values:
        def add_pass(sources: Values, descs: Descs, axes: Axes) -> Values:
            return builder.add(
                Filtering, sources, descs, axes, self.divisor if descs is results else 1
            )

        return self.in_passes(
            passes(self.axes, JOINT_TAPS, in_any_order=True), sources, results, [FLOAT32], add_pass
        )

    def compute(self, values: Array, /, *_: Array) -> tuple[Array, ...]:
        return (numerics.weighted_sums(values, self.axes) / self.divisor,)

    def transposed(self, dtype: DType) -> Separable:
        return WeightedSum(self.planes, transposed(self.axes), dtype, self.divisor)
