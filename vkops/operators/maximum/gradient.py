"""Max pooling's backward pass: each input sums the gradients of the windows that chose it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vkops.compiler import passes, tables
from vkops.compiler.axes import Axis
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import Box, Region, as_dhw
from vkops.compiler.grids import Grid, index_fields
from vkops.compiler.passes import Axes, Segments, taps_of
from vkops.compiler.stages import AxesStage, Launch
from vkops.compiler.tuning import Tuning
from vkops.dtypes import FLOAT32, Array, Shape, arange
from vkops.operators.common import indices
from vkops.operators.common.filtering import JOINT_TAPS, Filtering
from vkops.operators.common.separable import Descs, Separable


@dataclass(frozen=True)
class MaxGradient(Separable):
    is_exact = False

    def check_limits(self) -> None:
        super().check_limits()
        indices.check_plane(self.plane_out)

    def stages(self, builder: Builder, sources: Values, results: Descs) -> Values:
        def add_pass(sources: Values, descs: Descs, axes: Axes) -> Values:
            if len(sources) == 1:  # The indices have done their work.
                return builder.add(Filtering, sources, descs, axes)
            return builder.add(_Gather, sources, descs, axes, self.shape[len(self.planes) :])

        first, rest = passes.peel(self.axes, every_axis=True)
        merges = [] if first == self.axes else passes.passes(rest, JOINT_TAPS)
        return self.in_passes([first, *merges], sources, results, [FLOAT32], add_pass)

    def compute(self, values: Array, /, *others: Array) -> tuple[Array, ...]:
        planes = math.prod(self.planes)
        values, chosen = values.reshape(planes, -1), others[0].reshape(planes, -1)
        rows = np.broadcast_to(arange(planes)[:, None], chosen.shape)
        result = np.zeros((planes, self.plane_out))
        if not self.misses_input:
            inside = (chosen >= 0) & (chosen < self.plane_out)
            np.add.at(result, (rows[inside], chosen[inside]), values[inside])
        return (result.reshape(self.shape),)


def _owners(axis: Axis, outputs: Array) -> Array:
    segments = axis.segments if isinstance(axis, Segments) else 1
    return (outputs // segments).astype(np.int32)[:, None]


@dataclass(frozen=True, eq=False)
class _Gather(AxesStage):
    plane: Shape  # The forward input's spatial sizes.

    def table_bytes(self, box: Box) -> int:
        return tables.size(self.axes, box)

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        grid = Grid(self.axes, regions, tuning)
        table = tables.build(grid, _owners)
        # The table's owners count from the plane's corner already.
        corner = [
            r.start * axis.is_identity for axis, r in zip(grid.axes, grid.outputs, strict=True)
        ]
        settings = table.settings | index_fields(as_dhw(self.plane, 1), corner)
        bound, taps = {"src": 0, "src_index": 1, "dst": 2}, taps_of(self.axes)
        return [grid.launch("max_backward", bound, grid.tile("table"), taps, settings, table.data)]
