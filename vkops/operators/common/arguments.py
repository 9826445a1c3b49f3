"""Checks of single arguments. Each error names the argument, its value and the fix."""

from __future__ import annotations

import numbers
import operator
from typing import Any, get_args

import numpy as np

from vkops.dtypes import Shape
from vkops.errors import Argument, ArgumentError, ArgumentTypeError

INT32_MAX = (1 << 31) - 1


def is_sequence(value: object) -> bool:
    return isinstance(value, (tuple, list)) or getattr(value, "ndim", None) == 1


def is_unset(value: Any) -> bool:
    """Return whether a value is None or an empty sequence, as PyTorch's default stride is."""
    return value is None or (is_sequence(value) and len(value) == 0)


def per_axis(name: str, value: Any, rank: int, *, spread: bool = False) -> tuple[Any, ...]:
    """Return one value for each axis. With `spread`, a sequence of one serves every axis too."""
    if not is_sequence(value):
        return (value,) * rank
    if len(value) != rank and not (spread and len(value) == 1):
        raise ArgumentError(
            Argument(name, value),
            f" has {len(value)} values for {rank} spatial {'axis' if rank == 1 else 'axes'}",
            fix="give one number, or one for each axis",
        )
    return tuple(value) * (rank // len(value))


def integer(name: str, value: Any, least: int, most: int = INT32_MAX) -> int:
    """Return a value as an integer, and refuse it unless it is from `least` to `most`."""
    if type(value).__name__ == "SymInt":  # torch.compile's sizes must stay symbolic.
        return value
    try:
        if isinstance(value, (bool, np.bool_)):
            raise TypeError
        whole = operator.index(value)
    except TypeError:
        raise ArgumentTypeError(
            Argument(name), f" holds {value!r}, a {type(value).__name__}", fix="give an integer"
        ) from None
    if not least <= whole <= most:
        raise ArgumentError(
            Argument(name), f" holds {whole}", fix=f"give a value from {least} to {most}"
        )
    return whole


def integers(name: str, value: Any, rank: int, least: int, *, spread: bool = False) -> Shape:
    """Return an integer of at least `least` for each axis."""
    if type(value) is int and least <= value <= INT32_MAX:  # This is the commonest case.
        return (value,) * rank
    return tuple(integer(name, item, least) for item in per_axis(name, value, rank, spread=spread))


def number(name: str, value: Any) -> float:
    if getattr(value, "shape", None) == ():
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise ArgumentTypeError(
            Argument(name), f" holds {value!r}, a {type(value).__name__}", fix="give a number"
        )
    try:
        return float(value)
    except OverflowError:
        raise ArgumentError(
            Argument(name), " holds a number past 1.8e308", fix="give a smaller one"
        ) from None


def scale(name: str, value: Any) -> float:
    """Return a scale factor as a float, and refuse it unless it is above 0 and fits in 31 bits."""
    if not 0 < number(name, value) <= INT32_MAX:
        raise ArgumentError(
            Argument(name), f" holds {value!r}", fix=f"give a number above 0, up to {INT32_MAX}"
        )
    return float(value)


def flag(name: str, value: Any) -> bool:
    """Return a value as a bool. As in PyTorch, it may be None, an integer or a scalar tensor."""
    if type(value) is not bool and not (
        value is None or isinstance(value, numbers.Integral) or getattr(value, "shape", None) == ()
    ):
        raise ArgumentTypeError(
            Argument(name, value), f" is a {type(value).__name__}", fix="give True or False"
        )
    return bool(value)


def choice(name: str, value: Any, literal: Any) -> Any:
    """Return a value if it is one of the strings of a `Literal` type, and otherwise refuse it."""
    if not isinstance(value, str) or value not in get_args(literal):
        raise ArgumentError(
            Argument(name, value), " is unknown", fix=f"give one of {', '.join(get_args(literal))}"
        )
    return value


def sizes_in(name: str, values: Any) -> Shape:
    """Check that each of these values can be the size of an axis, and return them as a shape."""
    return tuple([integer(name, size, 0, most=1 << 62) for size in values])


def shape_of(name: str, value: Any) -> Shape:
    """Return the shape of an array. A value that is a shape itself is checked and returned."""
    shape = getattr(value, "shape", value)
    if not isinstance(shape, (tuple, list)):
        raise ArgumentTypeError(
            Argument(name), f" is a {type(value).__name__}", fix="give an array or its shape"
        )
    return sizes_in(f"{name}'s shape", shape)


def split_shape(shape: Shape, rank: int, *, needs_channels: bool = True) -> tuple[Shape, Shape]:
    """Return the input's leading sizes and its spatial sizes."""
    if len(shape) not in (rank + 1, rank + 2):
        axes = ", ".join("DHW"[-rank:])
        raise ArgumentError(
            Argument("input"),
            f" has shape {shape}",
            fix=f"give one of (N, C, {axes}), (C, {axes}) or ({axes})",
        )
    if 0 in shape[-rank - needs_channels :]:
        raise ArgumentError(
            Argument("input"), f" has shape {shape}", fix="only its batch may be empty"
        )
    return shape[:-rank], shape[-rank:]


def axis(name: str, value: Any, shape: Shape) -> int:
    """Return an axis of `shape` counted from 0. A negative one counts from the end."""
    if not shape:
        raise ArgumentError(
            Argument(name, value), ", but the input has no axes", fix="give it one with [None]"
        )
    return integer(name, value, -len(shape), len(shape) - 1) % len(shape)
