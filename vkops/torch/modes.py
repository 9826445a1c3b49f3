"""Tells whether anything in PyTorch has to see a call. If not, vkops can just compute it."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from vkops.torch import castable, jit
from vkops.torch.derivatives import is_differentiated
from vkops.torch.tensors import TO_TORCH

_PLAIN = {torch.Tensor, torch.nn.Parameter, castable.subclass(torch.Tensor)}


def is_ordinary() -> bool:
    """Return whether PyTorch would just compute, with no tracer, transform or mode at work."""
    return not (
        jit.is_tracing()
        or torch.is_autocast_enabled("cpu")
        or torch.get_default_dtype() != torch.float32
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
    )


def is_plain(tensor: torch.Tensor) -> bool:
    """Return whether a tensor is no more than an array of its values."""
    return (
        type(tensor) in _PLAIN
        and (tensor.is_cpu, tensor.layout, tensor.is_nested) == (True, torch.strided, False)
        and tensor.dtype in TO_TORCH.values()
        and tensor.ndim <= 5
        and not is_differentiated((tensor,))
    )


def are_unwatched(tensors: Sequence[torch.Tensor]) -> bool:
    """Return whether nothing in PyTorch needs to see a call on these tensors."""
    is_watched = torch.overrides.has_torch_function(tensors) or not is_ordinary()
    return not is_watched and all(map(is_plain, tensors))
