"""Gives an op its operator's derivatives, for autograd, forward mode and `torch.func` alike.

`torch.library.register_autograd` serves only the first. This is how `torch.func` itself runs an
`autograd.Function` at one level of its transforms.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from vkops.calls import routing
from vkops.calls.operator import Operator, Saved
from vkops.torch.arguments import from_schema


def is_differentiated(tensors: tuple[torch.Tensor, ...]) -> bool:
    """Return whether autograd or forward mode is tracking any of these tensors."""
    trains = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    return trains or any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors)


def below_autograd(op: Any, keyset: Any, *values: Any) -> Any:
    """Call an op again, past the autograd stage of PyTorch's dispatcher."""
    with torch._C._AutoDispatchBelowAutograd():
        return op.redispatch(keyset & torch._C._after_autograd_keyset, *values)


def differentiable(op: Any, operator: Operator, fixed: tuple[Any, ...]) -> Callable[..., Any]:
    """Return a function that calls the op and records its derivatives.

    The function takes a key set and the op's arguments. `fixed` holds the options that the op's
    name settles.
    """
    count = len(operator.operands)

    def rule(method: Callable[..., Any], ctx: Any, given: Any) -> Any:
        saved = Saved(ctx.saved_tensors, ctx.shapes, ctx.options, ctx.needs_input_grad[1:])
        return routing.under(routing.to_torch, method, given, saved)

    def forward(keyset: Any, *values: Any) -> Any:
        # An outer level of `torch.func` may be differentiating too.
        with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):
            return below_autograd(op, keyset, *values)

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        operands, results = (
            inputs[1 : count + 1],
            output if isinstance(output, tuple) else (output,),
        )
        ctx.shapes = tuple(x.shape for x in operands)
        ctx.options = (*from_schema(operator, inputs[count + 1 :]), *fixed)
        ctx.mark_non_differentiable(*(x for x in results if not x.is_floating_point()))
        ctx.result_count, kept = len(results), operator.saved(operands, results)
        ctx.save_for_backward(*kept)
        ctx.save_for_forward(*kept)

    def backward(ctx: Any, gradient: torch.Tensor, *_: Any) -> tuple[Any, ...]:
        found = None, *rule(operator.vjp, ctx, gradient)
        return *found, *[None] * (len(ctx.needs_input_grad) - len(found))

    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        tangent = rule(operator.jvp, ctx, tangents[:count])
        return tangent if ctx.result_count == 1 else (tangent, *[None] * (ctx.result_count - 1))

    parts: list[Any] = [forward, setup_context, backward, jvp]
    methods = {part.__name__: staticmethod(part) for part in parts}
    function: Any = type(op.name(), (torch.autograd.function._SingleLevelFunction,), methods)

    def apply(*arguments: Any) -> Any:
        with enable_single_level_autograd_function():
            return function.apply(*arguments)

    return apply
