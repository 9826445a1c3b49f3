"""Weighted sums over windows: filtered resampling, and every linear backward pass."""

from __future__ import annotations

from dataclasses import dataclass

from vkops.compiler.axes import transposed
from vkops.compiler.builder import Builder, Values
from vkops.compiler.passes import Axes, in_turn, passes, planes_and_depth, suits_rows_first
from vkops.compiler.stages import Value
from vkops.compiler.windowed import Filtering
from vkops.dtypes import FLOAT32, Array, DType, Shape
from vkops.operators.common import numerics
from vkops.operators.common.separable import Descs, Separable, between_passes, in_passes
from vkops.schedules.filter_separable import FILTER_SEPARABLE
from vkops.schedules.task import Task

JOINT_TAPS = 16


def _joins(builder: Builder, whole: Filtering, axes: Axes) -> bool:
    """Whether a pass of `whole` along H and W should be one dispatch."""
    source = _end(whole.sources[0], tuple(axis.size_in for axis in axes))
    result = _end(whole.results[0], tuple(axis.size_out for axis in axes))
    stage = Filtering((source,), (result,), axes)
    return FILTER_SEPARABLE.beats_passes(Task.of(stage, builder.target))


def _end(own: Value, sizes: Shape) -> Value:
    """Of a pass: the whole filter's own, if it has these sizes."""
    is_own = own.desc.shape[-len(sizes) :] == sizes
    return own if is_own else Value(between_passes(own.desc, sizes, FLOAT32))


def _passes(builder: Builder, whole: Filtering) -> list[Axes]:
    """A GPU does W and then H in one dispatch. Two give the same bits, so the layout may decide."""
    found = passes(whole.axes, JOINT_TAPS, in_any_order=True)
    if len(found) == 1 or not (builder.target.is_gpu and suits_rows_first(whole.axes)):
        return found
    found = []
    for axes in planes_and_depth(whole.axes):
        is_joint = sum(not axis.is_identity for axis in axes) > 1 and _joins(builder, whole, axes)
        found += [axes] if is_joint else in_turn(axes, lambda axis: [axis])
    return found


@dataclass(frozen=True)
class WeightedSum(Separable):
    divisor: int = 1  # Of every sum, beside the axes' own.
    is_exact = False

    def stages(self, builder: Builder, sources: Values, results: Descs) -> Values:
        def add_pass(sources: Values, descs: Descs, axes: Axes) -> Values:
            return builder.add(
                Filtering, sources, descs, axes, self.divisor if descs is results else 1
            )

        steps = _passes(builder, Filtering(sources, tuple(map(Value, results)), self.axes))
        return in_passes(steps, sources, results, [FLOAT32], add_pass)

    def compute(self, values: Array, /, *_: Array) -> tuple[Array, ...]:
        return (numerics.weighted_sums(values, self.axes) / self.divisor,)

    def transposed(self, dtype: DType) -> Separable:
        return WeightedSum(self.planes, transposed(self.axes), dtype, self.divisor)
