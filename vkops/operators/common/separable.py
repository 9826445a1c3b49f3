"""Calls that are a product of axes: planes pass through, and each spatial axis has windows."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vkops.calls.spec import Operand, Spec
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import Box, TensorDesc
from vkops.compiler.passes import Axes
from vkops.compiler.stages import Value
from vkops.dtypes import Array, DType, Shape
from vkops.operators.common import numerics

Descs = Sequence[TensorDesc]


def between_passes(like: TensorDesc, sizes: Shape, dtype: DType) -> TensorDesc:
    """Return the description of a buffer with the planes and layout of `like`, at these sizes."""
    return like.in_buffer()._replace(shape=(*like.shape[: -len(sizes)], *sizes), dtype=dtype)


def in_passes(
    steps: Sequence[Axes],
    sources: Values,
    results: Descs,
    partial_types: Sequence[DType],
    add_pass: Callable[[Values, Descs, Axes], Values],
) -> Values:
    """Call `add_pass` for each step in turn, and return the last one's results.

    Each pass but the last leaves its results in buffers of `partial_types`.
    """
    for axes in steps[:-1]:
        sizes = tuple(axis.size_out for axis in axes)
        between = [between_passes(results[0], sizes, dtype) for dtype in partial_types]
        sources = add_pass(sources, between, axes)
    return add_pass(sources, results, steps[-1])


@dataclass(frozen=True)
class Separable(Spec):
    """A checked call that treats each plane alike, and has an `Axis` for each spatial axis."""

    planes: Shape  # These sizes are (N, C) or (C,).
    axes: Axes
    dtype: DType  # This is the result's type.

    @abstractmethod
    def stages(self, builder: Builder, sources: Values, results: Descs) -> Values:
        """Add the stages that compute the results, and return their values.

        The operands and the results share one layout, and none of them is empty.
        """

    @abstractmethod
    def compute(self, values: Array, /, *others: Array) -> tuple[Array, ...]:
        """Return the reference's results before they are rounded to their types.

        The operands have been decoded to types that NumPy can add.
        """

    @property
    def batched(self) -> bool:
        return len(self.planes) == 2

    @property
    def shape(self) -> Shape:
        return self.planes + tuple([axis.size_out for axis in self.axes])

    @property
    def spatial_axes(self) -> range:
        return range(-len(self.axes), 0)

    @property
    def plane_in(self) -> int:
        """The number of elements in one plane of the input."""
        return math.prod(axis.size_in for axis in self.axes)

    @property
    def plane_out(self) -> int:
        """The number of elements in one plane of the result."""
        return math.prod(axis.size_out for axis in self.axes)

    @property
    def results(self) -> tuple[Operand, ...]:
        return (Operand(self.shape, self.dtype),)

    @property
    def misses_input(self) -> bool:
        """Whether every window is empty, as a dilated one can be."""
        return 0 in [axis.width for axis in self.axes]

    @property
    def is_zero(self) -> bool:
        """Whether the result is all zeros, whatever the input holds."""
        return self.misses_input

    def reads(self, box: Box) -> tuple[Box, Box]:
        """Return the box of the input that a box of the result needs.

        It is returned twice, since any indices have the input's shape.
        """
        spans = (
            axis.span(outputs)
            for axis, outputs in zip(self.axes, box[len(self.planes) :], strict=True)
        )
        return ((*box[: len(self.planes)], *spans),) * 2

    def lower(self, builder: Builder, *operands: Value) -> Values:
        """Add the call's stages. The results and all the operands take the first one's layout."""
        held = operands[0].desc.layout, self.batched
        results = builder.holdable(*[TensorDesc(*result, *held) for result in self.results])
        if results[0].nbytes == 0:
            return tuple(map(Value, results))
        if operands[0].desc.nbytes == 0 or self.is_zero:
            return (builder.zeros(results[0]),)
        descs = [TensorDesc(v.desc.shape, v.desc.dtype, *held) for v in operands]
        sources = tuple(map(builder.convert, operands, builder.holdable(*descs)))
        return self.stages(builder, sources, results)

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        if 0 in self.shape or operands[0].size == 0:
            return tuple(np.zeros(*result) for result in self.results)
        decoded = (numerics.decode(x, x.dtype) for x in operands)
        pairs = zip(self.compute(*decoded), self.results, strict=True)
        return tuple(numerics.encode(values, result.dtype) for values, result in pairs)
