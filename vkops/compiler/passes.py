"""Breaks large windows into passes of small ones.

The choice never depends on layout, so a result's bits do not either. Pooling finishes W before H
and H before D, which keeps the row-major order of ties and NaNs.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vkops.compiler.axes import Axis
from vkops.compiler.descs import ceil_div
from vkops.compiler.windows import Fixed, identity
from vkops.dtypes import Array

Axes = tuple[Axis, ...]

# A pass has at most this many taps. Short sums stay accurate, and leave a GPU enough invocations.
_TAPS = 256
# A window spans at most this many inputs from its first tap to its last, so that one always fits.
_FOOTPRINT = 1 << 16


@dataclass(frozen=True)
class _Cut(Axis):
    """An axis that is one half of a cut of `base`'s windows into segments."""

    base: Axis
    taps: int  # Each segment of a window has this many taps.

    @cached_property
    def segments(self) -> int:
        return ceil_div(self.base.width, self.taps)


@dataclass(frozen=True)
class Segments(_Cut):
    """An axis with an output for each segment of each window."""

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
    """An axis that puts each window's segments together."""

    @cached_property
    def width(self) -> int:
        return self.segments

    def windows(self, outputs: Array) -> tuple[Array, Array]:
        return outputs * self.segments, -(-self.base.windows(outputs)[1] // self.taps)

    def divisors(self, outputs: Array) -> Array:
        return self.base.divisors(outputs)


def taps_of(axes: Axes) -> int:
    """Return the most taps that one output of these axes has."""
    return math.prod(max(axis.width, 1) for axis in axes)


def _cut(axis: Axis, taps: int) -> tuple[Axis, Axis]:
    count = ceil_div(axis.width, taps)
    taps, between = ceil_div(axis.width, count), axis.size_out * count
    return Segments(axis.size_in, between, axis, taps), Merge(between, axis.size_out, axis, taps)


def peel(
    axes: Axes,
    *,
    separable: bool = False,
    every_axis: bool = False,
    order: Sequence[int] = (),
) -> tuple[Axes, Axes]:
    """Return the axes of as much as one pass can do, and the axes of what is left after it.

    By default the last axis goes first. With `every_axis`, no axis waits for a later pass: each is
    at least cut into segments.
    """
    done: list[Axis] = [identity(axis.size_in) for axis in axes]
    later = list(axes)
    taps, footprint = _TAPS, _FOOTPRINT
    for position in order or reversed(range(len(axes))):
        axis = axes[position]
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


def _cost(axes: Axes, order: Sequence[int]) -> float:
    """Return the cost of going an axis at a time, in this order.

    It counts the reads, and two more for each intermediate element that is written.
    """
    elements, cost = math.prod(axis.size_in for axis in axes), 0.0
    for position in order:
        axis = axes[position]
        elements = elements // axis.size_in * axis.size_out
        # Taps along a row cost more, since they are not aligned.
        taps = axis.width * (1.5 if position == len(axes) - 1 else 1)
        cost += 0 if axis.is_identity else elements * (taps + 2)
    return cost


def suits_rows_first(axes: Axes) -> bool:
    """Return whether a pass along W and then one along H will do.

    The windows must be narrow enough, and that order must not cost far more than the other.
    """
    plane, order = axes[-2:], range(len(axes[-2:]))
    is_narrow = all(axis.width <= _TAPS // 2 for axis in axes)
    return is_narrow and _cost(plane, order[::-1]) <= 4 * _cost(plane, order)


def planes_and_depth(axes: Axes) -> list[Axes]:
    """Return a pass along H and W and one along D, in the order that leaves less between them."""
    if len(axes) < 3 or axes[0].is_identity:
        return [axes]
    deep, *plane = axes
    before = [identity(axis.size_in) for axis in axes]
    after = [identity(axis.size_out) for axis in axes]
    orders: list[list[Axes]] = [
        [(before[0], *plane), (deep, *after[1:])],
        [(deep, *before[1:]), (after[0], *plane)],
    ]
    return min(orders, key=lambda order: math.prod(axis.size_out for axis in order[0]))


def passes(axes: Axes, joint_taps: int, *, in_any_order: bool = False) -> list[Axes]:
    """Return the passes that compute these axes.

    A window of more than `joint_taps` goes an axis at a time if that saves reads.
    """
    orders = list(itertools.permutations(reversed(range(len(axes)))))
    order = min(orders if in_any_order else orders[:1], key=lambda order: _cost(axes, order))
    joint = math.prod(axis.size_out for axis in axes) * taps_of(axes)
    separable = taps_of(axes) > joint_taps and 1.5 * _cost(axes, order) < joint
    found: list[Axes] = []
    while not found or not all(axis.is_identity for axis in axes):
        now, axes = peel(axes, separable=separable, order=order if separable else ())
        found.append(now)
    return found


def in_turn(axes: Axes, steps: Callable[[Axis], Sequence[Axis]]) -> list[Axes]:
    """Return a pass for each of the `steps` of each axis, starting from the last axis."""
    sizes, found = [axis.size_in for axis in axes], []
    for position in reversed(range(len(axes))):
        for step in () if axes[position].is_identity else steps(axes[position]):
            found.append(
                tuple(step if n == position else identity(size) for n, size in enumerate(sizes))
            )
            sizes[position] = step.size_out
    return found


def cascade(axis: Fixed, first: int) -> list[Axis]:
    """Return a wide maximum as levels: maxima of `first` inputs, then of four of those, and so on.

    A level's windows may overlap. Each level but the last has an output for every window that meets
    the input.
    """
    found: list[Axis] = []
    covered, lead = 1, 0
    while 2 * covered < axis.kernel:
        taps = min(4 if found else first, ceil_div(axis.kernel, 2 * covered))
        ahead = min(covered * taps - 1, axis.padding)
        found.append(
            Fixed(axis.size_in + lead, axis.size_in + ahead, taps, 1, ahead - lead, covered)
        )
        covered, lead = covered * taps, ahead
    last = 2, axis.stride, axis.padding - lead, axis.kernel - covered
    return [*found, Fixed(axis.size_in + lead, axis.size_out, *last)]
