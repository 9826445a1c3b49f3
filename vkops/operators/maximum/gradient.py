"""Max pooling's backward pass: each input sums the gradients of the windows that chose it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkops.calls.spec import IndexBound
from vkops.compiler import passes
from vkops.compiler.axes import Anywhere
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import Box, Region, TensorDesc, as_dhw, corner_of
from vkops.compiler.passes import Axes, taps_of
from vkops.compiler.plain import PlainSum
from vkops.compiler.scattering import Scattering
from vkops.compiler.stages import Value
from vkops.compiler.windowed import Filtering, MaxGathering, dense_windows
from vkops.compiler.windows import Fixed, identity
from vkops.dtypes import FLOAT32, FLOAT64, Array, Shape, arange
from vkops.operators.common import indices, planes
from vkops.operators.common.filtering import JOINT_TAPS
from vkops.operators.common.scatter import scattered
from vkops.operators.common.separable import Descs, Separable, in_passes

_GATHERED_TAPS = 16


@dataclass(frozen=True)
class MaxGradient(Separable):
    is_exact = False

    @property
    def index_bounds(self) -> dict[int, IndexBound]:
        """The bound on the indices. There is none if the windows miss the input.

        Such a window has an index outside the input, and no gradient.
        """
        fix = "give the indices that max pooling returned for this input"
        return {} if self.misses_input else {1: indices.within_plane(self.plane_out, fix)}

    def check_limits(self) -> None:
        super().check_limits()
        indices.check_plane(self.plane_out)

    def lower(self, builder: Builder, *operands: Value) -> Values:
        """Add stages that gather the gradient, or that scatter it if windows overlap much.

        Gathering costs each input all the windows that hold it, so past a few it is better to
        scatter. Scattered sums have only float32's digits, so float64 always gathers.
        """
        is_anywhere = isinstance(self.axes[0], Anywhere)
        is_wide = dense_windows(self.axes) and taps_of(self.axes) > _GATHERED_TAPS
        if not (is_anywhere or is_wide) or 0 in self.shape or self.dtype == FLOAT64:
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
            if len(sources) == 1 and self.dtype == FLOAT64:
                return builder.add(PlainSum, sources, descs, axes, True, 1, None)
            if len(sources) == 1:  # Only the first pass needs the indices.
                return builder.add(Filtering, sources, descs, axes)
            return builder.add(MaxGathering, sources, descs, axes, self.shape[len(self.planes) :])

        first, rest = passes.peel(self.axes, every_axis=True)
        merges = [] if first == self.axes else passes.passes(rest, JOINT_TAPS)
        return in_passes(
            [first, *merges],
            sources,
            results,
            [FLOAT64 if self.dtype == FLOAT64 else FLOAT32],
            add_pass,
        )

    def compute(self, values: Array, /, *others: Array) -> tuple[Array, ...]:
        count = math.prod(self.planes)
        values, chosen = values.reshape(count, -1), others[0].reshape(count, -1)
        rows = np.broadcast_to(arange(count)[:, None], chosen.shape)
        result = np.zeros((count, self.plane_out))
        if not self.misses_input:
            np.add.at(result, (rows, chosen), values)
        return (result.reshape(self.shape),)


@dataclass(frozen=True, eq=False)
class _IndexScattering(Scattering):
    """A stage that adds each gradient where its index says, anywhere in the plane."""

    axes: Axes
    kind = "index_scatter"

    def steering_box(self, gradient: Box) -> Box:
        return gradient

    def _windows(self, held: Box) -> dict[str, Shape]:
        return {"start": (0,) * 3, "stride": (0,) * 3, "window": (indices.LARGEST_PLANE,) * 3}

    def parameters(self, regions: Sequence[Region]) -> dict[str, Any]:
        return self._windows(regions[0].box[-self.rank :]) | {
            "plane": as_dhw(self.results[0].desc.shape[-self.rank :], 1),
            "origin": corner_of(regions[-1].box[-self.rank :]),
        }


@dataclass(frozen=True, eq=False)
class _WindowScattering(_IndexScattering):
    """A scattering stage that ignores an index outside its own window, as gathering does."""

    reads_whole_planes = False

    def gradient_box(self, box: Box) -> Box:
        pairs = zip(self.axes, box[-self.rank :], strict=True)
        return *box[: -self.rank], *(axis.span(outputs) for axis, outputs in pairs)

    def _windows(self, held: Box) -> dict[str, Shape]:
        axes = as_dhw(tuple(dense_windows(self.axes)), identity(1))
        return {
            "start": tuple(map(Fixed.start, axes, corner_of(held))),
            "stride": tuple(axis.stride for axis in axes),
            "window": tuple(axis.kernel for axis in axes),
        }
