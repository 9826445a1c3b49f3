"""An operator's options as a schema declares them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from vkops.calls.options import Option

_ELEMENTS = {int: "int", float: "float", bool: "bool", str: "str"}
_ARRAYS = (torch.Tensor, np.ndarray, np.generic)  # `torch.compile` refuses `hasattr` on a symbol.


def schema_type(option: Option) -> str:
    """As in ATen, sizes are lists, and may be symbolic."""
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


def normal(option: Option, value: Any, sizes: Sequence[int], tracing: bool = False) -> Any:
    """None in a list of sizes stands for the input's."""
    if value is None and option.is_optional:
        return None
    if not option.is_list:
        return _scalar(option.element, value, tracing)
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
