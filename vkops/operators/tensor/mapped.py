"""A checked call that is one expression of its operands, and helpers of the tensor operators."""

from __future__ import annotations

import functools
import math
import numbers
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkops import dtypes
from vkops.calls import arrays, checks, routing
from vkops.calls.operator import Operator
from vkops.calls.spec import Operand, Spec
from vkops.compiler import expressions
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import TensorDesc
from vkops.compiler.expressions import Apply, Expression, IndexMap, Inside, Leaf, Number, Read
from vkops.compiler.fused import Fused
from vkops.compiler.stages import Value
from vkops.dtypes import BOOL, Array, DType, Shape, arange
from vkops.errors import Argument, ArgumentError, ArgumentTypeError
from vkops.operators.common import numerics

_UFUNCS: dict[str, Callable[..., Any]] = {
    "ADD": np.add,
    "SUBTRACT": np.subtract,
    "MULTIPLY": np.multiply,
    "DIVIDE": np.divide,
    "NEGATE": np.negative,
    "ABS": np.abs,
    "SIGMOID": lambda x: np.exp(-np.logaddexp(0, -x.astype(np.float64))),
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "WHERE": np.where,
    "EQUAL": np.equal,
    "NOT_EQUAL": np.not_equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
    # Of 0.0 and -0.0 these keep the first, whereas NumPy's own functions leave that open.
    "MAXIMUM": lambda a, b: np.where((a < b) | (b != b), b, a),
    "MINIMUM": lambda a, b: np.where((b < a) | (b != b), b, a),
}


class TensorOperator(Operator):
    """The base class of the array operations, which leave torch tensors to PyTorch."""

    leading = None
    is_bridged = False
    takes_specials = True


def is_for_pytorch(value: Any) -> bool:
    """Return whether a call on this value should go to PyTorch's own function."""
    return arrays.is_torch(value) and routing.current() in (None, routing.to_torch)


def pytorchs(path: str, out: Any, *arguments: Any) -> Any:
    """Call PyTorch's own function at `path`, and return its result or `out`.

    These operators cost PyTorch less than a trip to a device and back.
    """
    result = functools.reduce(getattr, path.split("."), sys.modules["torch"])(*arguments)  # type: ignore[operator]
    return result if out is None else stored(path.rpartition(".")[2], out, result)[0]


def stored(name: str, out: Any, *results: Any) -> tuple[Any, ...]:
    """Copy torch tensors to `out` and return it, with the casts that PyTorch's own `out` allows."""
    outs = checks.destinations(out)
    if len(outs) != len(results):
        raise ArgumentError(
            Argument(f"{name}: out"),
            f" holds {len(outs)} tensors",
            fix=f"give {len(results)}, one for each result",
        )
    for target, result in zip(outs, results, strict=True):
        if not arrays.is_torch(target):
            kind = type(target).__name__
            raise ArgumentTypeError(
                Argument(f"{name}: out"),
                f" is a {kind}",
                fix="give a torch.Tensor, as the input is",
            )
        if not sys.modules["torch"].can_cast(result.dtype, target.dtype):
            raise ArgumentTypeError(
                Argument(f"{name}: out"), f" has type {target.dtype}", fix=f"give {result.dtype}"
            )
        if target.shape != result.shape:
            raise ArgumentError(
                Argument(f"{name}: out"),
                f" has shape {tuple(target.shape)}",
                fix=f"give one of {tuple(result.shape)}",
            )
    return tuple(target.copy_(result) for target, result in zip(outs, results, strict=True))


def check_operand(name: str, operand: Operand) -> None:
    dtypes.result_type(operand.dtype, dtypes.MOVED, name)
    check_rank(name, operand.shape)


def check_rank(name: str, shape: Shape) -> None:
    if len(shape) > 5:
        raise ArgumentError(
            Argument(name), f" has shape {shape}, past the limit of 5 axes", fix="use fewer"
        )


def check_binding(builder: Builder, name: str, nbytes: int) -> None:
    """Refuse an operand that is larger than one binding.

    This is for operands that a kernel may read anywhere, and so cannot take in parts.
    """
    if nbytes > (most := builder.limits.binding_bytes):
        raise ArgumentError(
            Argument(name),
            f" takes {nbytes} bytes, past this device's binding_bytes={most}",
            fix="give it in parts, or in a narrower type",
        )


def planar(shape: Shape, dtype: DType) -> TensorDesc:
    return TensorDesc(shape, dtype, "planar", len(shape) > 2)


def placeholder(operand: Operand) -> Value:
    """Return a value that stands for an operand in an expression, until the call is lowered."""
    return Value(planar(*operand))


