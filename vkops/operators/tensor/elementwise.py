"""Casts, arithmetic, comparisons, `where`, `clamp` and `sigmoid`."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Sequence
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np

from vkops import dtypes
from vkops.calls.operator import Operator, Options, Sample
from vkops.calls.spec import Operand, Spec
from vkops.compiler.expressions import Apply, AxisMap, Expression, Read, cast
from vkops.dtypes import BFLOAT16, BOOL, FLOAT32, FLOAT64, FLOATS32, INT64, MOVED, Array, DType
from vkops.errors import Argument, ArgumentError, ArgumentTypeError
from vkops.operators.common.types import HostArray, T
from vkops.operators.tensor.mapped import (
    Mapped,
    TensorOperator,
    check_operand,
    is_for_pytorch,
    number,
    placeholder,
    pytorchs,
)

_Term: TypeAlias = Read | np.generic | bool | int | float | None


def is_number(value: Any) -> bool:
    return isinstance(value, (numbers.Real, np.bool_))


def _plain(value: Any) -> Any:
    """Return a number as Python's bool, int or float, or as a NumPy scalar of a Tensor's type."""
    if not isinstance(value, (np.generic, numbers.Integral)):
        return float(value)
    if not isinstance(value, np.generic):
        return value if isinstance(value, bool) else int(value)
    return np.float64(value) if value.itemsize > 8 else value


def _is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or dtype == BFLOAT16


def promoted(first: DType, second: DType) -> DType:
    """Return NumPy's common type. bfloat16 holds bytes, and otherwise counts as float32."""
    if first == second:
        return first
    if BFLOAT16 in (first, second) and min(first.itemsize, second.itemsize) == 1:
        return BFLOAT16
    return np.promote_types(*(FLOAT32 if x == BFLOAT16 else x for x in (first, second)))


def _type_of(argument: Read | np.generic) -> DType:
    """Return the type that an argument counts as.

    A float64 scalar, as NumPy's own functions return, does not make a float32 array wider.
    """
    return FLOAT32 if isinstance(argument, np.float64) else argument.dtype


def _common_type(arguments: Sequence[_Term]) -> DType:
    """Return the type that a call computes in.

    A Python number keeps the others' type, unless it is of a higher kind. A NumPy scalar has a type
    of its own.
    """
    types = (_type_of(x) for x in arguments if isinstance(x, (Read, np.generic)))
    found = functools.reduce(promoted, types, BOOL)
    kinds = set(map(type, arguments))
    if float in kinds and not _is_float(found):
        return promoted(found, FLOAT32)
    return INT64 if int in kinds and found == BOOL else found


def _as(dtype: DType, *arguments: _Term) -> tuple[Expression, ...]:
    """Return arrays and numbers as expressions of this type."""
    return tuple(
        cast(x, dtype) if isinstance(x, Read) else number("an operand", x, dtype) for x in arguments
    )


class _Elementwise(TensorOperator):
    """An operator on arrays and numbers that broadcast.

    Its one option lists all its arguments, with an ellipsis in the place of each array.
    """

    def __init__(self, name: str, build: Callable[..., Expression], *operands: str) -> None:
        super().__init__(name)
        self._build, self.operands = build, operands or ("an operand",) * 2

    def on(self, *arguments: Any, out: Any = None) -> Any:
        """Call the operator on arrays and numbers, in any order."""
        arrays = tuple(x for x in arguments if x is not None and not is_number(x))
        if not arrays:
            raise ArgumentTypeError(
                f"{self.name}: {self.operands[0]}={arguments[0]!r}", fix="give an array"
            )
        listed = tuple(x if x is None else _plain(x) if is_number(x) else ... for x in arguments)
        return self(arrays, (listed,), out)

    def describe(self, *given: Any) -> Spec:
        *operands, listed = given
        for operand in operands:
            check_operand("an operand", operand)
        shapes = [operand.shape for operand in operands]
        try:
            shape = np.broadcast_shapes(*shapes)
        except ValueError:
            raise ArgumentError(
                f"the shapes {' and '.join(map(str, shapes))} do not broadcast",
                fix="from the last axis back, make their sizes equal or 1",
            ) from None
        reads = []
        for sizes, dtype in operands:
            numbered = enumerate(sizes, len(shape) - len(sizes))
            axes = tuple(AxisMap(axis if size == shape[axis] else None) for axis, size in numbered)
            reads.append(Read(placeholder(Operand(sizes, dtype)), axes))
        remaining = iter(reads)
        whole = self._build(*(next(remaining) if x is ... else x for x in listed))
        return Mapped(tuple(read.value for read in reads), whole, shape)


