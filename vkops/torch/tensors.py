"""Describing and allocating `torch.Tensor`s, real or fake."""

from __future__ import annotations

import torch

from vkops import dtypes
from vkops.calls.spec import Operand, Spec
from vkops.dtypes import Array
from vkops.errors import ArgumentTypeError

TO_TORCH = {dtype: getattr(torch, dtypes.name_of(dtype)) for dtype in dtypes.MOVED}
_FROM_TORCH = {theirs: ours for ours, theirs in TO_TORCH.items()}
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def operand_of(tensor: torch.Tensor) -> Operand:
    if tensor.dtype not in _FROM_TORCH:
        raise ArgumentTypeError(
            f"no operator takes a tensor of type {tensor.dtype}; cast it with .float()"
        )
    return Operand(tuple(tensor.shape), _FROM_TORCH[tensor.dtype])


def empty_results(spec: Spec, like: torch.Tensor) -> list[torch.Tensor]:
    """Channels-last if `like` is."""
    order = torch.contiguous_format
    if like.ndim in _CHANNELS_LAST and like.stride(1) == 1 and like.stride(-1) > 1:
        order = _CHANNELS_LAST[like.ndim]
    return [
        torch.empty(shape, dtype=TO_TORCH[dtype], device=like.device, memory_format=order)
        for shape, dtype in spec.results
    ]


def from_array(array: Array) -> torch.Tensor:
    if array.dtype == dtypes.BFLOAT16:
        return torch.from_numpy(array.view("uint16")).view(torch.bfloat16)
    return torch.from_numpy(array)
