"""The axes of resampling. Each mode has a class that gives an axis's taps.

Positions are computed in ATen's type and order of operations, since a different rounding moves
an index. `scale` is always the distance between outputs, in inputs.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vkops.compiler.axes import Sliding
from vkops.compiler.filters import Filter, keys_cubic
from vkops.dtypes import Array, arange


def _floor(values: Array) -> Array:
    return np.floor(values).astype(np.int64)


@dataclass(frozen=True)
class Resampled(Sliding):
    scale: float
    real: Any = field(default=np.float32, kw_only=True)  # Positions and weights have this type.

    def rounded(self, values: Array) -> Array:
        return values.astype(self.real)

    @property
    def placement(self) -> tuple[float, float]:
        return self.scale, (self.scale - 1) / 2

    def corners(self, outputs: Array) -> Array:
        """Return the source positions for when output 0 lies on input 0."""
        return self.rounded(outputs) * self.real(self.scale)

    def centres(self, outputs: Array) -> Array:
        """Return the source positions for when cells' centres align, rounded once as by an FMA."""
        return self.rounded(
            (self.rounded(outputs) + self.real(0.5)).astype(np.float64) * self.scale - 0.5
        )


@dataclass(frozen=True)
class Nearest(Resampled):
    exact: bool = False
    # PyTorch has a kernel of its own for small 2-D outputs, and it picks other sources.
    small_image: bool = False
    width = 1

    def sources(self, outputs: Array) -> Array:
        """Return the input that each output copies."""
        if self.small_image and self.exact:
            return _floor(self.rounded((outputs + 0.5) * self.scale))
        if self.small_image and self.size_out in (self.size_in, 2 * self.size_in):
            return outputs // (self.size_out // self.size_in)
        if self.exact:
            return _floor(np.maximum(self.centres(outputs), 0) + self.real(0.5))
        return _floor(self.corners(outputs))

    def windows(self, outputs: Array) -> tuple[Array, Array]:
        return self.clamp(self.sources(outputs)), np.ones_like(outputs)


@dataclass(frozen=True)
class Interpolated(Resampled):
    """An axis with a fixed number of taps around each position. Taps past an edge repeat it."""

    align_corners: bool
    interpolates = True

    @property
    def placement(self) -> tuple[float, float]:
        return (self.scale, 0) if self.align_corners else super().placement

    def positions(self, outputs: Array) -> Array:
        return self.corners(outputs) if self.align_corners else self.centres(outputs)

    def locate(self, outputs: Array) -> tuple[Array, Array]:
        """Return the input at or before each position, and the fraction of the way to the next."""
        position = self.positions(outputs)
        before = np.minimum(_floor(position.astype(np.float32)), self.size_in - 1)
        return before, np.minimum(np.maximum(position - self.rounded(before), 0), 1)

    def windows(self, outputs: Array) -> tuple[Array, Array]:
        return self.locate(outputs)[0] + 1 - self.width // 2, np.full_like(outputs, self.width)

    def influence(self, outputs: Array, inputs: Array) -> Array:
        first = self.windows(outputs)[0][..., None]
        taps = arange(self.width)
        reads = self.clamp(first + taps * self.step) == inputs[..., None]
        return (self.weights(outputs[..., None], taps) * reads).sum(axis=-1)


@dataclass(frozen=True)
class LinearAxis(Interpolated):
    width = 2

    @property
    def step(self) -> int:
        # PyTorch ignores the scale of an axis that keeps its size, and reads one input twice.
        return int(self.size_in != self.size_out)

    def locate(self, outputs: Array) -> tuple[Array, Array]:
        if self.step == 0:
            return outputs, np.zeros_like(outputs, self.real)
        return super().locate(outputs)

    def positions(self, outputs: Array) -> Array:
        return np.maximum(super().positions(outputs), 0)

    def weights(self, outputs: Array, taps: Array) -> Array:
        _, fraction = self.locate(outputs)
        return np.where(taps == 0, 1 - fraction, fraction)


@dataclass(frozen=True)
class Cubic(Interpolated):
    width = 4

    def weights(self, outputs: Array, taps: Array) -> Array:
        _, fraction = self.locate(outputs)
        distance = np.where(
            taps < 2, fraction + self.rounded(1 - taps), 1 - fraction + self.rounded(taps - 2)
        )
        return keys_cubic(distance, a=-0.75)


@dataclass(frozen=True)
class Antialiased(Resampled):
    """A filter stretched over the inputs that an output covers, cut at the edges and normalised."""

    filter: Filter

    def _middles(self, outputs: Array) -> Array:
        return self.rounded((outputs + 0.5) * self.scale)

    def windows(self, outputs: Array) -> tuple[Array, Array]:
        middle, support = (
            self._middles(outputs),
            self.real(self.filter.radius * max(self.scale, 1)),
        )
        first = np.maximum(_floor((middle - support).astype(np.float64) + 0.5), 0)
        stop = np.minimum(_floor((middle + support).astype(np.float64) + 0.5), self.size_in)
        return first, np.clip(stop - first, 0, 2 * int(np.ceil(support)) + 1)

    def _heights(self, outputs: Array, taps: Array) -> Array:
        first, count = self.windows(outputs)
        offset = (self.rounded(first + taps) - self._middles(outputs)).astype(np.float64) + 0.5
        distance = np.abs(self.rounded(offset * float(self.real(1 / max(self.scale, 1)))))
        return np.where(taps < count, self.filter.profile(distance), 0)

    def weights(self, outputs: Array, taps: Array) -> Array:
        distinct = np.unique(outputs)
        totals = self._heights(distinct[:, None], arange(self.width)).sum(1, np.float64)
        totals = np.where(totals == 0, 1, totals)[np.searchsorted(distinct, outputs)]
        return self.rounded(self._heights(outputs, taps) / totals)
