"""Max pooling's backward pass: each input sums the gradients of the windows that chose it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vkops.compiler import passes, tables
from vkops.compiler.axes import Anywhere, Axis
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import Box, Region, TensorDesc, as_dhw, ceil_div
from vkops.compiler.grids import Grid, index_fields
from vkops.compiler.passes import Axes, Segments, taps_of
from vkops.compiler.stages import AxesStage, Launch, Value
from vkops.compiler.tuning import Tuning
from vkops.compiler.windows import Fixed, identity
from vkops.dtypes import FLOAT32, Array, Shape, arange
from vkops.operators.common import indices, planes
from vkops.operators.common.filtering import JOINT_TAPS, Filtering
from vkops.operators.common.scatter import Scattering, scattered
from vkops.operators.common.separable import Descs, Separable

_GATHERED_TAPS = 16


@dataclass(frozen=True)
class MaxGradient(Separable):
    is_exact = False

    def check_limits(self) -> None:
        super().check_limits()
        indices.check_plane(self.plane_out)

    def lower(self, builder: Builder, *operands: Value) -> Values:
        """Gathering costs each input all the windows that hold it. Past a few, they scatter."""
        is_anywhere = isinstance(self.axes[0], Anywhere)
        is_wide = _dense_windows(self.axes) and taps_of(self.axes) > _GATHERED_TAPS
        if not (is_anywhere or is_wide) or 0 in self.shape:
            return super().lower(builder, *operands)
        gradient, chosen = (planes.planar(builder, value) for value in operands)
        desc, kind = (
            TensorDesc(*self.results[0], "planar", self.batched),
            _IndexScattering if is_anywhere else _WindowScattering,
        )
        result = scattered(builder, kind, (gradient, chosen), desc, len(self.axes), self.axes)
        return (builder.relayout(result, operands[0].desc.layout),)

    def stages(self, builder: Builder, sources: Values, results: Descs) -> Values:
        def add_pass(sources: Values, descs: Descs, axes: Axes) -> Values:
            if len(sources) == 1:  # The indices have done their work.
                return builder.add(Filtering, sources, descs, axes)
            return builder.add(_Gather, sources, descs, axes, self.shape[len(self.planes) :])

        first, rest = passes.peel(self.axes, every_axis=True)
        merges = [] if first == self.axes else passes.passes(rest, JOINT_TAPS)
        return self.in_passes([first, *merges], sources, results, [FLOAT32], add_pass)

    def compute(self, values: Array, /, *others: Array) -> tuple[Array, ...]:
        count = math.prod(self.planes)
        values, chosen = values.reshape(count, -1), others[0].reshape(count, -1)
        rows = np.broadcast_to(arange(count)[:, None], chosen.shape)
        result = np.zeros((count, self.plane_out))
        if not self.misses_input:
            inside = (chosen >= 0) & (chosen < self.plane_out)
            np.add.at(result, (rows[inside], chosen[inside]), values[inside])
        return (result.reshape(self.shape),)


def _dense_windows(axes: Axes) -> list[Fixed]:
    """The forward pass's axes, if they are all fixed and undilated."""
    forward = [getattr(axis, "forward", axis) for axis in axes]
    dense = [axis for axis in forward if isinstance(axis, Fixed) and axis.dilation == 1]
    return dense if len(dense) == len(axes) else []


@dataclass(frozen=True, eq=False)
class _IndexScattering(Scattering):
    axes: Axes
    label = "index_scatter"

    def steering_box(self, gradient: Box) -> Box:
        return gradient

    def _windows(self, held: Box) -> dict[str, Shape]:
        return {"start": (0,) * 3, "stride": (0,) * 3, "window": (indices.LARGEST_PLANE,) * 3}

    def scatters(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        settings = self._windows(regions[0].box[-self.rank :]) | {
            "ADDS": self.adds,
            "plane": as_dhw(self.results[0].desc.shape[-self.rank :], 1),
            "origin": planes.corner_of(regions[-1].box[-self.rank :]),
        }
        details = self.rank, tuning, self.bound("picks"), 4, settings
        return [planes.by_element("index_scatter", regions, regions[0], *details)]


@dataclass(frozen=True, eq=False)
class _WindowScattering(_IndexScattering):
    """An index outside its own window is ignored, as it is by gathering."""

    reads_whole_planes = False

    def gradient_box(self, box: Box) -> Box:
        pairs = zip(self.axes, box[-self.rank :], strict=True)
        return *box[: -self.rank], *(axis.span(outputs) for axis, outputs in pairs)

    def _windows(self, held: Box) -> dict[str, Shape]:
        axes = as_dhw(tuple(_dense_windows(self.axes)), identity(1))
        return {
            "start": tuple(map(Fixed.start, axes, planes.corner_of(held))),
            "stride": tuple(axis.stride for axis in axes),
            "window": tuple(axis.kernel for axis in axes),
        }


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
        windows = _dense_windows(self.axes)
        is_small = len(windows) == 2 and all(a.stride <= a.kernel <= 3 for a in windows)
        if is_small and grid.worth_specialising:
            return [self._tiled(grid, windows, tuning)]
        table = tables.build(grid, _owners)
        # The table's owners count from the plane's corner already.
        corner = [
            r.start * axis.is_identity for axis, r in zip(grid.axes, grid.outputs, strict=True)
        ]
        settings = table.settings | index_fields(as_dhw(self.plane, 1), corner)
        bound, taps = {"src": 0, "src_index": 1, "dst": 2}, taps_of(self.axes)
        return [grid.launch("max_backward", bound, grid.tile("table"), taps, settings, table.data)]

    def _tiled(self, grid: Grid, windows: list[Fixed], tuning: Tuning) -> Launch:
        (height, width), (_, rows, columns) = windows, grid.outputs
        (top, phase_h), (left, phase_w) = (
            divmod(held.start + axis.padding, axis.stride)
            for axis, held in ((height, rows), (width, columns))
        )
        run = math.lcm(width.stride, 4 // grid.lanes) * (1 if tuning.is_gpu else 2)
        settings = index_fields(as_dhw(self.plane, 1), (0, rows.start, columns.start)) | {
            "KERNEL_H": height.kernel,
            "KERNEL_W": width.kernel,
            "STRIDE_H": height.stride,
            "STRIDE_W": width.stride,
            "PHASE_W": phase_w,
            "phase_h": phase_h,
            "start": (0, top - grid.inputs[1].start, left - grid.inputs[2].start),
            "dst_size": (1, len(rows), len(columns)),
        }
        grid.outputs = range(1), range(ceil_div(len(rows) + phase_h, height.stride)), columns
        bound, tile = {"src": 0, "src_index": 1, "dst": 2}, grid.tile("table")._replace(columns=run)
        return grid.launch("max_backward_tile", bound, tile, 4 * height.stride, settings)
