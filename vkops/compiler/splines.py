"""B-splines of orders 0, 1 and 3, at SciPy's float64 positions: as an axis, and under a matrix."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from vkops.compiler.axes import Sliding
from vkops.compiler.descs import Box
from vkops.compiler.stages import Stage
from vkops.dtypes import FLOAT32, FLOAT64, Array, arange

Extension = Literal["nearest", "mirror", "reflect"]
# The cells that the prefilter reads each way. The weights beyond add up to 6e-7, and to 3e-13.
REACH = {FLOAT32: 11, FLOAT64: 22}


@cache
def _prefilter(reach: int) -> Array:
    response = (math.sqrt(3) - 2) ** abs(arange(-reach, reach + 1))
    return response / response.sum()


def folded(indices: Array, size: int, extension: Extension) -> Array:
    """The cell that an axis's extension has at each index."""
    if extension == "nearest":
        return indices.clip(0, size - 1)
    period = 2 * size if extension == "reflect" else max(2 * size - 2, 1)
    indices = indices % period
    return np.minimum(indices, period - indices - (extension == "reflect"))


def basis(positions: Array, order: int) -> tuple[Array, Array]:
    """Each position's first tap, and along a new last axis its weights."""
    whole = np.floor(positions + 0.5 * (order == 0))
    t = positions - whole
    weights = [np.ones_like(t)] if order == 0 else [1 - t, t]
    if order == 3:
        near, far = [2 / 3 - x * x * (1 - x / 2) for x in (t, 1 - t)], [x**3 / 6 for x in weights]
        weights = [far[0], *near, far[1]]
    return whole.astype(np.int64) - order // 2, np.stack(weights, -1)


@dataclass(frozen=True)
class Spline(Sliding):
    """Output `o` is at `(o + before) * scale + after`. Taps past an edge join those inside."""

    before: float
    scale: float
    after: float
    order: int
    prefilter_reach: int  # Or 0 for none. At order 0, prefiltering is all that it does.
    extension: Extension

    @property
    def width(self) -> int:
        return min(self.order + 1 + 2 * self.prefilter_reach, self.size_in)

    @property
    def interpolates(self) -> bool:
        return not self.prefilter_reach

    def positions(self, outputs: Array) -> Array:
        return (outputs + self.before) * self.scale + self.after

    def windows(self, outputs: Array) -> tuple[Array, Array]:
        first = basis(self.positions(outputs), min(self.order, 1))[0] - self.order // 2
        first = np.clip(first - self.prefilter_reach, 0, self.size_in - self.width)
        return first, np.full_like(outputs, self.width)

    def weights(self, outputs: Array, taps: Array) -> Array:
        distinct, rows = np.unique(outputs, return_inverse=True)
        first, weights = basis(self.positions(distinct), self.order)
        if self.prefilter_reach:
            shifted = [
                np.pad(_prefilter(self.prefilter_reach), (n, self.order - n))
                for n in range(self.order + 1)
            ]
            first, weights = (
                first - self.prefilter_reach,
                sum(map(np.outer, weights.T, shifted), np.zeros(())),
            )
        cells = folded(first[:, None] + arange(weights.shape[1]), self.size_in, self.extension)
        cells += (arange(len(distinct)) * self.width - self.windows(distinct)[0])[:, None]
        table = np.bincount(cells.ravel(), weights.ravel(), len(distinct) * self.width)
        return table[rows.reshape(outputs.shape) * self.width + taps]


class Affine(NamedTuple):
    """An output's position is `offset + matrix @ (index + before)`, summed in that order."""

    matrix: tuple[tuple[float, ...], ...]
    offset: tuple[float, ...]
    before: tuple[float, ...]

    def terms(self, axis: int, indices: Array) -> Array:
        """For each of these indices along an output's axis, its share of each coordinate."""
        terms = (indices + self.before[axis])[:, None] * np.array(self.matrix)[:, axis]
        return terms + self.offset if axis == 0 else terms

    def bounds(self, box: Box) -> Array:
        """The least and the greatest of each coordinate."""
        ends = (self.terms(axis, np.array([r[0], r[-1]])) for axis, r in enumerate(box))
        return sum((np.sort(pair, 0) for pair in ends), np.zeros(())).T


class Sampler(NamedTuple):
    affine: Affine
    order: int
    extension: Extension
    margin: int = 0  # The cells that have been added before each axis of the source.
    fill: int | None = None  # The bits of an output that lies outside, if it does not extend.
    votes: bool = False  # Whether it takes the label with the most weight, and not the sum.


@dataclass(frozen=True, eq=False)
class AffineSampling(Stage):
    """Planar, of N x C planes."""

    sampler: Sampler
    kind = "affine"

    def reads(self, box: Box) -> tuple[Box, ...]:
        (affine, _, extension, margin, *_), spans = self.sampler, []
        bounds = np.floor(affine.bounds(box[2:])).astype(np.int64) + margin
        for (low, high), size in zip(bounds.tolist(), self.sources[0].desc.shape[2:], strict=True):
            cells = np.array([low - 2, high + 3])
            if extension != "nearest" and self.sampler.fill is None:
                cells = folded(arange(low - 2, min(high, low + 2 * size) + 4), size, extension)
            first, last = np.clip((cells.min(), cells.max()), 0, size - 1).tolist()
            spans.append(range(first, last + 1))
        return ((*box[:2], *spans),)

    def table_bytes(self, box: Box) -> int:
        return 32 * sum(map(len, box[2:]))

    def cut_axis(self, box: Box, large: set[int]) -> int | None:
        """A turned box reads the least if it is a cube."""
        longest = max(range(2, len(box)), key=lambda axis: len(box[axis]))
        return next((axis for axis in (0, 1, longest) if len(box[axis]) > 1), None)

    @property
    def has_halo(self) -> bool:
        return True
