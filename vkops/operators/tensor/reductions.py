"""`argmax` and `amax`, which reduce one axis in passes over segments of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from vkops.calls.operator import Sample
from vkops.calls.spec import Operand, Spec
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import ceil_div
from vkops.compiler.expressions import (
    Apply,
    AxisMap,
    Expression,
    Previous,
    Read,
    identity_map,
)
from vkops.compiler.fused import SEGMENT, Fused, Kind, Reduction
from vkops.compiler.stages import Value
from vkops.dtypes import BOOL, INT64, MOVED, Array, Shape
from vkops.errors import ArgumentError
from vkops.operators.common import arguments as check, draws, numerics
from vkops.operators.common.types import HostArray, T
from vkops.operators.tensor.mapped import (
    TensorOperator,
    add_fused,
    add_pointwise,
    check_operand,
    is_for_pytorch,
    number,
    planar,
    pytorchs,
)

_LONG_ROW = 64


def by_segments(
    builder: Builder, kind: Kind, value: Value, dim: int, keepdim: bool = True, size: int = SEGMENT
) -> Value:
    """Add one pass that reduces each `size` elements along `dim`, and return its result.

    The pass's domain has `dim` in the place of the channels.
    """
    source, order = value.desc, [axis for axis in range(len(value.desc.shape)) if axis != dim]
    is_row = source.layout == "planar" and dim == len(order) and source.shape[dim] >= _LONG_ROW
    if source.layout != "planar" and dim == source.channel_axis:
        domain = source._replace(layout="packed")
    else:
        domain = planar(source.shape, source.dtype)
    order.insert(domain.channel_axis, dim)
    domain = domain._replace(shape=tuple(source.shape[axis] for axis in order))
    if is_row:  # A packed domain loads four neighbours at once. It needs at least two axes.
        domain = domain._replace(shape=domain.shape + (1,) * (len(order) == 1), layout="packed")
    positions = tuple(AxisMap(order.index(axis)) for axis in range(len(order)))
    after = Read(value, positions)
    dtype = after.dtype if kind == "amax" else INT64
    shape = (
        *source.shape[:dim],
        *[ceil_div(source.shape[dim], size)] * keepdim,
        *source.shape[dim + 1 :],
    )
    desc = (
        source.in_buffer()._replace(shape=shape, dtype=dtype) if keepdim else planar(shape, dtype)
    )
    target = positions if keepdim else positions[:dim] + positions[dim + 1 :]
    stage = Fused.of(
        (Value(desc),), domain, after, target, reduction=Reduction(kind, Previous(dtype), size)
    )
    return add_fused(builder, stage)


def _amax(builder: Builder, value: Value, dim: int, keepdim: bool) -> Value:
    while value.desc.shape[dim] > SEGMENT:
        value = by_segments(builder, "amax", value, dim)
    return by_segments(builder, "amax", value, dim, keepdim)


def _argmax(builder: Builder, value: Value, dim: int, keepdim: bool) -> Value:
    """Add the passes of an argmax, and return its result.

    Along a long axis, that is the least index from those segments that hold the maximum.
    """
    if value.desc.shape[dim] <= SEGMENT:
        return by_segments(builder, "argmax", value, dim, keepdim)
    if value.desc.dtype.itemsize < 8:  # A value and its index then fit in one integer.
        best = _amax(builder, by_segments(builder, "ranked", value, dim), dim, keepdim)
        low_half = number("", 0xFFFFFFFF, INT64)
        inverted = Apply("AND", INT64, (Read.whole(best), low_half))
        return add_pointwise(builder, Apply("XOR", INT64, (inverted, low_half)), best.desc)
    maxima, indices = (by_segments(builder, kind, value, dim) for kind in ("amax", "argmax"))
    spread = tuple(
        AxisMap(None) if axis.axis == dim else axis for axis in identity_map(len(value.desc.shape))
    )
    greatest, own = Read(_amax(builder, maxima, dim, True), spread), Read.whole(maxima)
    holds = Apply(
        "ADD", BOOL, (Apply("EQUAL", BOOL, (own, greatest)), Apply("NOT_EQUAL", BOOL, (own, own)))
    )
    negated: Expression = Apply("NEGATE", INT64, (Read.whole(indices),))
    ranked = Apply("WHERE", INT64, (holds, negated, number("", -(1 << 62), INT64)))
    least = _amax(builder, add_pointwise(builder, ranked, indices.desc), dim, keepdim)
    return add_pointwise(builder, Apply("NEGATE", INT64, (Read.whole(least),)), least.desc)


@dataclass(frozen=True)
class _Reduced(Spec):
    kind: Kind
    input: Operand
    dim: int
    keepdim: bool
    is_exact = True

    @property
    def results(self) -> tuple[Operand, ...]:
        shape, dim = self.input.shape, self.dim
        dtype = INT64 if self.kind == "argmax" else self.input.dtype
        return (Operand((*shape[:dim], *[1] * self.keepdim, *shape[dim + 1 :]), dtype),)

    @property
    def batched(self) -> bool:
        return len(self.input.shape) > 3

    def value_ranges(self, *operands: range | None) -> dict[int, range | None]:
        return {0: range(self.input.shape[self.dim]) if self.kind == "argmax" else operands[0]}

    def lower(self, builder: Builder, *operands: Value) -> Values:
        reduce = _argmax if self.kind == "argmax" else _amax
        result = reduce(builder, operands[0], self.dim, self.keepdim)
        return (builder.relayout(result, operands[0].desc.layout) if self.keepdim else result,)

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        values, ((shape, dtype),) = (
            numerics.decode(operands[0], self.input.dtype),
            self.results,
        )
        if self.kind == "argmax":
            return (np.asarray(values.argmax(self.dim), INT64).reshape(shape),)
        found = np.asarray(values.max(self.dim))
        if values.dtype.kind == "f":  # Of two zeros, the positive one is the larger.
            found = np.where(
                (found == 0) & ((values == 0) & ~np.signbit(values)).any(self.dim),
                abs(found),
                found,
            )
        return (numerics.encode(found, dtype).reshape(shape),)


class _Reduce(TensorOperator):
    def __init__(self, kind: Kind) -> None:
        super().__init__(kind)
        self._kind = kind

    def describe(self, input: Operand, dim: int, keepdim: bool) -> Spec:
        check_operand("input", input)
        axis = check.axis("dim", dim, input.shape)
        if not 0 < input.shape[axis] <= check.INT32_MAX:
            raise ArgumentError(
                f"dim={dim} of the shape {input.shape} has {input.shape[axis]} elements",
                fix="give an axis of 1 to 2**31 - 1",
            )
        return _Reduced(self._kind, input, axis, check.flag("keepdim", keepdim))

    def samples(self) -> list[Sample]:
        types = MOVED
        return [Sample(2, types, {"dim": 1}), Sample(2, types, {"dim": -1, "keepdim": True})]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        return {"dim": draws.pick(rng, (1, 1, 0, 2, -1))} | draws.flags(rng, "keepdim")


ARGMAX, AMAX = _Reduce("argmax"), _Reduce("amax")


@ARGMAX.public
def argmax(input: T | HostArray, dim: int, keepdim: bool = False, *, out: T | None = None) -> T:
    """Return the index of the maximum along one axis.

    `input` has any type. The result is int64, and lacks that axis unless `keepdim` is set.

    The first of equal values wins, and the first NaN wins over all.

    >>> vkops.argmax(np.array([[1, 7, 7], [4, 2, 3]], "float32"), 1).tolist()
    [1, 0]
    """
    if is_for_pytorch(input):
        return pytorchs("argmax", out, input, dim, keepdim)
    return ARGMAX((input,), (dim, keepdim), out)


@AMAX.public
def amax(input: T | HostArray, dim: int, keepdim: bool = False, *, out: T | None = None) -> T:
    """Return the maximum along one axis, which is NaN if any value there is.

    `input` has any type, and so has the result, which lacks that axis unless `keepdim` is set.

    >>> vkops.amax(np.array([[1, 7, 7], [4, 2, 3]], "uint8"), 0).tolist()
    [4, 7, 7]
    """
    if is_for_pytorch(input):
        return pytorchs("amax", out, input, dim, keepdim)
    return AMAX((input,), (dim, keepdim), out)
