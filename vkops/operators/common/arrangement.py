"""Inputs whose axes are not PyTorch's: a photograph's channels come last, and a raster has none.

Such a call is the ordinary one between two changes of the axes' order. Those move no memory,
since H×W×C is the channels-last layout of 1×C×H×W.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vkops.calls.operator import Operator
from vkops.calls.spec import IndexBound, Operand, Spec
from vkops.compiler.builder import Builder, Values
from vkops.compiler.copying import Relabel
from vkops.compiler.descs import Box
from vkops.compiler.expressions import AxisMap, Read
from vkops.compiler.stages import Value
from vkops.dtypes import Array, Shape
from vkops.errors import Argument, ArgumentError
from vkops.operators.common import arguments as check
from vkops.operators.tensor.mapped import add_pointwise, planar


class Arrangement(NamedTuple):
    """The place in the caller's shape of N, C and each spatial axis, or None for a missing one."""

    places: tuple[int | None, ...]

    @classmethod
    def of(cls, shape: Shape, rank: int, channel_axis: Any) -> Arrangement:
        """Return the arrangement of an input with `rank` spatial axes.

        Without a `channel_axis`, the channels are just before the spatial axes.
        """
        places: list[int | None] = list(range(len(shape)))
        if channel_axis is None:
            return cls((*[None] * (rank + 2 - len(shape)), *places))
        channels = places.pop(check.axis("channel_axis", channel_axis, shape))
        if len(places) not in (rank, rank + 1):
            raise ArgumentError(
                Argument("channel_axis", channel_axis),
                f", but the input has shape {shape}",
                fix=f"give one with {rank} spatial {'axis' if rank == 1 else 'axes'}, channels and"
                " perhaps a batch",
            )
        return cls((places[0] if len(places) > rank else None, channels, *places[-rank:]))

    @property
    def ndim(self) -> int:
        """How many axes the caller's shape has."""
        return len(self.places) - self.places.count(None)

    @property
    def inverse(self) -> tuple[int, ...]:
        """The place of each of the caller's axes among N, C and the spatial axes."""
        return tuple([self.places.index(axis) for axis in range(self.ndim)])

    def inward(self, items: Sequence[Any], missing: Any = 1) -> tuple[Any, ...]:
        """Reorder a shape or a box from the caller's order to PyTorch's."""
        return tuple([missing if place is None else items[place] for place in self.places])

    def outward(self, items: Sequence[Any]) -> tuple[Any, ...]:
        """Reorder a shape or a box from PyTorch's order to the caller's."""
        return tuple([items[place] for place in self.inverse])

    def view_inward(self, array: Any) -> Any:
        """Return a view of an array or a torch tensor in PyTorch's order."""
        order = [place for place in self.places if place is not None]
        moved = array.transpose(order) if isinstance(array, np.ndarray) else array.permute(order)
        return moved[tuple([None if place is None else slice(None) for place in self.places])]

    def view_outward(self, array: Any) -> Any:
        """Return a view of an array or a torch tensor in the caller's order."""
        kept = [place for place in self.places if place is not None]
        array = array[tuple([0 if place is None else slice(None) for place in self.places])]
        order = [kept.index(axis) for axis in range(len(kept))]
        return array.transpose(order) if isinstance(array, np.ndarray) else array.permute(order)


def _rearranged(builder: Builder, value: Value, places: Sequence[int | None]) -> Value:
    """Return a value with its axes reordered by `places`, in the same memory if a layout allows."""
    if value.desc.is_packed:
        value = builder.relayout(value, "planar")
    shape, dtype = value.desc.shape, value.desc.dtype
    wanted = planar(tuple([1 if place is None else shape[place] for place in places]), dtype)
    in_memory = [axis for axis in value.desc.order if shape[axis] != 1]
    for desc in wanted, wanted._replace(layout="channels_last"):
        if [places[axis] for axis in desc.order if desc.shape[axis] != 1] == in_memory:
            return builder.add(Relabel, (value,), [desc], tuple(places))[0]
    followed = [places.index(axis) if axis in places else None for axis in range(len(shape))]
    return add_pointwise(builder, Read(value, tuple(map(AxisMap, followed))), wanted)


@dataclass(frozen=True)
class _Arranged(Spec):
    inner: Any  # This is the same call in PyTorch's order.
    arrangement: Arrangement
    count: int  # This many of the operands, from the first, have the input's axes.

    @property
    def results(self) -> tuple[Operand, ...]:
        return tuple([Operand(self.arrangement.outward(s), t) for s, t in self.inner.results])

    @property
    def is_exact(self) -> bool:
        return self.inner.is_exact

    @property
    def batched(self) -> bool:
        return self.arrangement.places[0] is not None

    @property
    def index_bounds(self) -> dict[int, IndexBound]:
        return self.inner.index_bounds

    @property
    def spatial_axes(self) -> tuple[int | None, ...]:
        return self.arrangement.places[2:]

    def value_ranges(self, *operands: range | None) -> dict[int, range | None]:
        return self.inner.value_ranges(*operands)

    def check_limits(self) -> None:
        self.inner.check_limits()

    def _each(self, change: Callable[[Any], Any], operands: Sequence[Any]) -> tuple[Any, ...]:
        return *map(change, operands[: self.count]), *operands[self.count :]

    def reads(self, box: Box) -> tuple[Box, ...]:
        found = self.inner.reads(self.arrangement.inward(box, range(1)))
        return self._each(self.arrangement.outward, found)

    def lower(self, builder: Builder, *operands: Value) -> Values:
        places, inverse = self.arrangement.places, self.arrangement.inverse
        inputs = self._each(lambda value: _rearranged(builder, value, places), operands)
        return tuple([_rearranged(builder, x, inverse) for x in self.inner.lower(builder, *inputs)])

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        found = self.inner.reference(*self._each(self.arrangement.view_inward, operands))
        return tuple([np.ascontiguousarray(self.arrangement.view_outward(x)) for x in found])


class ArrangedOperator(Operator):
    """An operator's variant for other orders of axes.

    Its options are an `Arrangement`, and then that operator's options.
    """

    def __init__(self, inner: Any) -> None:
        super().__init__(inner.name, inner.rank)
        self.inner, self.operands, self.operand_types = inner, inner.operands, inner.operand_types

    def __reduce__(self) -> Any:
        return getattr, (self.inner, "arranged")

    def describe(self, *arguments: Any) -> Spec:
        count, total = self.inner.arranged_operands, len(self.operands)
        operands, (arrangement, *options) = arguments[:total], arguments[total:]
        inputs = [Operand(arrangement.inward(shape), dtype) for shape, dtype in operands[:count]]
        return _Arranged(
            self.inner.describe(*inputs, *operands[count:], *options), arrangement, count
        )
