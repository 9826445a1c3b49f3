"""Gives a compiled function's own torch tensors `.astype`, for as long as the function runs."""

from __future__ import annotations

import functools
import weakref
from typing import Any

import torch

from vkops.torch.tensors import astype


class Castable:
    __slots__ = ()
    astype = astype


@functools.cache
def subclass(kind: type, mixin: type = Castable) -> type:
    """Return a subclass of `kind` that only adds the mixin.

    For `torch.Tensor` itself, results of calls on the subclass are plain tensors, as a parameter's
    are.
    """
    plain = {"__torch_function__": torch.nn.Parameter.__torch_function__}
    return type(kind.__name__, (mixin, kind), plain if kind is torch.Tensor else {})


def can_subclass(tensor: torch.Tensor) -> bool:
    """Return whether it is a dense tensor whose class leaves its memory to PyTorch."""
    is_wrapper = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return not is_wrapper and tensor.layout == torch.strided and not tensor.is_nested


def restore(tensor: Any) -> None:
    """Give a castable tensor its original class back."""
    if isinstance(tensor, Castable):
        tensor.__class__ = type(tensor).__bases__[-1]


class Castables:
    """The tensors that one call of a compiled function has made, and so has to restore."""

    def __init__(self) -> None:
        self._alive: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def add(self, tensor: torch.Tensor) -> None:
        if not isinstance(tensor, Castable) and can_subclass(tensor):
            tensor.__class__ = subclass(type(tensor))
        self._alive[id(tensor)] = tensor

    def restore(self) -> None:
        while self._alive:
            restore(self._alive.popitem()[1])