def number(name: str, value: Any, dtype: DType) -> Number:
    """Return a Python number as a constant of this type. An integer out of range is refused."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        if not limits.min <= value <= limits.max:
            raise ArgumentError(
                Argument(name),
                f" holds {value!r}, which {dtype} cannot",
                fix=f"give one from {limits.min} to {limits.max}, or cast the other operand first"
                " with .astype",
            )
        value = int(value)
    elif (
        dtype != BOOL
        and isinstance(value, numbers.Integral)
        and abs(int(value)) > sys.float_info.max
    ):
        value = math.inf if int(value) > 0 else -math.inf
    with np.errstate(over="ignore"):
        held = (
            numerics.encode(np.array([value], np.float32), dtype)
            if dtype == dtypes.BFLOAT16
            else np.array([value], dtype)
        )
    return Number(int(held.view(f"u{dtype.itemsize}")[0]), dtype)


def add_pointwise(builder: Builder, whole: Expression, desc: TensorDesc) -> Value:
    """Add a stage that computes an expression at each element of `desc`, and return its result."""
    (desc,) = builder.holdable(desc)
    stage = Fused.of((Value(desc),), desc, whole, expressions.identity_map(len(desc.shape)))
    return add_fused(builder, stage)


def add_fused(builder: Builder, stage: Fused) -> Value:
    """Add a fused stage and return its result. Textures that it cannot read go to buffers first."""

    def from_buffer(leaf: Leaf) -> Expression:
        return Read(buffers[leaf.value], leaf.map) if isinstance(leaf, Read) else leaf

    if not stage.fits:  # Only kernels of four channels to a lane read textures.
        stage = stage.changed(domain=stage.domain._replace(layout="packed"))
    if not stage.fits:
        buffers = {v: builder.convert(v, v.desc.in_buffer()) for v in stage.sources}
        stage = stage.changed(after=expressions.rewritten(stage.after, from_buffer))
    return builder.append(stage)[0]


def _positions(index_map: IndexMap, shape: Shape) -> list[Array]:
    """Return the position along each of a source's axes that each element of `shape` reads."""
    grid = np.ix_(*map(arange, shape))
    return [
        axis.positions(np.zeros((), np.int64) if axis.axis is None else grid[axis.axis])
        for axis in index_map
    ]


def _saturated(values: Array, dtype: DType) -> Array:
    """Return floats truncated to an integer type, and clamped to its range. NaN gives 0."""
    limits, whole = np.iinfo(dtype), np.trunc(np.nan_to_num(values.astype(np.float64)))
    inside = np.where((whole > limits.min) & (whole < limits.max), whole, 0).astype(dtype)
    return np.where(
        whole <= limits.min, limits.min, np.where(whole >= limits.max, limits.max, inside)
    )


@dataclass(frozen=True)
class Rearranged(Spec):
    """A call whose one result holds its operands' elements in other places."""

    result: Operand
    is_exact = True

    @property
    def results(self) -> tuple[Operand, ...]:
        return (self.result,)


@dataclass(frozen=True)
class Mapped(Spec):
    """A checked call that is one expression. Each of `placeholders` stands for an operand in it."""

    placeholders: tuple[Value, ...]
    expression: Expression
    shape: Shape

    @property
    def is_exact(self) -> bool:
        return expressions.is_exact(self.expression)

    @property
    def results(self) -> tuple[Operand, ...]:
        return (Operand(self.shape, self.expression.dtype),)

    @property
    def batched(self) -> bool:
        return len(self.shape) > 3 and all(len(v.desc.shape) > 3 for v in self.placeholders)

    def value_ranges(self, *operands: range | None) -> dict[int, range | None]:
        known = dict(zip(self.placeholders, operands, strict=True))
        return {0: expressions.value_range(self.expression, known)}

    def lower(self, builder: Builder, *operands: Value) -> Values:
        """Add the expression as one stage.

        The result takes the layout of the largest operand whose channels stay its channels.
        """
        given = dict(zip(self.placeholders, operands, strict=True))

        def bind(leaf: Leaf) -> Expression:
            if not isinstance(leaf, Read):
                return leaf
            return Read(given[leaf.value], leaf.map)

        def keeps_channels(read: Read) -> bool:
            held = read.value.desc
            has_same_axes = len(held.shape) == len(self.shape) > 1
            return has_same_axes and read.map[held.channel_axis].axis == held.channel_axis

        whole, desc = expressions.rewritten(self.expression, bind), planar(*self.results[0])
        alike = [read.value.desc for read in expressions.reads(whole) if keeps_channels(read)]
        like = max(alike, key=lambda d: (math.prod(d.shape), d.is_packed), default=desc)
        return (add_pointwise(builder, whole, like._replace(shape=desc.shape, dtype=desc.dtype)),)

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        given = dict(zip(self.placeholders, operands, strict=True))

        def value_of(term: Expression) -> Array:
            if isinstance(term, Read):
                return np.asarray(
                    given[term.value][tuple(_positions(term.map, self.shape))], term.dtype
                )
            if isinstance(term, Inside):
                pairs = zip(_positions(term.map, self.shape), term.shape, strict=True)
                return functools.reduce(np.logical_and, ((x >= 0) & (x < n) for x, n in pairs))
            if isinstance(term, Number):
                return np.array(term.bits, f"u{term.dtype.itemsize}").view(term.dtype)
            assert isinstance(term, Apply)
            values = [numerics.decode(value_of(x), x.dtype) for x in term.arguments]
            found = np.asarray(
                values[0] if term.operation == "CAST" else _UFUNCS[term.operation](*values)
            )
            if term.dtype == dtypes.BFLOAT16:
                return numerics.encode(found.astype(np.float32), term.dtype).reshape(found.shape)
            if found.dtype.kind == "f" and term.dtype.kind in "iu":
                found = _saturated(found, term.dtype)
            return found.astype(term.dtype)

        if 0 in self.shape:
            return (np.zeros(*self.results[0]),)
        return (np.array(np.broadcast_to(value_of(self.expression), self.shape), order="C"),)
