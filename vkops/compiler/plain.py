"""The stages for 8-byte types and for cells that hold nothing. Each has one plain kernel."""

from __future__ import annotations

from dataclasses import dataclass

from vkops.compiler import tables
from vkops.compiler.descs import Box
from vkops.compiler.expressions import Number
from vkops.compiler.stages import AxesStage
from vkops.compiler.windowed import SMALL_SIDE
from vkops.dtypes import FLOAT32, FLOAT64, DType


@dataclass(frozen=True, eq=False)
class PlainSum(AxesStage):
    """An average or a weighted sum, in float64 or with cells that hold nothing.

    With `nodata`, a second source and a second result hold the sums of the weights so far.
    """

    is_weighted: bool  # If not, every weight is 1, and the axes have divisors.
    divisor: int
    nodata: Number | None
    kind = "plain_sum"

    @property
    def precision(self) -> DType:
        return FLOAT64 if self.sources[0].desc.dtype == FLOAT64 else FLOAT32

    @property
    def has_halo(self) -> bool:
        return self.is_weighted and any(axis.width > SMALL_SIDE for axis in self.axes[:-1])

    def table_bytes(self, box: Box) -> int:
        return tables.size(self.axes, box, weighted=self.is_weighted) * self.precision.itemsize // 4


@dataclass(frozen=True, eq=False)
class PlainMaximum(AxesStage):
    """A max pooling of 8-byte elements, or with cells that hold nothing.

    A second source holds the indices of an earlier pass, and a second result takes indices.
    """

    empty: Number  # A window that holds nothing gives this.
    is_masked: bool  # If so, an input that equals `empty` holds nothing.
    kind = "plain_maximum"

    def table_bytes(self, box: Box) -> int:
        return tables.size(self.axes, box)
