"""Which of PyTorch's calls a graph can make, with the result that PyTorch would give."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from vkops.calls.operator import Operator
from vkops.dtypes import FLOAT32, FLOAT64, INT32, INT64
from vkops.operators import OPERATORS
from vkops.operators.tensor.elementwise import promoted
from vkops.operators.tensor.lookup import LOOKUP
from vkops.operators.tensor.mapped import TensorOperator, number
from vkops.operators.tensor.methods import Methods
from vkops.operators.tensor.topk import stable_topk
from vkops.support import trees
from vkops.torch.derivatives import is_differentiated
from vkops.torch.tensors import TO_TORCH
from vkops.tracing import Traced

# Methods go by PyTorch's names, less their underscores.
METADATA = {"shape", "size", "ndim", "dim", "numel", "len", "dtype", "device"}
VIEWS = {"getitem", "permute", "reshape"}
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
_LOGIC = {"and", "or", "xor", "rand", "ror", "rxor", "invert"}
_NAMES = "where", "clamp", "argmax", "amax", "cat", "sigmoid", "pixel_shuffle", "pixel_unshuffle"
# What vkops' own functions call on torch tensors.
_FUNCTIONS = {getattr(torch, name): name for name in _NAMES}
_FUNCTIONS |= {torch.nn.functional.pad: "pad", stable_topk: "topk"}


def _unrounded(method: Callable[..., Any], first: Traced, other: Any) -> Any:
    """PyTorch multiplies or divides halves by a number without rounding it to a half first."""
    if isinstance(other, Traced) or TO_TORCH[first.dtype] not in (torch.half, torch.bfloat16):
        return method(first, other)
    return method(first.astype(FLOAT32), other).astype(first.dtype)


def _compared(method: Callable[..., Any], first: Traced, other: Any) -> Any:
    if type(other) is int:  # PyTorch wraps one that the type cannot hold, and this refuses it.
        number("other", other, first.dtype)
    return method(first, other)


def _method(name: str) -> Callable[..., Any]:
    return getattr(Methods, f"__{name}__")


_METHODS: dict[str, Callable[..., Any]] = {
    **{
        name: _method(name)
        for name in (*_LOGIC, "add", "radd", "sub", "rsub", "neg", "abs", "getitem")
    },
    **{name: functools.partial(_compared, _method(name)) for name in _COMPARISONS},
    **dict.fromkeys(("mul", "rmul"), functools.partial(_unrounded, Methods.__mul__)),
    "div": functools.partial(_unrounded, Methods.__truediv__),
    "rdiv": lambda first, other: _unrounded(Methods.__mul__, 1 / first, other),
    "permute": Methods.permute,
    "reshape": Methods.reshape,
}


def name_of(func: Any) -> str:
    name = getattr(func, "__name__", "")
    name = func.__self__.__name__ if name == "__get__" else name
    return name[2:-2] if name.startswith("__") else name


def equivalent(func: Any, first: Any) -> Callable[..., Any] | None:
    """vkops' own function for one of PyTorch's, given its first argument."""
    if func in _FUNCTIONS:
        return OPERATORS[_FUNCTIONS[func]].function
    is_method = getattr(func, "__qualname__", "").startswith(("Tensor.", "TensorBase."))
    return _METHODS.get(name_of(func)) if is_method and isinstance(first, torch.Tensor) else None


def in_python_numbers(tree: Any) -> Any:
    """To PyTorch, NumPy's scalars are Python's numbers."""
    scalars, skeleton = trees.split(tree, lambda leaf: isinstance(leaf, np.generic))
    return trees.join(skeleton, [scalar.item() for scalar in scalars]) if scalars else tree


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether an array of its values is all that it is."""
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and (tensor.device.type, tensor.layout, tensor.is_nested) == ("cpu", torch.strided, False)
        and tensor.dtype in TO_TORCH.values()
        and tensor.ndim <= 5
        and not is_differentiated((tensor,))
    )


def agrees(operator: Operator, inputs: Sequence[Any]) -> bool:
    """Whether vkops' rule for these operands is PyTorch's."""
    if not all(isinstance(x, Traced) and x.dtype != FLOAT64 for x in inputs):
        return False
    if operator is LOOKUP:  # To PyTorch, bytes are a mask.
        return inputs[1].dtype in (INT32, INT64)
    types = {x.dtype for x in inputs}
    if len(types) == 1 or not isinstance(operator, TensorOperator):
        return True
    theirs = functools.reduce(torch.promote_types, map(TO_TORCH.__getitem__, types))
    # A tensor with no axes gives way to the others' type.
    return all(x.shape for x in inputs) and theirs == TO_TORCH[functools.reduce(promoted, types)]
