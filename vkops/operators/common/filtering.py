"""Weighted sums over windows: filtered resampling, and every linear backward pass."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vkops.calls.spec import Spec
from vkops.compiler.axes import transposed
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import TensorDesc
from vkops.compiler.expressions import Number
from vkops.compiler.passes import Axes, in_turn, passes, planes_and_depth, suits_rows_first
from vkops.compiler.plain import PlainSum
from vkops.compiler.stages import Value
from vkops.compiler.windowed import Filtering
from vkops.dtypes import FLOAT32, FLOAT64, Array, DType, Shape
from vkops.operators.common import masking, numerics
from vkops.operators.common.separable import Descs, Separable, between_passes, in_passes
from vkops.schedules.filter_separable import FILTER_SEPARABLE
from vkops.schedules.task import Task

JOINT_TAPS = 16


def _joins(builder: Builder, whole: Filtering, axes: Axes) -> bool:
    """Return whether a pass of `whole` along H and W should be one dispatch."""
    source = _end(whole.sources[0], tuple(axis.size_in for axis in axes))
    result = _end(whole.results[0], tuple(axis.size_out for axis in axes))
    stage = Filtering((source,), (result,), axes)
    return FILTER_SEPARABLE.beats_passes(Task.of(stage, builder.target))


def _end(own: Value, sizes: Shape) -> Value:
    """Return a pass's source or result: the whole filter's `own` if it has these sizes.

    Otherwise it is a float32 buffer between two passes.
    """
    is_own = own.desc.shape[-len(sizes) :] == sizes
    return own if is_own else Value(between_passes(own.desc, sizes, FLOAT32))


def _passes(builder: Builder, whole: Filtering) -> list[Axes]:
    """Return the axes of each pass of a filter.

    A GPU can do W and then H in one dispatch. Two dispatches give the same bits, so the choice may
    depend on the layout.
    """
    found = passes(whole.axes, JOINT_TAPS, in_any_order=True)
    if len(found) == 1 or not (builder.target.is_gpu and suits_rows_first(whole.axes)):
        return found
    found = []
    for axes in planes_and_depth(whole.axes):
        is_joint = sum(not axis.is_identity for axis in axes) > 1 and _joins(builder, whole, axes)
        found += [axes] if is_joint else in_turn(axes, lambda axis: [axis])
    return found


def add_plain_sums(
    builder: Builder,
    steps: Sequence[Axes],
    source: Value,
    result: TensorDesc,
    *,
    is_weighted: bool,
    divisor: int = 1,
    nodata: Number | None = None,
) -> Values:
    """Add the passes of a sum in float64, or of one that leaves out `nodata`."""

    def add_pass(sources: Values, descs: Descs, axes: Axes) -> Values:
        details = axes, is_weighted, divisor if descs is results else 1, nodata
        return builder.add(PlainSum, sources, descs, *details)

    results, precision = [result], FLOAT64 if result.dtype == FLOAT64 else FLOAT32
    return in_passes(steps, (source,), results, [precision] * (2 if nodata else 1), add_pass)


@dataclass(frozen=True)
class WeightedSum(Separable):
    """A checked call in which each output is a weighted sum of a window of inputs."""

    divisor: int = 1  # Every sum is divided by this, as well as by the axes' own divisors.
    nodata: Number | None = None
    is_exact = False

    @property
    def is_plain(self) -> bool:
        """Whether it needs the `PlainSum` kernel, which alone takes float64 and `nodata`."""
        return self.dtype == FLOAT64 or self.nodata is not None

    def masked(self, nodata: Any) -> Spec:
        """Return the same call with cells that equal `nodata` left out."""
        return replace(self, nodata=masking.checked(nodata, self.dtype))

    def stages(self, builder: Builder, sources: Values, results: Descs) -> Values:
        def add_pass(sources: Values, descs: Descs, axes: Axes) -> Values:
            return builder.add(
                Filtering, sources, descs, axes, self.divisor if descs is results else 1
            )

        if self.is_plain:
            steps = passes(self.axes, JOINT_TAPS, in_any_order=True)
            details: Any = {"is_weighted": True, "divisor": self.divisor, "nodata": self.nodata}
            return add_plain_sums(builder, steps, sources[0], results[0], **details)
        steps = _passes(builder, Filtering(sources, tuple(map(Value, results)), self.axes))
        return in_passes(steps, sources, results, [FLOAT32], add_pass)

    def compute(self, values: Array, /, *_: Array) -> tuple[Array, ...]:
        if self.nodata is None:
            return (numerics.weighted_sums(values, self.axes) / self.divisor,)
        holds = masking.holds_data(values, self.nodata)
        weights = numerics.weighted_sums(holds, self.axes)
        means = numerics.weighted_sums(np.where(holds, values, 0), self.axes) / weights
        found = numerics.decode(masking.stepped_aside(means, self.nodata), self.dtype)
        return (np.where(weights == 0, masking.value_of(self.nodata), found),)

    def transposed(self, dtype: DType) -> Separable:
        return WeightedSum(self.planes, transposed(self.axes), dtype, self.divisor)
