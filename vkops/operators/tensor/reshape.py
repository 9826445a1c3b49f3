"""The operator behind `Tensor.reshape`."""

from __future__ import annotations

import math
from collections.abc import Sequence

from vkops.calls.spec import Operand, Spec
from vkops.compiler.builder import Builder, Values
from vkops.compiler.copying import Reshape
from vkops.compiler.expressions import AxisMap, Read
from vkops.compiler.fused import Fused
from vkops.compiler.stages import Value
from vkops.dtypes import Array, Shape
from vkops.errors import ArgumentError
from vkops.operators.common import arguments as check
from vkops.operators.tensor.mapped import (
    Mapped,
    Rearranged,
    TensorOperator,
    check_rank,
    placeholder,
    planar,
)


def _long_axes(shape: Shape) -> dict[int, int]:
    return {axis: size for axis, size in enumerate(shape) if size != 1}


class _Reshaped(Rearranged):
    def value_ranges(self, *operands: range | None) -> dict[int, range | None]:
        return {0: operands[0]}

    def lower(self, builder: Builder, *operands: Value) -> Values:
        """Add the reshape.

        One that only adds or drops axes of size 1 can fuse with the step before.
        """
        (source,), shape = operands, self.result.shape
        old, new = _long_axes(source.desc.shape), _long_axes(shape)
        if [*old.values()] == [*new.values()] and isinstance(builder.origin(source), Fused):
            moved = dict(zip(old, new, strict=True))
            axes = tuple(AxisMap(moved.get(axis)) for axis in range(len(source.desc.shape)))
            given = placeholder(Operand(*source.desc[:2]))
            return Mapped((given,), Read(given, axes), shape).lower(builder, source)
        source = builder.relayout(source, "planar")
        return builder.add(Reshape, (source,), [planar(*self.result)])

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        return (operands[0].reshape(self.result.shape).copy(),)


class _Reshape(TensorOperator):
    def describe(self, input: Operand, shape: Sequence[int]) -> Spec:
        sizes, count = [check.integer("shape", size, -1) for size in shape], math.prod(input.shape)
        if sizes.count(-1) == 1 and (known := -math.prod(sizes)):
            sizes[sizes.index(-1)] = count // known
        if -1 in sizes or math.prod(sizes) != count:
            raise ArgumentError(
                f"shape={tuple(shape)} does not hold the {count} elements of {input.shape}",
                fix="give sizes with that product, of which one may be -1",
            )
        check_rank("the result", tuple(sizes))
        return _Reshaped(Operand(tuple(sizes), input.dtype))


RESHAPE = _Reshape("reshape")
