"""Calls on `torch.Tensor`s. They go through `torch.library`, for autograd, compile and export."""

from __future__ import annotations

from typing import Any

import torch

from vkops import arrays, calls
from vkops.bridge.library import BINDINGS
from vkops.bridge.tensors import operand_of
from vkops.errors import ArgumentError, ArgumentTypeError
from vkops.meta.operators import Operator


def call(
    operator: Operator,
    operands: tuple[Any, ...],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    out: Any,
) -> Any:
    if not torch.compiler.is_compiling():
        # Checked first, since the op's schema would refuse a bad argument in PyTorch's words.
        for label, operand in zip(operator.labels, operands, strict=True):
            if not isinstance(operand, torch.Tensor):
                raise ArgumentTypeError(
                    f"{label} is a {type(operand).__name__}; give a torch.Tensor"
                )
            arrays.check_torch(label, operand)
            if torch.autograd.forward_ad.unpack_dual(operand).tangent is not None:
                raise ArgumentError(f"{label} has a forward-mode tangent; use reverse mode")
        operator.describe(list(map(operand_of, operands)), args, kwargs)
    if out is not None:
        return _into(operator, operands, args, kwargs, out)
    return BINDINGS[operator.name].call(operands, args, kwargs)


def _into(
    operator: Operator,
    operands: tuple[Any, ...],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    out: Any,
) -> Any:
    outs = arrays.destinations(out)
    written = [target for target in outs if isinstance(target, torch.Tensor)]
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (*operands, *written)):
        raise ArgumentError(
            f"{operator.name}: out cannot carry gradients; leave it out, or use no_grad"
        )
    views = [arrays.as_array(f"{operator.name}: out", x) if arrays.is_torch(x) else x for x in outs]
    calls.call(operator, operands, args, kwargs, views)
    torch.autograd.graph.increment_version(written)
    return outs if len(outs) > 1 else outs[0]
