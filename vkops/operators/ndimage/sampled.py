"""The step that samples a spline at positions, on a device and in NumPy."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkops.calls.spec import Operand, Spec
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import Box
from vkops.compiler.spline_sampling import (
    FARTHEST,
    Affine,
    CoordinateSampling,
    MatrixSampling,
    Sampler,
)
from vkops.compiler.splines import basis, folded
from vkops.compiler.stages import Value
from vkops.dtypes import Array, Shape
from vkops.operators.common import numerics
from vkops.operators.tensor.mapped import planar

_TIE = 1e-6  # Votes this close are a tie, as in `shaders/spline.comp`.


@dataclass(frozen=True)
class Sampled(Spec):
    """A step that samples a spline under a matrix or at given coordinates.

    If `affine` is None, a second operand holds the packed matrix, or else the coordinates.
    """

    source: Operand
    result: Operand
    sampler: Sampler
    affine: Affine | None
    has_coordinates: bool = False
    is_exact = False

    @property
    def results(self) -> tuple[Operand, ...]:
        return (self.result,)

    def reads(self, box: Box) -> tuple[Box, ...]:
        assert self.affine
        return (self.sampler.reads(self.affine, box, self.source.shape),)

    def lower(self, builder: Builder, *operands: Value) -> Values:
        sources = tuple([builder.relayout(value, "planar") for value in operands])
        descs = [planar(*self.result)]
        if self.has_coordinates:
            return builder.add(CoordinateSampling, sources, descs, self.sampler)
        return builder.add(MatrixSampling, sources, descs, self.sampler, self.affine)

    def _positions(self, *given: Array) -> tuple[list[Any], Shape]:
        """Return each coordinate of every output, and the cells cropped off each axis's front."""
        rank = len(self.sampler.sampled)
        if self.has_coordinates:
            return list(given[0].astype(float).clip(-FARTHEST, FARTHEST)), (0,) * rank
        matrix, offset, before, skipped = self.affine or Affine.unpacked(given[0], rank)
        shifted = list(map(np.add, np.indices(self.result.shape[2:]), before))
        rows = zip(matrix, offset, strict=True)
        return [sum(map(np.multiply, shifted, row), start) for row, start in rows], skipped

    def _taps(self, positions: Array, size: int, moves: bool) -> list[tuple[Array, Any]]:
        """Return the cells and the weights of each tap along one axis."""
        _, order, extension, margin, *_ = self.sampler
        if not moves:
            return [(positions.astype(np.int64), np.ones(positions.shape))]
        first, weights = basis(positions, order)
        # Where a reflection runs backwards, a tie goes the other way.
        if order == 0 and extension != "nearest":
            is_mirror, whole = extension == "mirror", np.floor(positions)
            is_back = whole % max(2 * size - 2 * is_mirror, 1) >= size - is_mirror * (whole < 0)
            first = first - (is_back & (first - positions == 0.5))
        cells = (folded(first + margin + tap, size, extension) for tap in range(order + 1))
        return list(zip(cells, np.moveaxis(weights, -1, 0), strict=True))

    def _combined(self, values: list[Array], weights: list[Array]) -> Array:
        """Return each output from its taps: the label with most weight, or the weighted sum."""
        dtype = self.result.dtype
        if self.sampler.votes:
            totals = np.array([sum(map(np.multiply, weights, np.equal(values, x))) for x in values])
            return np.min(values, 0, initial=np.max(values), where=totals > totals.max(0) - _TIE)
        if not self.sampler.order:
            return values[0]
        total: Any = sum(map(np.multiply, weights, (numerics.decode(x, x.dtype) for x in values)))
        if dtype.kind in "iu":
            total = np.trunc(total + np.copysign(0.5, total))
        return numerics.encode(total, dtype)

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        (source, *given), (shape, dtype) = operands, self.result
        (exact, skipped), sizes = self._positions(*given), source.shape[2:]
        positions = [np.nan_to_num(x) - n for x, n in zip(exact, skipped, strict=True)]
        values, weights = [], []
        for corner in itertools.product(*map(self._taps, positions, sizes, self.sampler.sampled)):
            cells, shares = zip(*corner, strict=True)
            values.append(source[(..., *cells)])
            weights.append(np.prod(shares, 0))
        is_outside = np.isnan(exact).any(0)
        if self.sampler.fills:
            for along, size in zip(positions, sizes, strict=True):
                is_outside |= (along < 0) | (along > size - 1)
        fill = np.array(self.sampler.fill, f"u{dtype.itemsize}").view(dtype)
        return (np.where(is_outside, fill, self._combined(values, weights)).reshape(shape),)
