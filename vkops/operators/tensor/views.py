"""Indexing, `permute` and `pad`, which only choose where each element comes from."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np

from vkops.calls.operator import Sample
from vkops.calls.spec import Operand, Spec
from vkops.compiler.expressions import Apply, AxisMap, Expression, Inside, Pad, Read, identity_map
from vkops.dtypes import MOVED, Shape
from vkops.errors import Argument, ArgumentError, ArgumentTypeError, OutOfRangeError
from vkops.operators.common import arguments as check, draws
from vkops.operators.common.types import HostArray, T
from vkops.operators.tensor.mapped import (
    Mapped,
    TensorOperator,
    check_operand,
    check_rank,
    is_for_pytorch,
    number,
    placeholder,
    pytorchs,
)

Mode = Literal["constant", "reflect", "replicate", "circular"]
_LONGEST_PADDED = 1 << 30


def _whole(value: Any) -> int:
    """Return an index as a Python integer, and refuse a mask or anything else."""
    is_mask = isinstance(value, (bool, np.bool_)) or getattr(value, "ndim", 0) > 0
    if is_mask or not hasattr(type(value), "__index__"):
        raise ArgumentTypeError(
            f"a Tensor's index holds a {type(value).__name__}",
            fix="give integers, slices, None and ..., or one array of integers alone. Use"
            " vkops.where for a mask, or index its .numpy()",
        )
    return operator.index(value)


def basic_key(key: Any) -> tuple[Any, ...]:
    """Return an index as a tuple of plain integers, slices of them, None and ellipses."""

    def plain(item: Any) -> Any:
        if isinstance(item, slice):
            return slice(
                *(x if x is None else _whole(x) for x in (item.start, item.stop, item.step))
            )
        return item if item is None or item is ... else _whole(item)

    return tuple(map(plain, key if isinstance(key, tuple) else (key,)))


class _Index(TensorOperator):
    def describe(self, input: Operand, key: tuple[Any, ...]) -> Spec:
        spare = len(input.shape) - sum(item is not None and item is not ... for item in key)
        if spare < 0 or key.count(...) > 1:
            raise OutOfRangeError(
                f"{key} does not fit the shape {input.shape}",
                fix="give at most one index for each axis",
            )
        at = key.index(...) if ... in key else len(key)
        axes, shape = list[AxisMap](), list[int]()
        for item in (*key[:at], *[slice(None)] * spare, *key[at + 1 :]):
            size = 1 if item is None else input.shape[len(axes)]
            if isinstance(item, slice):
                if item.step == 0:
                    raise ArgumentError(f"{item} has a step of 0", fix="give another")
                taken = range(size)[item]
                axes.append(AxisMap(len(shape), taken.start, taken.step if len(taken) > 1 else 1))
                shape.append(len(taken))
            elif item is None:
                shape.append(1)
            elif -size <= item < size:
                axes.append(AxisMap(None, item % size))
            else:
                raise OutOfRangeError(
                    f"{item} is out of range for axis {len(axes)} of {input.shape}",
                    fix=f"give one from {-size} to {size - 1}",
                )
        check_rank("the result", tuple(shape))
        source = placeholder(input)
        return Mapped((source,), Read(source, tuple(axes)), tuple(shape))


class _Permute(TensorOperator):
    def describe(self, input: Operand, axes: Sequence[int]) -> Spec:
        rank = len(input.shape)
        order = [check.integer("axes", axis, -rank, rank - 1) % rank for axis in axes]
        if sorted(order) != list(range(rank)):
            raise ArgumentError(
                f"axes={tuple(axes)} for the shape {input.shape}", fix="give each axis once"
            )
        source, moved = placeholder(input), tuple(AxisMap(order.index(a)) for a in range(rank))
        return Mapped((source,), Read(source, moved), tuple(input.shape[axis] for axis in order))


def _padded(axis: int, size: int, before: int, after: int, mode: Mode) -> AxisMap:
    """Check one axis's padding, and return the map from the padded axis to the input's."""
    if max(before, after) <= 0:
        return AxisMap(axis, -before)
    if size + before + after > _LONGEST_PADDED:
        raise ArgumentError(
            Argument("pad"),
            f" makes an axis of {size + before + after}, past the limit of 2**30",
            fix="pad it in parts",
        )
    if mode == "constant":
        return AxisMap(axis, -before, 1, Pad("replicate", size))
    # Circular padding wraps round the part that cropping leaves.
    cropped = max(-before, 0) if mode == "circular" else 0
    kept = size + min(before, 0) + min(after, 0) if mode == "circular" else size
    most = {"reflect": size - 1, "circular": kept}.get(mode, _LONGEST_PADDED if size else 0)
    if max(before, after) > most:
        raise ArgumentError(
            Argument("pad"),
            f" holds {max(before, after)}, which ",
            Argument("mode", mode),
            f" cannot fill from an axis of {size}",
            fix=f"give at most {max(most, 0)}",
        )
    return AxisMap(axis, -before - cropped, 1, Pad(mode, kept, cropped))


class _Pad(TensorOperator):
    def describe(self, input: Operand, pad: Sequence[int], mode: Mode, value: float | None) -> Spec:
        check_operand("input", input)
        rank = len(input.shape)
        if not isinstance(mode, str) or mode not in get_args(Mode):
            raise ArgumentError(
                Argument("mode", mode),
                " is unknown",
                fix=f"give one of {', '.join(get_args(Mode))}",
            )
        if not check.is_sequence(pad) or len(pad) % 2 or len(pad) > 2 * rank:
            raise ArgumentError(
                Argument("pad", pad),
                f" for the shape {input.shape}",
                fix="give a pair for each padded axis, the last axis first",
            )
        if value is not None and not isinstance(value, (bool, np.bool_)):
            check.number("value", value)
        if value and mode != "constant":
            raise ArgumentError(
                Argument("value", value),
                " does not apply to ",
                Argument("mode", mode),
                fix="leave it out",
            )
        widths = [check.integer("pad", width, -check.INT32_MAX) for width in pad]
        axes, shape = list(identity_map(rank)), list(input.shape)
        for axis, before, after in zip(
            reversed(range(rank)), widths[::2], widths[1::2], strict=False
        ):
            shape[axis] += before + after
            if shape[axis] < 0:
                raise ArgumentError(
                    Argument("pad", pad),
                    f" crops more than the shape {input.shape} has",
                    fix="crop less",
                )
            axes[axis] = _padded(axis, input.shape[axis], before, after, mode)
        source = placeholder(input)
        whole: Expression = Read(source, tuple(axes))
        if mode == "constant" and any(axis.pad for axis in axes):
            inside = Inside(tuple(axis._replace(pad=None) for axis in axes), input.shape)
            fill = number("value", value or 0, input.dtype)
            whole = fill if 0 in input.shape else Apply("WHERE", input.dtype, (inside, whole, fill))
        return Mapped((source,), whole, tuple(shape))

    def samples(self) -> list[Sample]:
        options = [{"mode": mode} for mode in get_args(Mode)[1:]] + [{"value": 1}]
        return [Sample(2, MOVED, {"pad": (2, 3, -1, 4)} | more) for more in options]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        return {
            "pad": draws.each(rng, 2 * len(sizes), -1, 5),
            "mode": draws.pick(rng, get_args(Mode)),
        }


INDEX, PERMUTE, PAD = _Index("indexing"), _Permute("permute"), _Pad("pad")


@PAD.public
def pad(
    input: T | HostArray,
    pad: Sequence[int],
    mode: Mode = "constant",
    value: float | None = None,
    *,
    out: T | None = None,
) -> T:
    """Return the input with axes lengthened at their ends, or cropped by negative widths.

    `input` has any type and up to 5 axes. `pad` holds the widths before and after each axis, from
    the last one back. The default mode, "constant", fills with `value`, or with 0 if that is None.
    The other modes are "reflect", "replicate" and "circular".

    >>> vkops.pad(np.array([[1, 2, 3]], "uint8"), (2, 1), "reflect").tolist()
    [[3, 2, 1, 2, 3, 2]]
    """
    if is_for_pytorch(input):
        return pytorchs("nn.functional.pad", out, input, pad, mode, value)
    return PAD((input,), (pad, mode, value), out)
