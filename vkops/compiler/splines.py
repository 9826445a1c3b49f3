"""SciPy's filters as axes: B-splines of orders 0, 1 and 3, and convolutions."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from vkops.compiler.axes import Axis, Sliding
from vkops.dtypes import FLOAT32, FLOAT64, Array, DType, arange

Extension = Literal["nearest", "mirror", "reflect"]
# The prefilter reads this many cells each way. The weights beyond that add up to 6e-7 for float32,
# and to 2e-14 for float64.
REACH = {FLOAT32: 11, FLOAT64: 24}
_POLE = math.sqrt(3) - 2  # Each of its weights is this many times the one nearer the centre.


@cache
def _prefilter(reach: int) -> Array:
    response = _POLE ** abs(arange(-reach, reach + 1))
    return response / response.sum()


def folded(indices: Array, size: int, extension: Extension) -> Array:
    """Return the cell that an axis's extension has at each index."""
    if extension == "nearest":
        return indices.clip(0, size - 1)
    period = 2 * size if extension == "reflect" else max(2 * size - 2, 1)
    indices = indices % period
    return np.minimum(indices, period - indices - (extension == "reflect"))


def basis(positions: Array, order: int) -> tuple[Array, Array]:
    """Return each position's first tap, and along a new last axis its weights."""
    whole = np.floor(positions + 0.5 * (order == 0))
    t = positions - whole
    weights = [np.ones_like(t)] if order == 0 else [1 - t, t]
    if order == 3:
        near, far = [2 / 3 - x * x * (1 - x / 2) for x in (t, 1 - t)], [x**3 / 6 for x in weights]
        weights = [far[0], *near, far[1]]
    return whole.astype(np.int64) - order // 2, np.stack(weights, -1)


@dataclass(frozen=True)
class Folded(Sliding):
    """A filter on an extended array. A tap past an edge joins the cell that it stands for."""

    extension: Extension

    @abstractmethod
    def taps(self, outputs: Array) -> tuple[Array, Array]:
        """Return each output's first tap, and a row of its weights, before any is folded."""

    def weights(self, outputs: Array, taps: Array) -> Array:
        distinct, rows = np.unique(outputs, return_inverse=True)
        (first, table), (starts, _), width = self.taps(distinct), self.windows(distinct), self.width
        count = table.shape[1]
        near_edge = np.flatnonzero((first != starts) | (count != width))
        cells = folded(first[near_edge, None] + arange(count), self.size_in, self.extension)
        cells += (arange(len(near_edge)) * width - starts[near_edge])[:, None]
        joined = np.bincount(cells.ravel(), table[near_edge].ravel(), len(near_edge) * width)
        table = np.array(table[:, :width])
        table[near_edge] = joined.reshape(-1, width)
        return table[rows.reshape(outputs.shape), np.minimum(taps, width - 1)]