def _arithmetic(operation: str, *arguments: _Term) -> Expression:
    dtype = _common_type(arguments)
    if operation == "DIVIDE" and not _is_float(dtype):
        dtype = promoted(dtype, FLOAT32)
    if dtype == BOOL and operation in ("SUBTRACT", "NEGATE"):
        raise ArgumentTypeError(
            "a mask has no negative", fix="use `mask == False`, or cast it with .astype"
        )
    return Apply(operation, dtype, _as(dtype, *arguments))


def _sigmoid(input: Read) -> Expression:
    dtype = dtypes.result_type(input.dtype, FLOATS32) if _is_float(input.dtype) else FLOAT32
    return Apply("SIGMOID", dtype, _as(dtype, input))


def _bitwise(operation: str, *arguments: _Term) -> Expression:
    if _is_float(dtype := _common_type(arguments)):
        raise ArgumentTypeError(
            f"the operands' common type is {dtypes.name_of(dtype)}",
            fix="give masks or integers, and put comparisons in brackets",
        )
    return Apply(operation, dtype, _as(dtype, *arguments))


def _inverted(input: Read) -> Expression:
    return _bitwise("XOR", input, True if input.dtype == BOOL else _all_ones(input.dtype))


def _all_ones(dtype: DType) -> int:
    return int(np.iinfo(dtype).max) if dtype.kind == "u" else -1


def _across_signs(operation: str, first: Read, second: Read) -> Expression:
    """Compare uint64 with a signed type, though no type holds the values of both."""
    signed, unsigned = (first, second) if first.dtype.kind == "i" else (second, first)
    compared = Apply(operation, BOOL, _as(unsigned.dtype, first, second))
    if operation == "NOT_EQUAL" or (operation != "EQUAL" and signed is first):
        is_negative = Apply("LESS", BOOL, _as(signed.dtype, signed, 0))
        return Apply("OR", BOOL, (is_negative, compared))
    return Apply("AND", BOOL, (Apply("LESS", BOOL, _as(signed.dtype, -1, signed)), compared))


def _comparison(operation: str, *arguments: Any) -> Expression:
    are_whole = all(x.dtype.kind in "iu" for x in arguments if isinstance(x, Read))
    if are_whole:
        arguments = tuple(int(x) if isinstance(x, np.integer) else x for x in arguments)
    dtype = _common_type(arguments)
    if are_whole and dtype == FLOAT64 and all(isinstance(x, Read) for x in arguments):
        return _across_signs(operation, *arguments)
    if dtype.kind in "iu" and any(
        type(x) is int and x not in dtypes.range_of(dtype) for x in arguments
    ):
        # A number that the type cannot hold is past all its values, as an infinity is.
        dtype = FLOAT32
        arguments = tuple(
            (math.inf if x > 0 else -math.inf) if type(x) is int else x for x in arguments
        )
    return Apply(operation, BOOL, _as(dtype, *arguments))


def _where(condition: _Term, *choices: _Term) -> Expression:
    if not isinstance(condition, Read) or condition.dtype != BOOL:
        found = dtypes.name_of(condition.dtype) if isinstance(condition, Read) else repr(condition)
        raise ArgumentTypeError(
            Argument("condition"), f" is {found}", fix="give an array of bool, such as `x != 0`"
        )
    if None in choices:
        raise ArgumentTypeError("input or other is None", fix="give a number or an array")
    dtype = _common_type(choices)
    return Apply("WHERE", dtype, (condition, *_as(dtype, *choices)))


def _clamp(input: _Term, low: _Term, high: _Term) -> Expression:
    if not isinstance(input, Read):
        raise ArgumentTypeError(f"input={input!r}", fix="give an array")
    if low is None and high is None:
        raise ArgumentError("min and max are both None", fix="give at least one")
    dtype = _common_type((input, low, high))
    whole = cast(input, dtype)
    for operation, bound in (("MAXIMUM", low), ("MINIMUM", high)):
        if bound is not None:
            whole = Apply(operation, dtype, (whole, *_as(dtype, bound)))
    return whole


