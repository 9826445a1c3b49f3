"""Makes calls on torch tensors, through `torch.library` if autograd, compile or export needs it."""

from __future__ import annotations

from typing import Any

import torch
from torch.overrides import handle_torch_function, has_torch_function

from vkops.calls import arrays, checks, eager
from vkops.calls.operator import Operator, Options
from vkops.errors import Argument, ArgumentError, ArgumentTypeError
from vkops.torch import derivatives, jit, modes
from vkops.torch.arguments import normal
from vkops.torch.castable import Castable
from vkops.torch.library import BY_OPERATOR, compute
from vkops.torch.tensors import operand_of


def _check(operator: Operator, operands: tuple[Any, ...], options: Options) -> None:
    for label, operand in zip(operator.labels, operands, strict=True):
        if not isinstance(operand, torch.Tensor):
            raise ArgumentTypeError(
                Argument(label), f" is a {type(operand).__name__}", fix="give a torch.Tensor"
            )
        arrays.check_torch(label, operand, ("cpu", "meta"))
    operator.check(list(map(operand_of, operands)), options)


def call(operator: Operator, operands: tuple[Any, ...], options: Options, out: Any) -> Any:
    """Run an operator on torch tensors, and return torch tensors."""
    if out is None and not torch.compiler.is_compiling() and modes.are_unwatched(operands):
        # Going through PyTorch's dispatcher would triple the call's cost.
        return compute(operator, operands, options)
    if any(isinstance(x, Castable) for x in operands) and has_torch_function(operands):
        # The mode of a compiled function takes the whole call.
        return handle_torch_function(operator, operands, operands, options, out)
    tracing = not torch.compiler.is_compiling() and jit.is_tracing()
    if not torch.compiler.is_compiling() and not tracing:
        # The call is checked first, since the op's schema would refuse a bad argument in PyTorch's
        # words.
        _check(operator, operands, options)
    if out is not None:
        return _into(operator, operands, options, out)
    binding, shape = BY_OPERATOR[operator.key], operands[0].shape
    sizes = shape[-operator.rank :] if operator.rank else shape[2:]
    if binding.with_indices and options[-1]:
        binding = binding.with_indices
    # The op has no switch for indices. PyTorch 2.6 cannot trace a zip of unequal lengths.
    pairs = zip(binding.options, options[: len(binding.options)], strict=True)
    values = [normal(option, value, sizes, tracing) for option, value in pairs]
    return jit.call(binding.name, operands, values) if tracing else binding.op(*operands, *values)


def _into(operator: Operator, operands: tuple[Any, ...], options: Options, out: Any) -> Any:
    """Run a call that has `out`, which cannot carry gradients."""
    outs = checks.destinations(out)
    written = [target for target in outs if isinstance(target, torch.Tensor)]
    if derivatives.is_differentiated((*operands, *written)):
        raise ArgumentError(
            Argument(f"{operator.name}: out"),
            " cannot carry gradients",
            fix="leave it out, or use no_grad",
        )
    views = [arrays.as_array(f"{operator.name}: out", x) if arrays.is_torch(x) else x for x in outs]
    eager.call(operator, operands, options, views)
    torch.autograd.graph.increment_version(written)
    return outs if len(outs) > 1 else outs[0]
