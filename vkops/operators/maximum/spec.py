"""A checked max pooling, and the base class of the max pooling operators."""

from __future__ import annotations

from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np

from vkops import dtypes
from vkops.calls.operator import Options, Saved
from vkops.calls.spec import Operand, Spec
from vkops.compiler.axes import Axis, transposed
from vkops.compiler.builder import Builder, Values
from vkops.compiler.expressions import Number
from vkops.compiler.passes import Axes
from vkops.dtypes import INT64, Array, DType, arange
from vkops.errors import Argument, ArgumentError
from vkops.operators.common import arguments as check, indices, masking
from vkops.operators.common.arguments import shape_of
from vkops.operators.common.linear import Linear, Transpose
from vkops.operators.common.pooling import add_plain_maxima, add_pooling
from vkops.operators.common.separable import Descs, Separable
from vkops.operators.maximum.gradient import MaxGradient
from vkops.operators.tensor.mapped import number
from vkops.operators.unpool.functions import pick


@dataclass(frozen=True)
class Maximum(Separable):
    returns_indices: bool
    nodata: Number | None = None
    is_exact = True
    is_zero = False

    @property
    def results(self) -> tuple[Operand, ...]:
        return (*super().results, *[Operand(self.shape, INT64)] * self.returns_indices)

    def value_ranges(self, *operands: range | None) -> dict[int, range | None]:
        return {} if self.misses_input else {1: range(self.plane_in)}

    def check_limits(self) -> None:
        super().check_limits()
        indices.check_plane(self.plane_in * self.returns_indices)

    def masked(self, nodata: Any) -> Spec:
        """Return the same call with cells that equal `nodata` left out."""
        if self.returns_indices:
            raise ArgumentError(
                "a window of nodata has no index",
                fix=("leave out ", Argument("return_indices"), " or ", Argument("nodata")),
            )
        return replace(self, nodata=masking.checked(nodata, self.dtype))

    def stages(self, builder: Builder, sources: Values, results: Descs) -> Values:
        if self.nodata or self.dtype.itemsize == 8:
            empty = self.nodata or number("", _lowest(self.dtype), self.dtype)
            return add_plain_maxima(builder, self.axes, sources, results, empty, bool(self.nodata))
        reducer = "argmax" if self.returns_indices else "maximum"
        return add_pooling(builder, self.axes, sources, results, reducer)

    def compute(self, values: Array, /, *_: Array) -> tuple[Array, ...]:
        if self.nodata:
            holds, plain = masking.holds_data(values, self.nodata), replace(self, nodata=None)
            (best,) = plain.compute(
                np.where(holds, values, values.dtype.type(_lowest(values.dtype)))
            )
            return (np.where(plain.compute(holds)[0], best, masking.value_of(self.nodata)),)
        if self.misses_input:
            values = np.full_like(values, _lowest(values.dtype))
        # Taking the last axis first keeps the row-major order of ties and NaNs.
        positions, pitch = np.broadcast_to(np.int64(0), values.shape), 1
        for axis in reversed(self.axes):
            pair = _best_along(values, positions, axis, pitch)
            values, positions = (np.moveaxis(array, -1, len(self.planes)) for array in pair)
            pitch *= axis.size_in
        return (values, positions) if self.returns_indices else (values,)

    def transposed(self, dtype: DType) -> Separable:
        return MaxGradient(self.planes, transposed(self.axes), dtype)


def _lowest(dtype: DType) -> float:
    return -np.inf if dtype in dtypes.FLOATS else 0 if dtype.kind == "b" else np.iinfo(dtype).min


def _best_along(values: Array, positions: Array, axis: Axis, pitch: int) -> tuple[Array, Array]:
    """Return the maxima along the last axis, and their positions with this axis's share added."""
    first, count = axis.windows(arange(axis.size_out))
    best = values[..., axis.clamp(first)]
    chosen = np.broadcast_to(first, best.shape)
    for tap in range(1, axis.width):
        inputs = axis.clamp(first + tap * axis.step)
        candidate = values[..., inputs]
        wins = (tap < count) & ((candidate > best) | (candidate != candidate))
        best, chosen = np.where(wins, candidate, best), np.where(wins, inputs, chosen)
    return best, np.take_along_axis(positions, axis.clamp(chosen), -1) + chosen * pitch


class MaxBackward(Transpose):
    """Max pooling's backward pass, which takes the forward call's indices as an operand."""

    operands = ("grad_output", "indices")
    operand_types = MappingProxyType({"indices": INT64})

    def describe(self, grad_output: Operand, *arguments: Any) -> Spec:
        chosen, shape, *options = arguments
        spec = self.transposed(grad_output, shape, *options)
        indices.check_operand(chosen, grad_output.shape)
        return spec

    def vjp(self, gradient: Any, saved: Saved) -> tuple[Any, ...]:
        return pick(gradient, saved.tensors[0], self.rank or 0), None


class MaxOperator(Linear):
    """The base of the max pooling operators, which are linear once their indices are known."""

    switch = "return_indices"
    takes_specials = takes_nodata = True
    rank: int

    def __init__(self, name: str, rank: int, backward: type[Transpose] = MaxBackward) -> None:
        super().__init__(name, rank, backward)

    def spec(self, input: Operand, axes: Axes, return_indices: bool) -> Spec:
        dtype = dtypes.result_type(input.dtype, dtypes.MOVED)
        wanted = check.flag("return_indices", return_indices)
        return Maximum(input.shape[: -self.rank], axes, dtype, wanted)

    def indices_of(self, input: Any, options: Options, channel_axis: Any) -> Any:
        """Find the indices again, for a caller that has not kept them."""
        if not hasattr(input, "shape"):
            shape_of("input", input)
            raise ArgumentError(
                f"grad.{self.name}: ",
                Argument("input", input),
                " is only a shape",
                fix="give the input itself, or indices=",
            )
        return self.call((input,), (*options, True), None, channel_axis)[1]

    def saved(self, operands: tuple[Any, ...], results: tuple[Any, ...]) -> tuple[Any, ...]:
        return results[1:]

    def vjp(self, gradient: Any, saved: Saved) -> tuple[Any, ...]:
        return (self.backward((gradient, *saved.tensors), (saved.shapes[0], *saved.options[:-1])),)

    def jvp(self, tangents: tuple[Any, ...], saved: Saved) -> Any:
        return pick(tangents[0], saved.tensors[0], self.rank)
