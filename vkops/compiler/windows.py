"""Pooling's axes. Fixed and adaptive pooling differ in these window functions alone."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass

import numpy as np

from vkops.compiler.axes import Sliding
from vkops.dtypes import Array


class Counted(enum.IntEnum):
    """The cells of a window that count towards an average's divisor."""

    NONE = 0
    INPUT = 1
    PADDED = 2


@dataclass(frozen=True)
class Fixed(Sliding):
    """Windows of one size at a constant stride. Taps in the padding are left out."""

    kernel: int
    stride: int
    padding: int = 0  # This comes before the input. What comes after it follows from `size_out`.
    dilation: int = 1
    counted: Counted = Counted.NONE
    counted_after: int = 0  # `Counted.PADDED` includes this much padding after the input.

    @property
    def step(self) -> int:
        return self.dilation

    @property
    def is_identity(self) -> bool:
        return (
            self.kernel == self.stride == 1 and not self.padding and self.size_in == self.size_out
        )

    @property
    def width(self) -> int:
        # Only an axis with a single output can miss the input altogether.
        if self.size_out == 1:
            skipped = -(-self.padding // self.dilation)
            reached = min(-(-(self.size_in + self.padding) // self.dilation), self.kernel)
            return max(reached - skipped, 0)
        return min(self.kernel, -(-self.size_in // self.dilation))

    @property
    def placement(self) -> tuple[float, float]:
        return self.stride, (self.kernel - 1) * self.dilation / 2 - self.padding

    def start(self, output: int) -> int:
        """Return the input at which a window begins. It is negative in the padding before."""
        return output * self.stride - self.padding

    def windows(self, outputs: Array) -> tuple[Array, Array]:
        start = outputs * self.stride - self.padding
        skipped = -(np.minimum(start, 0) // self.dilation)
        reached = np.minimum(-((start - self.size_in) // self.dilation), self.kernel)
        return start + skipped * self.dilation, np.maximum(reached - skipped, 0)

    def divisors(self, outputs: Array) -> Array:
        if self.counted is Counted.NONE:
            return np.ones_like(outputs)
        if self.counted is Counted.INPUT:
            return self.windows(outputs)[1]
        start = outputs * self.stride - self.padding
        return np.minimum(self.kernel, self.size_in + self.counted_after - start)

    def span(self, outputs: range) -> range:
        stop = self.start(outputs[-1]) + (self.kernel - 1) * self.dilation + 1
        start = min(max(self.start(outputs[0]), 0), self.size_in - 1)
        return range(start, max(min(stop, self.size_in), 1))

    @property
    def reader_step(self) -> int:
        return self.dilation // math.gcd(self.stride, self.dilation)

    def readers(self, inputs: Array) -> tuple[Array, Array]:
        # This solves `output * stride + tap * dilation == input + padding` for the output.
        common, period = math.gcd(self.stride, self.dilation), self.reader_step
        position = inputs + self.padding
        low = np.maximum(-(((self.kernel - 1) * self.dilation - position) // self.stride), 0)
        high = np.minimum(position // self.stride, self.size_out - 1)
        phase = position // common % period * pow(self.stride // common, -1, period)
        first = low + (phase - low) % period
        count = np.maximum((high - first) // period + 1, 0)
        return np.minimum(first, self.size_out), np.where(position % common == 0, count, 0)


def identity(size: int) -> Fixed:
    """Return an axis that passes its inputs through."""
    return Fixed(size, size, kernel=1, stride=1)


@dataclass(frozen=True)
class Adaptive(Sliding):
    """An axis on which output `o` reads `[floor(o * in / out), ceil((o + 1) * in / out))`."""

    @property
    def is_identity(self) -> bool:
        return self.size_in == self.size_out

    def windows(self, outputs: Array) -> tuple[Array, Array]:
        whole, rest = divmod(self.size_in, self.size_out)  # This keeps the products within 64 bits.
        first = outputs * whole + outputs * rest // self.size_out
        stop = (outputs + 1) * whole - (-(outputs + 1) * rest // self.size_out)
        return first, stop - first

    def divisors(self, outputs: Array) -> Array:
        return self.windows(outputs)[1]
