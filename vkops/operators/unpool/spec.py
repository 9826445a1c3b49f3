"""Unpooling and its backward pass, where the indices decide at run time what is read."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from vkops.calls.spec import IndexBound
from vkops.compiler.axes import Anywhere
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import Box
from vkops.compiler.stages import Extremes, IndexedStage, Value
from vkops.dtypes import (
    INT32,
    Array,
    DType,
    arange,
)
from vkops.operators.common import indices
from vkops.operators.common.separable import Descs, Separable

_FIX = "give the pooling's own indices, and its input's size as output_size"


@dataclass(frozen=True)
class Scatter(Separable):
    """A checked unpooling, in which each input goes where its index says."""

    is_exact = True

    @property
    def index_bounds(self) -> dict[int, IndexBound]:
        return {1: indices.within_plane(self.plane_out, _FIX)}

    def check_limits(self) -> None:
        super().check_limits()
        # Its inputs are numbered in 32 bits too, so both planes have to fit.
        indices.check_plane(max(self.plane_in, self.plane_out))

    def stages(self, builder: Builder, sources: Values, results: Descs) -> Values:
        desc = results[0].in_buffer()._replace(dtype=INT32)
        picks = builder.add(_Inversion, sources[1:], [desc], self.axes)
        return builder.add(_Take, sources[:1] + picks, results, self.axes, sources[1])

    def compute(self, values: Array, /, *others: Array) -> tuple[Array, ...]:
        planes = math.prod(self.planes)
        result = np.zeros((planes, self.plane_out), values.dtype)
        result[arange(planes)[:, None], others[0].reshape(planes, -1)] = values.reshape(planes, -1)
        return (result.reshape(self.shape),)

    def transposed(self, dtype: DType) -> Separable:
        axes = tuple(Anywhere(axis.size_out, axis.size_in) for axis in self.axes)
        return _Picked(self.planes, axes, dtype)


@dataclass(frozen=True)
class _Picked(Separable):
    """Unpooling's backward pass, in which each output comes from where its index says."""

    is_exact = True

    @property
    def index_bounds(self) -> dict[int, IndexBound]:
        return {1: indices.within_plane(self.plane_in, _FIX)}

    def check_limits(self) -> None:
        super().check_limits()
        indices.check_plane(self.plane_in)

    def stages(self, builder: Builder, sources: Values, results: Descs) -> Values:
        picks = builder.convert(sources[1], sources[1].desc.in_buffer())
        return builder.add(_Take, (sources[0], picks), results, self.axes)

    def compute(self, values: Array, /, *others: Array) -> tuple[Array, ...]:
        values, picks = (x.reshape(math.prod(self.planes), -1) for x in (values, others[0]))
        return (np.take_along_axis(values, picks, 1).reshape(self.shape),)


def _meets(indices: range, box: Box, plane: list[int]) -> bool:
    """Return whether any of these flat indices may lie within a box of the plane."""
    ends = [[positions[end] for positions in box[-len(plane) :]] for end in (0, -1)]
    first, last = (np.ravel_multi_index(end, plane) for end in ends)
    return bool(indices.start <= last and first < indices.stop)


@dataclass(frozen=True, eq=False)
class _Inversion(IndexedStage):
    """A stage that finds, for each output, the position of the last index that names it."""

    kind = "invert_indices"

    def may_meet(self, part: Box, box: Box, extremes: Extremes) -> bool:
        return _meets(extremes(self.sources[0], part), box, [axis.size_out for axis in self.axes])


@dataclass(frozen=True, eq=False)
class _Take(IndexedStage):
    """A stage that copies each output from the position that its second source picks."""

    # In unpooling, these are the caller's indices, from which the second source was computed.
    indices: Value | None = None
    kind = "take"

    def may_meet(self, part: Box, box: Box, extremes: Extremes) -> bool:
        if self.indices:
            return _meets(extremes(self.indices, part), box, [axis.size_out for axis in self.axes])
        return _meets(extremes(self.sources[1], box), part, [axis.size_in for axis in self.axes])
