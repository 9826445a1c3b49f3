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
    """The forward pass's axes, if they are all fixed and undilated."""
    forward: list[Any] = [getattr(axis, "forward", axis) for axis in axes]
    for axis in forward:
        if not isinstance(axis, Fixed) or axis.dilation != 1:
            return []
    return forward


def is_small(axes: Axes, reducer: str) -> bool:
    """Whether a kernel can unroll these windows. Maxima at stride 1 share enough to be wide."""
    taps, slides = 1, reducer == "maximum" and len(axes) == 2
    for axis in (dense := dense_windows(axes)):
        if not axis.stride <= axis.kernel <= SMALL_SIDE:
            return False
        taps, slides = taps * axis.kernel, slides and axis.stride == 1
    return bool(dense) and (slides or taps <= SMALL_TAPS)


@dataclass(frozen=True, eq=False)
class Pooling(AxesStage):
    """A second source holds the indices of an earlier pass, and a second result takes indices."""

    reducer: str  # "average", "maximum" or "argmax".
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
    """Several invocations share each window, which gives its sums an order of their own."""

    kind = "large_pool"


@dataclass(frozen=True, eq=False)
class MaxGathering(AxesStage):
    """Each input of a max pooling sums the gradients of the windows that chose it."""

    plane: Shape  # The forward input's spatial sizes.
    label = "gather"

    @property
    def kind(self) -> str:
        return "max_backward_double" if self.sources[0].desc.dtype == FLOAT64 else "max_gradient"

    def table_bytes(self, box: Box) -> int:
        return tables.size(self.axes, box)


@dataclass(frozen=True, eq=False)
class Filtering(AxesStage):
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
    kind = "nearest"

    @property
    def fuses(self) -> bool:
        return self.results[0].desc.dtype.itemsize < 8

    def table_bytes(self, box: Box) -> int:
        return tables.size(self.axes, box)
