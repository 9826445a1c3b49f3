"""The stages whose outputs each read a window: pooling, resampling and their backward passes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from vkops.compiler import tables
from vkops.compiler.descs import Box
from vkops.compiler.passes import Axes
from vkops.compiler.stages import AxesStage
from vkops.compiler.windows import Fixed
from vkops.dtypes import FLOAT64, Shape

SMALL_TAPS, SMALL_SIDE = 49, 16


def dense_windows(axes: Axes) -> list[Fixed]:
    """Return the forward pass's axes if they are all fixed and undilated, or else no axes."""
    forward: list[Any] = [getattr(axis, "forward", axis) for axis in axes]
    for axis in forward:
        if not isinstance(axis, Fixed) or axis.dilation != 1:
            return []
    return forward


def is_small(axes: Axes, reducer: str) -> bool:
    """Return whether a kernel can unroll these windows.

    Maxima at stride 1 may have more taps, since their windows share so much work.
    """
    taps, slides = 1, reducer == "maximum" and len(axes) == 2
    for axis in (dense := dense_windows(axes)):
        if not axis.stride <= axis.kernel <= SMALL_SIDE:
            return False
        taps, slides = taps * axis.kernel, slides and axis.stride == 1
    return bool(dense) and (slides or taps <= SMALL_TAPS)


@dataclass(frozen=True, eq=False)
class Pooling(AxesStage):
    """An average or a maximum over each window.

    A second source holds the indices of an earlier pass, and a second result takes indices.
    """

    reducer: str  # It is "average", "maximum" or "argmax".
    divisor: int

    @cached_property
    def kind(self) -> str:
        if len(self.sources) > 1 or not is_small(self.axes, self.reducer):
            return "pool"
        return "sliding_pool" if self.overlaps else "block_pool"

    @property
    def overlaps(self) -> bool:
        return True in [axis.stride < axis.kernel for axis in dense_windows(self.axes)]

    @property
    def fuses(self) -> bool:
        return len(self.sources) == 1 and all(axis.width for axis in self.axes)

    @property
    def label(self) -> str:
        return self.reducer

    def table_bytes(self, box: Box) -> int:
        return 0 if self.kind in ("block_pool", "sliding_pool") else tables.size(self.axes, box)


@dataclass(frozen=True, eq=False)
class LargePooling(Pooling):
    """A pooling in which several invocations share each window. Its sums have their own order."""

    kind = "large_pool"


@dataclass(frozen=True, eq=False)
class MaxGathering(AxesStage):
    """Max pooling's gradient, in which each input sums those of the windows that chose it."""

    plane: Shape  # These are the forward input's spatial sizes.
    label = "gather"

    @property
    def kind(self) -> str:
        return "max_backward_double" if self.sources[0].desc.dtype == FLOAT64 else "max_gradient"

    def table_bytes(self, box: Box) -> int:
        return tables.size(self.axes, box)


@dataclass(frozen=True, eq=False)
class Filtering(AxesStage):
    """A weighted sum over each window."""

    divisor: int = 1
    label, fuses = "filter", True

    @property
    def kind(self) -> str:
        is_plain = all(axis.interpolates or axis.is_identity for axis in self.axes)
        return "interpolation" if is_plain else "filter"

    @property
    def has_halo(self) -> bool:
        return any(axis.width > SMALL_SIDE for axis in self.axes[:-1])

    def table_bytes(self, box: Box) -> int:
        return tables.size(self.axes, box, weighted=True)


@dataclass(frozen=True, eq=False)
class Gather(AxesStage):
    """A nearest resampling, in which each output copies one input."""

    kind = "nearest"

    @property
    def fuses(self) -> bool:
        return self.results[0].desc.dtype.itemsize < 8

    def table_bytes(self, box: Box) -> int:
        return tables.size(self.axes, box)
