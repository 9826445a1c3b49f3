"""Traces a compiled function on stand-ins that are torch tensors, with PyTorch's rules.

Whatever a graph could not do exactly as PyTorch does ends the trace, and the function then runs
call by call.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import torch

from vkops.calls import arrays, routing
from vkops.calls.device_array import AnyArray, DeviceArray
from vkops.calls.operator import Operator, Options
from vkops.device import Device
from vkops.dtypes import FLOAT32, FLOAT64, INT32, INT64
from vkops.operators.tensor.elementwise import promoted
from vkops.operators.tensor.lookup import LOOKUP
from vkops.operators.tensor.mapped import TensorOperator
from vkops.operators.tensor.methods import Methods
from vkops.support import trees
from vkops.torch.derivatives import is_differentiated
from vkops.torch.tensors import TO_TORCH
from vkops.tracing import Traced, Tracer, is_array

_METADATA = {"shape", "size", "ndim", "dim", "numel", "len", "dtype", "device", "requires_grad"}
_ROUNDED_ONCE = {"mul", "rmul", "div"}
_ARITHMETIC = {"add", "radd", "sub", "rsub", "mul", "rmul", "neg", "abs"}
_LOGIC = {"eq", "ne", "lt", "le", "gt", "ge", "and", "or", "xor", "rand", "ror", "rxor", "invert"}
# A Tensor's methods, by PyTorch's names less their underscores.
_METHODS = {name: f"__{name}__" for name in (*_ARITHMETIC, *_LOGIC, "getitem")}
_METHODS |= {"div": "__truediv__", "permute": "permute", "reshape": "reshape"}


class Declined(BaseException):
    """No `except Exception` in the traced function can catch this."""


@dataclass
class TorchResult:
    array: Any


def is_leaf(value: Any) -> bool:
    return isinstance(value, torch.Tensor) or is_array(value)


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether an array of its values is all that it is."""
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and (tensor.device.type, tensor.layout, tensor.is_nested) == ("cpu", torch.strided, False)
        and tensor.dtype in TO_TORCH.values()
        and tensor.ndim <= 5
        and not is_differentiated((tensor,))
    )


class _StandIn(torch.Tensor):
    traced: Traced

    def astype(self, dtype: Any) -> Any:
        return self.traced.astype(dtype)

    @classmethod
    def __torch_dispatch__(cls, *_: Any, **__: Any) -> NoReturn:
        raise Declined

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        name = func.__self__.__name__ if name == "__get__" else name
        name = name[2:-2] if name.startswith("__") else name
        if name in _METADATA:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs or {})
        tracer = routing.current()
        if kwargs or not isinstance(tracer, TorchTracer) or name not in {*_METHODS, "rdiv"}:
            raise Declined
        return tracer.method(name, *args)


class TorchTracer(Tracer):
    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._are_torch: set[Traced] = set()
        self._alive: weakref.WeakValueDictionary[int, _StandIn] = weakref.WeakValueDictionary()

    def _wrapped(self, traced: Traced) -> _StandIn:
        self._are_torch.add(traced)
        made = torch.Tensor._make_wrapper_subclass(
            _StandIn, traced.shape, dtype=TO_TORCH[traced.dtype]
        )
        made.traced, self._alive[id(made)] = traced, made
        return made

    def _unwrapped(self, value: Any) -> Any:
        if isinstance(value, _StandIn):
            return value.traced
        if isinstance(value, DeviceArray) or (arrays.is_torch(value) and not is_plain(value)):
            raise Declined
        if arrays.is_torch(value):
            self._are_torch.add(value := self.operand("compile: a tensor", value))
        return _as_python(value)

    def method(self, name: str, *given: Any) -> Any:
        first, *rest = map(self._unwrapped, given)
        if name == "rdiv":  # PyTorch multiplies by the reciprocal.
            return (1 / first) * rest[0]
        if name in _ROUNDED_ONCE and _is_half(first) and isinstance(rest[0], (int, float)):
            # PyTorch does not round the number to the tensor's type first.
            return self.method(name, first.astype(FLOAT32), *rest).astype(first.dtype)
        return getattr(Methods, _METHODS[name])(first, *rest)

    def __call__(
        self, operator: Operator, operands: tuple[Any, ...], options: Options, out: Any
    ) -> Any:
        given = tuple(map(self._unwrapped, operands))
        inputs = tuple(map(self.operand, operator.labels, given))
        is_torch = inputs[0] in self._are_torch
        if any(x.dtype == FLOAT64 for x in inputs) or not _agrees(operator, inputs, is_torch):
            raise Declined
        if isinstance(operator, TensorOperator):
            options = tuple(tuple(map(_as_python, x)) if type(x) is tuple else x for x in options)
        results = super().__call__(operator, inputs, options, out)
        if not is_torch:
            return results
        return (
            tuple(map(self._wrapped, results)) if type(results) is tuple else self._wrapped(results)
        )

    def run(self, fn: Callable[..., Any], given: Any, inputs: Sequence[AnyArray]) -> Any:
        try:
            results = self._results(fn, given, inputs)
        except Exception:  # If it is the function's own, it comes again.
            raise Declined from None
        if self._alive:  # The function kept one, which it expects to have values.
            raise Declined
        return results

    def _results(self, fn: Callable[..., Any], given: Any, inputs: Sequence[AnyArray]) -> Any:
        leaves, skeleton = trees.split(given, is_leaf)
        stand_ins = [
            self._wrapped(traced) if arrays.is_torch(leaf) else traced
            for leaf, traced in zip(leaves, map(self.argument, inputs), strict=True)
        ]
        args, kwargs = trees.join(skeleton, stand_ins)
        results, shape = trees.split(routing.under(self, fn, *args, **kwargs), arrays.is_array_like)
        after = trees.split((args, kwargs), is_leaf)[0]
        if [*map(id, after)] != [*map(id, stand_ins)]:  # It wrote to a list or a dict of theirs.
            raise Declined
        if not all(isinstance(result, (_StandIn, Traced)) for result in results):
            raise Declined
        marked = [TorchResult(x.traced) if isinstance(x, _StandIn) else x for x in results]
        return trees.join(shape, marked)


def _as_python(value: Any) -> Any:
    """To PyTorch, NumPy's scalars are Python's numbers."""
    return value.item() if isinstance(value, np.generic) else value


def _is_half(value: Any) -> bool:
    return isinstance(value, Traced) and TO_TORCH[value.dtype] in (torch.half, torch.bfloat16)


def _agrees(operator: Operator, inputs: Sequence[Traced], is_torch: bool) -> bool:
    """Whether vkops' rule for these operands is that of their own library."""
    if operator is LOOKUP:  # To PyTorch, bytes are a mask.
        return not is_torch or inputs[1].dtype in (INT32, INT64)
    if not isinstance(operator, TensorOperator):
        return True
    types = {x.dtype for x in inputs}
    if len(types) == 1 or not is_torch:
        return is_torch
    theirs = functools.reduce(torch.promote_types, map(TO_TORCH.__getitem__, types))
    # A tensor with no axes gives way to the others' type.
    return all(x.shape for x in inputs) and theirs == TO_TORCH[functools.reduce(promoted, types)]