@dataclass(frozen=True)
class Spline(Folded):
    """A B-spline's axis, on which output `o` is at `(o + before) * scale + after`."""

    before: float
    scale: float
    after: float
    order: int
    prefilter_reach: int  # It is 0 if the input already holds the spline's coefficients.

    @property
    def width(self) -> int:
        return min(self.order + 1 + 2 * self.prefilter_reach, self.size_in)

    @property
    def interpolates(self) -> bool:
        return not self.prefilter_reach

    def positions(self, outputs: Array) -> Array:
        return (outputs + self.before) * self.scale + self.after

    def windows(self, outputs: Array) -> tuple[Array, Array]:
        cell = np.floor(self.positions(outputs) + 0.5 * (self.order == 0)).astype(np.int64)
        first = np.clip(cell - self.order // 2 - self.prefilter_reach, 0, self.size_in - self.width)
        return first, np.full_like(outputs, self.width)

    def taps(self, outputs: Array) -> tuple[Array, Array]:
        first, weights = basis(self.positions(outputs), self.order)
        if not (reach := self.prefilter_reach):
            return first, weights
        shifted = [np.pad(_prefilter(reach), (n, self.order - n)) for n in range(self.order + 1)]
        return first - reach, sum(map(np.outer, weights.T, shifted), np.zeros(()))


@dataclass(frozen=True)
class Convolution(Folded):
    """A filter in which every output has the same weights.

    The input's centre and the output's are aligned.
    """

    kernel: tuple[float, ...]
    spacing: int = 1  # Taps that are farther apart than 1 must all lie inside the input.

    @property
    def step(self) -> int:
        return self.spacing

    @property
    def width(self) -> int:
        return min(len(self.kernel), self.size_in)

    @property
    def _radius(self) -> int:
        return len(self.kernel) // 2 * self.spacing

    def _centres(self, outputs: Array) -> Array:
        return outputs + (self.size_in - self.size_out) // 2

    def windows(self, outputs: Array) -> tuple[Array, Array]:
        centres = folded(self._centres(outputs), self.size_in, self.extension)
        first = np.clip(centres - self._radius, 0, self.size_in - self.width)
        return first, np.full_like(outputs, self.width)

    def period_start(self, outputs: range) -> int:
        edge = self._radius + abs(self.size_in - self.size_out)
        return (
            edge
            if edge <= outputs.start and outputs.stop <= self.size_out - edge
            else outputs.start
        )

    def span(self, outputs: range) -> range:
        """Return a range that holds all the inputs that these outputs read.

        Windows run backwards where the output reaches past the input's edges, so there each one is
        looked at.
        """
        return Axis.span(self, outputs) if self.size_out > self.size_in else super().span(outputs)

    def taps(self, outputs: Array) -> tuple[Array, Array]:
        shape = len(outputs), len(self.kernel)
        return self._centres(outputs) - self._radius, np.broadcast_to(self.kernel, shape)


@dataclass(frozen=True)
class Composed(Axis):
    """Two filters in one pass. An axis that is smoothed and then shrunk is only read once."""

    first: Axis
    second: Axis

    @property
    def width(self) -> int:
        return min(self.first.width + self.second.width - 1, self.size_in)

    def windows(self, outputs: Array) -> tuple[Array, Array]:
        starts, _ = self.first.windows(self.second.windows(outputs)[0])
        return np.minimum(starts, self.size_in - self.width), np.full_like(outputs, self.width)

    def weights(self, outputs: Array, taps: Array) -> Array:
        distinct, rows = np.unique(outputs, return_inverse=True)
        return self._table(distinct)[rows.reshape(outputs.shape), np.minimum(taps, self.width - 1)]

    def _table(self, outputs: Array) -> Array:
        """Return a row of weights for each output."""
        (starts, _), inner, outer = self.windows(outputs), self.first.width, self.second.width
        between = (self.second.windows(outputs)[0][:, None] + arange(outer))[..., None]
        shares = self.second.weights(outputs[:, None], arange(outer))[..., None]
        weights = shares * self.first.weights(between, arange(inner))
        row_starts = arange(len(outputs)) * self.width - starts
        cells = row_starts[:, None, None] + self.first.windows(between)[0] + arange(inner)
        table = np.bincount(cells.ravel(), weights.ravel(), len(outputs) * self.width)
        return table.reshape(-1, self.width)


def prefilters(size: int, margin: int, extension: Extension, precision: DType) -> list[Axis]:
    """Return the passes that give a cubic spline's coefficients, and `margin` more at each end.

    In float64, a dense filter of 9 taps and a sparse one of 9 do the work of one of 49.
    """
    wide = size + 2 * margin
    if precision != FLOAT64:
        return [Convolution(size, wide, extension, tuple(_prefilter(REACH[precision])))]
    run = _POLE ** arange(5)
    dense, sparse = np.convolve(run, run[::-1]), _POLE ** (5 * abs(arange(-4, 5)))
    return [
        Convolution(size, wide + 40, extension, tuple(dense / dense.sum())),
        Convolution(wide + 40, wide, extension, tuple(sparse / sparse.sum()), spacing=5),
    ]
