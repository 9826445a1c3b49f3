"""Breaks large windows into passes of small ones.

The choice depends on the axes alone, never on layout or device, so a result's bits do not either.
Passes finish W before H and H before D, which keeps the row-major order of ties and NaNs.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vkops.compiler.axes import Axis
from vkops.compiler.descs import ceil_div
from vkops.compiler.windows import identity
from vkops.dtypes import Array

Axes = tuple[Axis, ...]

_TAPS = 256  # Short sums stay accurate, and leave a GPU enough invocations.
_FOOTPRINT = 1 << 16  # Inputs from a window's first tap to its last, so that one always fits.


@dataclass(frozen=True)
class _Cut(Axis):
    base: Axis
    taps: int  # In each segment.

    @cached_property
    def segments(self) -> int:
        return ceil_div(self.base.width, self.taps)


@dataclass(frozen=True)
class Segments(_Cut):
    """An output for each segment of each window."""

    @property
    def step(self) -> int:
        return self.base.step

    @cached_property
    def width(self) -> int:
        return self.taps

    def windows(self, outputs: Array) -> tuple[Array, Array]:
        first, count = self.base.windows(outputs // self.segments)
        skipped = outputs % self.segments * self.taps
        left = np.clip(count - skipped, 0, self.taps)
        return first + np.minimum(skipped, np.maximum(count - 1, 0)) * self.step, left

    def weights(self, outputs: Array, taps: Array) -> Array:
        return self.base.weights(
            outputs // self.segments, outputs % self.segments * self.taps + taps
        )


@dataclass(frozen=True)
class Merge(_Cut):
    """Puts each window's segments together."""

    @cached_property
    def width(self) -> int:
        return self.segments

    def windows(self, outputs: Array) -> tuple[Array, Array]:
        return outputs * self.segments, -(-self.base.windows(outputs)[1] // self.taps)

    def divisors(self, outputs: Array) -> Array:
        return self.base.divisors(outputs)


def taps_of(axes: Axes) -> int:
    return math.prod(max(axis.width, 1) for axis in axes)


def _cut(axis: Axis, taps: int) -> tuple[Axis, Axis]:
    count = ceil_div(axis.width, taps)
    taps, between = ceil_div(axis.width, count), axis.size_out * count
    return Segments(axis.size_in, between, axis, taps), Merge(between, axis.size_out, axis, taps)


def peel(axes: Axes, *, separable: bool = False, every_axis: bool = False) -> tuple[Axes, Axes]:
    """As much as one pass can do, and what is left after it.

    With `every_axis`, no axis waits for a later pass: each is at least cut into segments.
    """
    done: list[Axis] = [identity(axis.size_in) for axis in axes]
    later = list(axes)
    taps, footprint = _TAPS, _FOOTPRINT
    for position, axis in reversed(list(enumerate(axes))):
        step = max(axis.step, 1)
        room = min(taps, (footprint - 1) // step + 1)
        if axis.width <= room:
            done[position], later[position] = axis, identity(axis.size_out)
        elif room > 1 or taps == _TAPS or every_axis:
            done[position], later[position] = _cut(axis, room)
        width = done[position].width
        taps, footprint = taps // width, footprint // ((width - 1) * step + 1)
        if not every_axis and (axis.width > room or (separable and width > 1)):
            break
    return tuple(done), tuple(later)


def _pays_to_separate(axes: Axes) -> bool:
    """Counts reads, and two more for each intermediate that is written."""
    elements, cost = math.prod(axis.size_in for axis in axes), 0
    for axis in reversed(axes):
        elements = elements // axis.size_in * axis.size_out
        cost += 0 if axis.is_identity else elements * (axis.width + 2)
    return 1.5 * cost < elements * taps_of(axes)


def passes(axes: Axes, joint_taps: int) -> list[Axes]:
    """A window of more than `joint_taps` goes an axis at a time if that saves reads."""
    separable = taps_of(axes) > joint_taps and _pays_to_separate(axes)
    found: list[Axes] = []
    while not found or not all(axis.is_identity for axis in axes):
        now, axes = peel(axes, separable=separable)
        found.append(now)
    return found
