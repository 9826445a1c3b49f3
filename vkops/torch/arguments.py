"""Converts an operator's options to and from the forms that an op's schema declares."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import torch

from vkops.calls.operator import Operator
from vkops.calls.options import Option

_ELEMENTS = {int: "int", float: "float", bool: "bool", str: "str", Real: "Scalar"}
_SAME = -1
_ARRAYS = (torch.Tensor, np.ndarray, np.generic)  # `torch.compile` refuses `hasattr` on a symbol.


def schema_type(option: Option) -> str:
    """Return an option's type in a schema. As in ATen, sizes are lists, and may be symbolic."""
    element = "SymInt" if option.is_list and option.element is int else _ELEMENTS[option.element]
    return element + "[]" * option.is_list + "?" * option.is_optional


def _scalar(element: type, value: Any, tracing: bool) -> Any:
    if tracing and isinstance(value, torch.Tensor):
        return value
    if element is bool:
        return bool(value)
    if element is float:
        return float(value)
    return value.item() if isinstance(value, _ARRAYS) else value


def _flat_padding(padding: Any, rank: int) -> Any:
    """Return padding as a flat list, with -1 for "same" and two numbers for each axis's pair."""
    if isinstance(padding, str):
        return [_SAME]
    padding = padding.tolist() if isinstance(padding, np.ndarray) else padding
    if not isinstance(padding, (tuple, list)) or not any(
        isinstance(x, (tuple, list)) for x in padding
    ):
        return padding
    pairs = [x if isinstance(x, (tuple, list)) else (x, x) for x in padding]
    return [side for pair in pairs * (rank // len(pairs)) for side in pair]


def from_schema(operator: Operator, values: Sequence[Any]) -> tuple[Any, ...]:
    """Return an op's options as the operator takes them."""
    found, rank = list(values), operator.rank or 0
    for position, (option, value) in enumerate(zip(operator.options, values, strict=False)):
        if option.takes_pairs and len(value) == 2 * rank:
            found[position] = list(zip(value[::2], value[1::2], strict=True))
        elif option.takes_pairs and len(value) == 1 and value[0] == _SAME:
            found[position] = "same"
    return tuple(found)


def normal(option: Option, value: Any, sizes: Sequence[int], tracing: bool = False) -> Any:
    """Return an option's value in the form that its schema takes.

    None in a list of sizes stands for the input's size along that axis.
    """
    if value is None and option.is_optional:
        return None
    if not option.is_list:
        return _scalar(option.element, value, tracing)
    if option.takes_pairs:
        value = _flat_padding(value, len(sizes))
    if not isinstance(value, (tuple, list)):
        value = (
            list(value.reshape(-1))
            if isinstance(value, _ARRAYS) and value.ndim
            else [value] * len(sizes)
        )
    return [
        sizes[axis] if item is None else _scalar(option.element, item, tracing)
        for axis, item in enumerate(value)
    ]
