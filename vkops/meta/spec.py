"""What a meta function takes and what it gives."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass
from typing import NamedTuple

from vkops.dtypes import INT64, DType, Shape
from vkops.errors import ArgumentError
from vkops.meta.axes import Axis

MAX_ELEMENTS = 1 << 40
MAX_INDEXED_PLANE = (1 << 31) - 1


class Operand(NamedTuple):
    shape: Shape
    dtype: DType


class Kind(enum.Enum):
    AVERAGE = enum.auto()
    MAXIMUM = enum.auto()
    NEAREST = enum.auto()
    FILTER = enum.auto()
    MAXIMUM_BACKWARD = enum.auto()
    UNPOOL = enum.auto()
    UNPOOL_BACKWARD = enum.auto()


@dataclass(frozen=True)
class Spec:
    """A call whose arguments have been checked: all that is needed to run it."""

    kind: Kind
    planes: Shape  # The leading sizes, which pass through: (N, C) or (C,).
    axes: tuple[Axis, ...]
    dtype: DType  # Of the result.
    returns_indices: bool = False
    divisor: int = 1  # Of every sum, beside the axes' own.

    @property
    def batched(self) -> bool:
        return len(self.planes) == 2

    @property
    def shape_in(self) -> Shape:
        return (*self.planes, *(axis.size_in for axis in self.axes))

    @property
    def shape(self) -> Shape:
        return (*self.planes, *(axis.size_out for axis in self.axes))

    @property
    def results(self) -> tuple[Operand, ...]:
        values = Operand(self.shape, self.dtype)
        return (values, Operand(self.shape, INT64)) if self.returns_indices else (values,)

    @property
    def misses_input(self) -> bool:
        """Whether every window is empty, as a dilated one can be."""
        return any(axis.width == 0 for axis in self.axes)

    @property
    def follows_indices(self) -> bool:
        """Whether an index outside its plane is an error."""
        return self.kind in (Kind.UNPOOL, Kind.UNPOOL_BACKWARD)

    @property
    def indexed_plane(self) -> int:
        """The size of the plane that this call's indices point into, or 0 if it has none."""
        if self.returns_indices or self.kind is Kind.UNPOOL_BACKWARD:
            return math.prod(axis.size_in for axis in self.axes)
        if self.kind in (Kind.UNPOOL, Kind.MAXIMUM_BACKWARD):
            return math.prod(axis.size_out for axis in self.axes)
        return 0

    def check_limits(self) -> None:
        if math.prod(size or 1 for size in self.shape) > MAX_ELEMENTS:
            raise ArgumentError(
                f"the result would have shape {self.shape}, past the limit of 2**40 elements;"
                " ask for a smaller size or scale"
            )
        plane = self.indexed_plane
        if self.kind is Kind.UNPOOL:  # It numbers its inputs too.
            plane = max(plane, math.prod(axis.size_in for axis in self.axes))
        if plane > MAX_INDEXED_PLANE:
            raise ArgumentError(
                f"a plane of {plane} elements is past the limit of 2**31 - 1 for indices;"
                " work on the input in parts"
            )
