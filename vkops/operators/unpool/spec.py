"""Unpooling and its backward pass, where the indices decide at run time what is read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vkops.compiler.axes import Anywhere
from vkops.compiler.builder import Builder, Values
from vkops.compiler.copying import fill
from vkops.compiler.descs import Box, Region
from vkops.compiler.grids import Grid, index_fields
from vkops.compiler.stages import Extremes, IndexedStage, Launch, Value
from vkops.compiler.tuning import Tuning
from vkops.dtypes import (
    INT32,
    Array,
    DType,
    arange,
)
from vkops.operators.common import indices
from vkops.operators.common.separable import Descs, Separable

_UNCLAIMED = 0xFF  # In each byte, which makes -1.


@dataclass(frozen=True)
class Scatter(Separable):
    """Each input goes where its index says."""

    is_exact = True

    @property
    def index_bounds(self) -> dict[int, int]:
        return {1: self.plane_out}

    def check_limits(self) -> None:
        super().check_limits()
        indices.check_plane(max(self.plane_in, self.plane_out))  # It numbers its inputs too.

    def stages(self, builder: Builder, sources: Values, results: Descs) -> Values:
        desc = results[0].in_buffer()._replace(dtype=INT32)
        claims = builder.add(_Claim, sources[1:], [desc], self.axes)
        return builder.add(_Take, sources[:1] + claims, results, self.axes, sources[1])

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
    """Each output comes from where its index says."""

    is_exact = True

    @property
    def index_bounds(self) -> dict[int, int]:
        return {1: self.plane_in}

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
    ends = [[positions[end] for positions in box[-len(plane) :]] for end in (0, -1)]
    first, last = (np.ravel_multi_index(end, plane) for end in ends)
    return bool(indices.start <= last and first < indices.stop)


def _corner(box: Box) -> tuple[int, ...]:
    return tuple(positions.start for positions in box)


@dataclass(frozen=True, eq=False)
class _Claim(IndexedStage):
    """For each output, the position of the last index that names it."""

    def may_meet(self, part: Box, box: Box, extremes: Extremes) -> bool:
        return _meets(extremes(self.sources[0], part), box, [axis.size_out for axis in self.axes])

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        grid = Grid(self.axes, regions, tuning)
        settings = {
            **index_fields([axis.size_in for axis in grid.axes], _corner(grid.inputs)),
            "plane": tuple(axis.size_out for axis in grid.axes),
            "origin": _corner(grid.outputs),
        }
        bound, tile = {"src_index": 0, "dst": 1}, grid.tile("table")
        claim = grid.launch("claim", bound, tile, 2, settings, over_inputs=True)
        return [claim] if self.resumes else [fill(regions, _UNCLAIMED, tuning), claim]


@dataclass(frozen=True, eq=False)
class _Take(IndexedStage):
    indices: Value | None = None  # Unpooling's, from which its picks were claimed.

    def may_meet(self, part: Box, box: Box, extremes: Extremes) -> bool:
        if self.indices:
            return _meets(extremes(self.indices, part), box, [axis.size_out for axis in self.axes])
        return _meets(extremes(self.sources[1], box), part, [axis.size_in for axis in self.axes])

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        grid = Grid(self.axes, regions, tuning)
        settings = {
            "plane": tuple(axis.size_in for axis in grid.axes),
            "origin": _corner(grid.inputs),
            "RESUMES": self.resumes,
        }
        bound = {"src": 0, "picks": 1, "dst": 2}
        return [grid.launch("take", bound, grid.tile("table"), 4, settings)]
