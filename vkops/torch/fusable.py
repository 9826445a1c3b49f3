"""Decides which of PyTorch's calls a graph can make with the result that PyTorch would give."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, NamedTuple

import numpy as np
import torch

from vkops.calls.operator import Operator, Options
from vkops.calls.routing import Interpreter
from vkops.dtypes import FLOAT32, FLOAT64, INT32, INT64, WIDE_INTEGERS
from vkops.operators import OPERATORS
from vkops.operators.tensor.elementwise import brings_floats, promoted
from vkops.operators.tensor.lookup import LOOKUP
from vkops.operators.tensor.mapped import TensorOperator, number
from vkops.operators.tensor.methods import Methods
from vkops.operators.tensor.topk import stable_topk
from vkops.support import trees
from vkops.torch.modes import is_ordinary
from vkops.torch.tensors import TO_TORCH, astype
from vkops.tracer import Traced, Tracer


def _size(traced: Traced, dim: int | None = None) -> Any:
    return torch.Size(traced.shape) if dim is None else traced.shape[dim]


# These tables name methods as `name_of` does, which is without their double underscores.
METADATA: dict[str, Callable[..., Any]] = {
    "shape": lambda x: torch.Size(x.shape),
    "size": _size,
    "ndim": lambda x: x.ndim,
    "dim": lambda x: x.ndim,
    "numel": lambda x: math.prod(x.shape),
    "len": len,
    "dtype": lambda x: TO_TORCH[x.dtype],
    "device": lambda x: torch.device("cpu"),
}
COPIES = {"reduce_ex", "deepcopy", "repr"}
VIEWS = {"getitem", "permute", "reshape"}
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
_LOGIC = {"and", "or", "xor", "rand", "ror", "rxor", "invert"}
_NAMES = "where", "clamp", "argmax", "amax", "cat", "sigmoid", "pixel_shuffle", "pixel_unshuffle"
# These are the PyTorch functions that vkops' own functions call on torch tensors.
_FUNCTIONS = {getattr(torch, name): name for name in _NAMES}
_FUNCTIONS |= {torch.nn.functional.pad: "pad", stable_topk: "topk"}


class CannotFuse(Exception):
    """The graph would not give PyTorch's result."""


class State(NamedTuple):
    """The part of PyTorch's state under which a trace may start, and a replay has to run."""

    trains: bool
    is_inference: bool

    @classmethod
    def now(cls) -> State:
        return cls(torch.is_grad_enabled(), torch.is_inference_mode_enabled())

    def replay(self, make: Callable[[], None]) -> None:
        """Run `make` under this state, whatever the function has changed since it was taken."""

        def as_before() -> None:
            with torch.inference_mode(self.is_inference), torch.no_grad():
                make()

        if is_ordinary():
            return as_before()
        # Only the default type is global. A new thread has no transform, mode or autocast.
        default = torch.get_default_dtype()
        try:
            torch.set_default_dtype(torch.float32)
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(copy_context().run, as_before).result()
        finally:
            torch.set_default_dtype(default)


def _unrounded(method: Callable[..., Any], first: Traced, other: Any) -> Any:
    """Multiply or divide as PyTorch does, which does not round a number to a 16-bit float first."""
    if isinstance(other, Traced) or TO_TORCH[first.dtype] not in (torch.half, torch.bfloat16):
        return method(first, other)
    return method(first.astype(FLOAT32), other).astype(first.dtype)


def _compared(method: Callable[..., Any], first: Traced, other: Any) -> Any:
    """Compare as PyTorch does, or raise an error where the two would differ."""
    # PyTorch wraps an integer that the type cannot hold, so this refuses such a one.
    if type(other) is int:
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
    """Return the name of a PyTorch function, method or property, without double underscores."""
    name = getattr(func, "__name__", "")
    name = func.__self__.__name__ if name == "__get__" else name
    return name[2:-2] if name.startswith("__") else name


def equivalent(func: Any, args: Sequence[Any]) -> Callable[..., Any]:
    """Return vkops' own function for one of PyTorch's. `args` has a gap for each tensor."""
    if not (args and is_ordinary()):
        raise CannotFuse
    if isinstance(func, Operator):
        return func
    if func is astype:
        return Methods.astype
    if func in _FUNCTIONS:
        return OPERATORS[_FUNCTIONS[func]].function
    is_method = getattr(func, "__qualname__", "").startswith(("Tensor.", "TensorBase."))
    if not (is_method and args[0] is trees.Gap and name_of(func) in _METHODS):
        raise CannotFuse
    return _METHODS[name_of(func)]


def for_graph(skeleton: Any, operands: list[Traced]) -> Any:
    """Fill a call's gaps with placeholders. To PyTorch, NumPy's scalars are Python's numbers."""
    remaining = iter(operands)
    return trees.mapped(
        skeleton,
        lambda leaf: leaf is trees.Gap or isinstance(leaf, np.generic),
        lambda leaf: next(remaining) if leaf is trees.Gap else leaf.item(),
    )


def _agrees(operator: Operator, inputs: Sequence[Any], options: Options) -> bool:
    """Return whether vkops treats these operands as PyTorch does."""
    if not all(isinstance(x, Traced) and x.dtype != FLOAT64 for x in inputs):
        return False
    if operator is LOOKUP:  # PyTorch takes an index of bytes as a mask.
        return inputs[1].dtype in (INT32, INT64)
    types = {x.dtype for x in inputs}
    if types & {*WIDE_INTEGERS} and brings_floats(operator, options):
        return False  # vkops would reach float64, and PyTorch stays in float32.
    if len(types) == 1 or not isinstance(operator, TensorOperator):
        return True
    theirs = functools.reduce(torch.promote_types, map(TO_TORCH.__getitem__, types))
    # A tensor with no axes gives way to the others' type.
    return all(x.shape for x in inputs) and theirs == TO_TORCH[functools.reduce(promoted, types)]


def guarded(tracer: Tracer) -> Interpreter:
    """Return an interpreter that records only the calls on which vkops and PyTorch agree."""

    def record(operator: Operator, operands: tuple[Any, ...], options: Options, out: Any) -> Any:
        if not _agrees(operator, operands, options):
            raise CannotFuse
        return tracer(operator, operands, options, out)

    return record
