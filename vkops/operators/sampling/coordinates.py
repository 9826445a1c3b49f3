"""The NumPy version of `shaders/lib/coordinates.glsl`.

Positions are float32, and are computed in PyTorch's order of steps.
"""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from vkops.compiler.filters import keys_cubic
from vkops.dtypes import Array, arange

Mode = Literal["bilinear", "nearest", "bicubic"]
Padding = Literal["zeros", "border", "reflection"]
TAPS = {"nearest": 1, "bilinear": 2, "bicubic": 4}
# These are floats, since with such large integers NumPy 1 would widen float32 to float64.
_TAMED, _FARTHEST = 2.0**24, 2.0**30


def tamed(values: Array) -> Array:
    """Return values clamped to ±2**24, with NaN as the lowest."""
    return np.clip(np.where(np.isnan(values), -np.inf, values), -_TAMED, _TAMED)


def cubic(t: Array) -> tuple[Array, Array]:
    """Return Keys' cubic weights for a = -0.75, and their derivatives, along a new last axis."""
    x, signs = np.stack([t + 1, t, 1 - t, 1 - t + 1], -1), np.array([1, 1, -1, -1])
    near, far = (3.75 * x - 4.5) * x, (-2.25 * x + 7.5) * x - 6
    return keys_cubic(x, a=-0.75), np.where([False, True, True, False], near, far) * signs


def reflected_span(low: float, high: float, period: float) -> tuple[float, float]:
    """Return where an interval lies once it is folded back and forth into half the period."""
    ends = [abs(x - period * round(x / period)) for x in (low, high)]
    reaches = [(high - turn) // period > (low - turn) // period for turn in (0, period / 2)]
    return 0 if reaches[0] else min(ends), period / 2 if reaches[1] else max(ends)


class SampleTaps(NamedTuple):
    """Where taps read, whether each is inside, and their weights and slopes, along a last axis."""

    at: Array
    live: Array
    weight: Array
    slope: Array


class SamplingRule(NamedTuple):
    """The checked `mode`, `padding_mode` and `align_corners` of `grid_sample`."""

    mode: Mode
    padding: Padding
    aligned: bool

    @property
    def settings(self) -> dict[str, Any]:
        padding = get_args(Padding).index(self.padding)
        return {"TAPS": TAPS[self.mode], "PADDING": padding, "ALIGNED": self.aligned}

    def _geometry(self, size: int) -> tuple[float, float, int]:
        """Return an axis's scale, where it begins, and the period of its reflections."""
        extent = size - self.aligned
        return extent / 2, 0 if self.aligned else -0.5, max(2 * extent, 1)

    def _padded(self, position: Array, size: int) -> tuple[Array, Any]:
        """Return positions moved inside by the padding mode, and the slope of that move."""
        if self.padding == "zeros":
            return position, np.ones_like(position)
        slope: Any = 1
        if self.padding == "reflection":
            _, low, period = self._geometry(size)
            distance = abs(position - low)
            rest = distance - np.floor(distance / period) * period
            slope = np.where((position < low) != (rest > period - rest), -1, 1)
            position = np.minimum(abs(rest), abs(period - rest)) + low
        return position.clip(0, size - 1), slope * ((position > 0) & (position < size - 1))

    def taps(self, coordinates: Array, size: int) -> SampleTaps:
        """Return the taps of these coordinates along an axis of `size` inputs."""
        (scale, low, _), count = self._geometry(size), TAPS[self.mode]
        position = ((tamed(coordinates.astype(np.float32)) + 1) * scale + low).clip(
            -_FARTHEST, _FARTHEST
        )
        position, rate = self._padded(position, size) if count < 4 else (position, 1 + 0 * position)
        first = np.rint(position) if count == 1 else np.floor(position)
        at, t = first.astype(np.int64)[..., None] + arange(count), position - first
        if count == 4:
            at = self._padded((at - 1).astype(np.float32), size)[0].astype(np.int64)
            weight, slope = cubic(t)
        elif count == 2:
            weight, slope = np.stack([1 - t, t], -1), np.array([-1, 1])
        else:
            weight, slope = np.ones(at.shape), np.zeros(1)
        within = at.clip(0, size - 1)
        return SampleTaps(
            within, within == at, weight.astype(float), slope * scale * rate[..., None]
        )

    def span(self, lowest: float, highest: float, error: float, size: int) -> range:
        """Return the inputs that coordinates in this interval read, if each may be `error` off."""
        scale, low, period = self._geometry(size)
        start, stop = (lowest + 1) * scale, (highest + 1) * scale
        if self.padding == "reflection":
            start, stop = reflected_span(start, stop, period)
        margin = 3 + error * scale
        start, stop = np.clip([start + low - margin, stop + low + margin], 0, size - 1)
        return range(int(start), int(stop) + 1)
