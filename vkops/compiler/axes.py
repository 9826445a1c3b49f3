"""What an operator does along one axis: which inputs each output reads, and with what weight.

Pooling and resizing are products of such axes. An axis is a small value that answers for
any set of positions, so a signal of billions of samples is described a part at a time.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vkops.dtypes import Array, arange

_BATCH = 1 << 16
_SEARCH_STEPS = 512  # A search for one input's readers tries about this many outputs.


def batches(positions: range) -> Iterator[Array]:
    """Yield the positions as arrays of bounded size."""
    for start in range(positions.start, positions.stop, _BATCH):
        yield arange(start, min(start + _BATCH, positions.stop))


@dataclass(frozen=True)
class Axis(ABC):
    """The windows of one axis.

    Output `o` reads `count[o]` taps. Tap `k` is input `first[o] + k * step`, clamped to the input.
    """

    size_in: int
    size_out: int

    @abstractmethod
    def windows(self, outputs: Array) -> tuple[Array, Array]:
        """Return `first` and `count` for these outputs."""

    @property
    def step(self) -> int:
        return 1

    @cached_property
    def width(self) -> int:
        """The most taps that any window has."""
        counts = (self.windows(batch)[1] for batch in batches(range(self.size_out)))
        return max((int(count.max()) for count in counts), default=0)

    @property
    def is_identity(self) -> bool:
        return False

    @property
    def interpolates(self) -> bool:
        """Whether every window has all `width` taps, clamped at the edges."""
        return False

    @property
    def placement(self) -> tuple[float, float]:
        """The distance between outputs, and the centre of the first, both measured in inputs."""
        scale = self.size_in / max(self.size_out, 1)
        return scale, (scale - 1) / 2

    def weights(self, outputs: Array, taps: Array) -> Array:
        """Return the weight of each tap of each output. The arguments broadcast."""
        return np.ones(np.broadcast_shapes(outputs.shape, taps.shape), np.float32)

    def divisors(self, outputs: Array) -> Array:
        """Return this axis's factor in the number that each output's sum is divided by."""
        return np.ones_like(outputs)

    def period_start(self, outputs: range) -> int:
        """Return the first output that has these outputs' taps, apart from a shift of the input."""
        return outputs.start

    def reach(self, outputs: Array) -> tuple[Array, Array]:
        """Return the lowest and the highest input that each output reads."""
        first, count = self.windows(outputs)
        last = first + np.maximum(count - 1, 0) * self.step
        return self.clamp(first), self.clamp(last)

    def clamp(self, inputs: Array) -> Array:
        return np.minimum(np.maximum(inputs, 0), self.size_in - 1)

    def span(self, outputs: range) -> range:
        """Return a range of inputs that holds all that these outputs read."""
        ends = [
            (int(low.min()), int(high.max())) for low, high in map(self.reach, batches(outputs))
        ]
        return range(min(low for low, _ in ends), max(high for _, high in ends) + 1)


@dataclass(frozen=True)
class Sliding(Axis):
    """An axis whose windows only move forward, as those of every forward operator do."""

    def span(self, outputs: range) -> range:
        low, high = self.reach(np.array([outputs[0], outputs[-1]], np.int64))
        return range(int(low[0]), int(high[1]) + 1)

    @property
    def reader_step(self) -> int:
        return 1

    def readers(self, inputs: Array) -> tuple[Array, Array]:
        """Return the first output that reads each input, and how many do, `reader_step` apart."""
        distinct, places = np.unique(inputs, return_inverse=True)
        (start,), (stop,) = self._passed(distinct[:1], 1), self._passed(distinct[-1:] + 1, 0)
        if len(distinct) * _SEARCH_STEPS < stop - start:
            ended, begun = self._passed(distinct, 1), self._passed(distinct + 1, 0)
        else:
            low, high = self.reach(arange(start, stop))
            ended = start + np.searchsorted(high, distinct, "left")
            begun = start + np.searchsorted(low, distinct, "right")
        places = places.reshape(inputs.shape)
        return ended[places], (begun - ended)[places]

    def _passed(self, inputs: Array, end: int) -> Array:
        """Return how many outputs have this end of their reach below each input.

        `end` is 0 for the low end and 1 for the high one. It is a 64-way search.
        """
        counts, stride = np.zeros_like(inputs), 1 << 6 * ((self.size_out.bit_length() - 1) // 6)
        while stride:
            trials = counts[:, None] + stride * arange(1, 64)
            ends = self.reach(np.minimum(trials, self.size_out) - 1)[end]
            counts += stride * ((trials <= self.size_out) & (ends < inputs[:, None])).sum(1)
            stride >>= 6
        return counts

    def influence(self, outputs: Array, inputs: Array) -> Array:
        """Return the derivative of each output by an input that it reads."""
        first, _ = self.windows(outputs)
        return self.weights(outputs, inputs - first) / self.divisors(outputs)


@dataclass(frozen=True)
class Transposed(Axis):
    """The backward pass of an axis: each input gathers from the outputs that read it."""

    forward: Sliding

    @property
    def step(self) -> int:
        return self.forward.reader_step

    def windows(self, outputs: Array) -> tuple[Array, Array]:
        return self.forward.readers(outputs)

    def span(self, outputs: range) -> range:
        if self.forward.step > 1:
            return super().span(outputs)
        low, high = self.reach(np.array([outputs[0], outputs[-1]], np.int64))
        return range(int(low[0]), int(high[1]) + 1)

    def weights(self, outputs: Array, taps: Array) -> Array:
        first, _ = self.windows(outputs)
        return self.forward.influence(self.clamp(first + taps * self.step), outputs)


def transposed(axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
    """Return the axes of the backward pass."""

    def reverse(axis: Axis) -> Axis:
        assert isinstance(axis, Sliding)
        return axis if axis.is_identity else Transposed(axis.size_out, axis.size_in, axis)

    return tuple(map(reverse, axes))


@dataclass(frozen=True)
class Anywhere(Axis):
    """An axis of unpooling, where the indices decide at run time what is read."""

    def windows(self, outputs: Array) -> tuple[Array, Array]:
        return np.zeros_like(outputs), np.full_like(outputs, self.size_in)
