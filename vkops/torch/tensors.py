"""Describes, allocates and casts torch tensors, real or fake."""

from __future__ import annotations

from typing import Any

import torch

from vkops import dtypes
from vkops.calls.spec import Operand, Spec
from vkops.errors import ArgumentTypeError
from vkops.operators.tensor.elementwise import CAST

TO_TORCH = {dtype: getattr(torch, dtypes.name_of(dtype)) for dtype in dtypes.MOVED}
_FROM_TORCH = {theirs: ours for ours, theirs in TO_TORCH.items()}
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


def operand_of(tensor: torch.Tensor) -> Operand:
    if tensor.dtype not in _FROM_TORCH:
        raise ArgumentTypeError(
            f"no operator takes a tensor of type {tensor.dtype}", fix="cast it with .float()"
        )
    return Operand(tuple(tensor.shape), _FROM_TORCH[tensor.dtype])


def memory_format(like: torch.Tensor) -> torch.memory_format:
    """Return how a result lies in memory: channels-last if its first operand does."""
    if like.ndim in _CHANNELS_LAST and like.stride(1) == 1 and like.stride(-1) > 1:
        return _CHANNELS_LAST[like.ndim]
    return torch.contiguous_format


def empty_results(spec: Spec, like: torch.Tensor) -> list[torch.Tensor]:
    """Return an uninitialised tensor for each result, in the memory format of `like`."""
    order = memory_format(like)
    return [
        torch.empty(shape, dtype=TO_TORCH[dtype], device=like.device, memory_format=order)
        for shape, dtype in spec.results
    ]


def astype(tensor: torch.Tensor, dtype: Any) -> torch.Tensor:
    """Cast a torch tensor as `Tensor.astype` does: floats saturate as integers, and NaN gives 0."""
    if torch.overrides.has_torch_function_unary(tensor):
        return torch.overrides.handle_torch_function(astype, (tensor,), tensor, dtype)
    wanted = TO_TORCH[CAST.check([Operand((), dtypes.FLOAT32)], (dtype,)).results[0].dtype]
    if not tensor.is_floating_point() or wanted.is_floating_point or wanted == torch.bool:
        return tensor.to(wanted, copy=True)
    limits, values = torch.iinfo(wanted), tensor.detach().double().nan_to_num()
    is_high = values >= float(limits.max)
    inside = values.clamp(min=float(limits.min)).masked_fill(is_high, 0).to(wanted)
    return torch.where(is_high, inside.new_full((), limits.max), inside)