class _Cast(TensorOperator):
    def describe(self, input: Operand, dtype: Any) -> Spec:
        try:
            name = str(dtype).removeprefix("torch.")
            wanted = (
                BFLOAT16 if name == "bfloat16" else np.dtype(name if name != str(dtype) else dtype)
            )
        except TypeError:
            wanted = None
        if dtype is None or wanted is None or wanted not in dtypes.MOVED:
            known = ", ".join(map(dtypes.name_of, dtypes.MOVED))
            raise ArgumentTypeError(
                Argument("dtype", dtype), " is no type of a Tensor", fix=f"give one of {known}"
            )
        source = placeholder(input)
        return Mapped((source,), cast(Read.whole(source), wanted), input.shape)


class _Where(_Elementwise):
    operand_types = MappingProxyType({"condition": BOOL})

    def samples(self) -> list[Sample]:
        return [Sample(2, MOVED, {})]

    def call_on(
        self, x: Array, options: dict[str, Any]
    ) -> tuple[tuple[Array, ...], dict[str, Any]]:
        return (x > x[..., :1], x, np.flip(x[:1])), options


class _Clamp(_Elementwise):
    def samples(self) -> list[Sample]:
        return [Sample(2, MOVED, {"min": 0, "max": 1})]


class _Sigmoid(_Elementwise):
    def samples(self) -> list[Sample]:
        return [Sample(2, FLOATS32, {})]


ARITHMETIC = {
    name: _Elementwise(name.lower(), functools.partial(_arithmetic, name))
    for name in ("ADD", "SUBTRACT", "MULTIPLY", "DIVIDE", "NEGATE", "ABS")
}
BITWISE = {
    name: _Elementwise(name.lower(), functools.partial(_bitwise, name))
    for name in ("AND", "OR", "XOR")
}
INVERT = _Elementwise("invert", _inverted)
SIGMOID = _Sigmoid("sigmoid", _sigmoid, "input")
COMPARISONS = {
    name: _Elementwise(name.lower(), functools.partial(_comparison, name))
    for name in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL")
}
CAST = _Cast("astype")
WHERE = _Where("where", _where, "condition", "input", "other")
CLAMP = _Clamp("clamp", _clamp, "input", "min", "max")


def brings_floats(operator: Operator, options: Options) -> bool:
    """Return whether a call makes floats of integers: it divides, or is given a float."""
    has_float = isinstance(operator, _Elementwise) and any(isinstance(x, float) for x in options[0])
    return has_float or operator is ARITHMETIC["DIVIDE"]


@WHERE.public
def where(
    condition: T | HostArray,
    input: T | HostArray | float,
    other: T | HostArray | float,
    *,
    out: T | None = None,
) -> T:
    """Return `input` where `condition` holds, and `other` elsewhere.

    `condition` is bool. All three broadcast to the result's shape, and the result has the common
    type of the last two.

    >>> vkops.where(np.array([True, False]), np.array([5, 6], "uint8"), 0).tolist()
    [5, 0]
    """
    if is_for_pytorch(condition):
        return pytorchs("where", out, condition, input, other)
    return WHERE.on(condition, input, other, out=out)


@CLAMP.public
def clamp(
    input: T | HostArray,
    min: T | HostArray | float | None = None,
    max: T | HostArray | float | None = None,
    *,
    out: T | None = None,
) -> T:
    """Return the input raised to `min` and then lowered to `max`. A NaN in any gives NaN.

    The bounds are numbers or arrays. All broadcast to the result, which has their common type.
    A bound that is None is not applied, and at least one must be given.

    >>> vkops.clamp(np.array([-1, 0.5, 3], "float32"), 0, 1).tolist()
    [0.0, 0.5, 1.0]
    """
    if is_for_pytorch(input):
        return pytorchs("clamp", out, input, min, max)
    return CLAMP.on(input, min, max, out=out)


@SIGMOID.public
def sigmoid(input: T | HostArray, *, out: T | None = None) -> T:
    """Return `1 / (1 + exp(-input))` for each element.

    `input` has any type but float64. The result has its shape, and is float32 unless it is a
    narrower float.

    >>> vkops.sigmoid(np.array([-np.inf, 0, 200], "float32")).tolist()
    [0.0, 0.5, 1.0]
    """
    if is_for_pytorch(input):
        return pytorchs("sigmoid", out, input)
    return SIGMOID.on(input, out=out)
