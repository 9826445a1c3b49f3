"""Registers every operator and its backward pass as `torch.ops.vkops.*`.

As in ATen, sizes are lists, and max pooling has a second op, `*_with_indices`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from vkops import arrays, calls
from vkops.bridge.tensors import empty_results, operand_of
from vkops.meta.operators import OPERATORS, Operator
from vkops.meta.spec import Spec

_SCHEMA_TYPES = {
    "Sizes": "SymInt[]",
    "OptionalSizes": "SymInt[]",
    "Sequence[int]": "SymInt[]",
    "Scales": "float[]",
    "int": "int",
    "bool": "bool",
    "str": "str",
}


def _schema_type(annotation: str) -> str:
    base, optional, _ = annotation.partition(" | None")
    return _SCHEMA_TYPES[base] + "?" * bool(optional)


def _normal(kind: str, value: Any, sizes: Sequence[int]) -> Any:
    """An argument as its schema has it, with None in a list of sizes standing for the input's."""
    if value is None or "[]" not in kind:
        return value.item() if hasattr(value, "item") else value
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, (tuple, list)):
        value = [value] * len(sizes)
    return [sizes[axis] if item is None else item for axis, item in enumerate(value)]


def _define(name: str, operator: Operator, parameters: dict[str, str], **fixed: bool) -> Any:
    """An op whose parameters are the operands, any positional ones, and then the options."""
    count = len(operator.operands)

    def split(values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        named: dict[str, Any] = dict(zip(parameters, values[count:], strict=True)) | fixed
        return (tuple(named.pop("input_shape")),) if "input_shape" in named else (), named

    def describe(values: Sequence[Any]) -> Spec:
        return operator.describe(list(map(operand_of, values[:count])), *split(values))

    def fake(*values: Any) -> Any:
        results = empty_results(describe(values), values[0])
        return tuple(results) if fixed else results[0]

    def real(*values: Any) -> Any:
        spec = describe(values)
        calls.check_room(operator.name, spec, None)
        results = empty_results(spec, values[0])
        views = [arrays.as_array("out", result) for result in results]
        calls.call(operator, values[:count], *split(values), views)
        return tuple(results) if fixed else results[0]

    declared = [f"Tensor {operand}" for operand in operator.operands]
    declared += [f"{kind} {parameter}" for parameter, kind in parameters.items()]
    schema = f"({', '.join(declared)}) -> {'(Tensor, Tensor)' if fixed else 'Tensor'}"
    op = torch.library.custom_op(
        f"vkops::{name}", real, mutates_args=(), device_types="cpu", schema=schema
    )
    op.register_fake(fake)
    return op


class _Ops:
    """One operator's ops, tied together by autograd."""

    def __init__(self, operator: Operator) -> None:
        name, self._operator = operator.name, operator
        self.rank, self.is_max_pool = operator.rank, operator.is_max_pool
        self.defaults = {key: option.default for key, option in operator.options.items()}
        self.kinds = {
            key: _schema_type(option.annotation)
            for key, option in operator.options.items()
            if key != "return_indices"
        }
        self.forward = _define(name, operator, self.kinds)
        self.forward.register_autograd(self._gradient, setup_context=self._save)
        self.backward = _define(
            f"{name}_backward", operator.backward, {"input_shape": "SymInt[]"} | self.kinds
        )
        self.backward.register_autograd(self._second_gradient, setup_context=self._save_backward)
        if self.is_max_pool:
            self.with_indices = _define(
                f"{name}_with_indices", operator, self.kinds, return_indices=True
            )
            self.with_indices.register_autograd(self._gradient, setup_context=self._save)

    def _named(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        return {**self.defaults, **dict(zip(self.defaults, args, strict=False)), **kwargs}

    def options(
        self, shape: Sequence[int], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> list[Any]:
        named, sizes = self._named(args, kwargs), shape[-self.rank :] if self.rank else shape[2:]
        return [_normal(kind, named[key], sizes) for key, kind in self.kinds.items()]

    def call(self, operands: Sequence[Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        options = self.options(operands[0].shape, args, kwargs)
        returns_indices = self._named(args, kwargs).get("return_indices")
        trains = torch.is_grad_enabled() and operands[0].requires_grad
        if not (returns_indices or (self.is_max_pool and trains)):
            return self.forward(*operands, *options)
        results = self.with_indices(*operands, *options)
        return results if returns_indices else results[0]

    def _save(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        count = len(self._operator.operands)
        ctx.shape, ctx.options = list(inputs[0].shape), inputs[count:]
        ctx.has_indices = isinstance(output, tuple) or not self.is_max_pool
        kept = output[1:] if isinstance(output, tuple) else inputs[1:count]
        ctx.save_for_backward(*(kept if ctx.has_indices else inputs[:1]))

    def _gradient(self, ctx: Any, gradient: torch.Tensor, *_: Any) -> tuple[Any, ...]:
        indices = ctx.saved_tensors
        if not ctx.has_indices:
            indices = self.with_indices(indices[0].detach(), *ctx.options)[1:]
        result = self.backward(gradient, *indices, ctx.shape, *ctx.options)
        return result, *[None] * (len(ctx.needs_input_grad) - 1)

    def _save_backward(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        count = len(self._operator.backward.operands)
        ctx.options = inputs[count + 1 :]
        ctx.save_for_backward(*inputs[1:count])

    def _second_gradient(self, ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        """A backward pass is linear, and its transpose is the forward one with the same indices."""
        if self.is_max_pool:
            result = _pick(gradient, ctx.saved_tensors[0], self.rank or 0)
        else:
            result = self.forward(gradient, *ctx.saved_tensors, *ctx.options)
        return result, *[None] * (len(ctx.needs_input_grad) - 1)


def _pick(values: torch.Tensor, indices: torch.Tensor, rank: int) -> Any:
    """The values at the indices: unpooling's backward pass, with a window that fits their sizes."""
    padding = list(indices.shape[-rank:])
    kernel = [size + pooled + 1 for size, pooled in zip(values.shape[-rank:], padding, strict=True)]
    unpool = getattr(torch.ops.vkops, f"max_unpool{rank}d_backward")
    return unpool(values, indices, list(indices.shape), kernel, [1] * rank, padding, None)


class _BackwardOps:
    def __init__(self, ops: _Ops) -> None:
        self._ops = ops

    def call(self, operands: Sequence[Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        options = self._ops.options(args[0], (), kwargs)
        return self._ops.backward(*operands, list(args[0]), *options)


BINDINGS: dict[str, _Ops | _BackwardOps] = {}
for _operator in OPERATORS.values():
    BINDINGS[_operator.name] = _ops = _Ops(_operator)
    BINDINGS[_operator.backward.name] = _BackwardOps(_ops)
