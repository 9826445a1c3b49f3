"""What a Tensor is to the call path, which lies below the Tensor's own methods."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from vkops.calls import arrays, hosts
from vkops.calls.spec import Operand
from vkops.compiler.descs import Layout
from vkops.device import Device
from vkops.dtypes import Array, DType, Shape
from vkops.engine.sliced import Sliced, is_sliceable
from vkops.engine.storage import Storage
from vkops.errors import ArgumentError


class Resident:
    __slots__ = ("__weakref__", "_index_limit", "_storage", "device")

    def __init__(self, device: Device, storage: Storage, index_limit: int | None = None) -> None:
        """Private: `vkops.tensor` makes one."""
        self.device, self._storage = device, storage
        self._index_limit = index_limit  # All its values are known to be indices below this.

    @property
    def shape(self) -> Shape:
        return self._storage.desc.shape

    @property
    def dtype(self) -> DType:
        return self._storage.desc.dtype

    @property
    def layout(self) -> Layout:
        return self._storage.desc.layout


Held = Array | Sliced | Resident


def accept(name: str, value: Any) -> Held:
    if isinstance(value, (Resident, Sliced)) or type(value) is np.ndarray:
        return value
    if not is_sliceable(value):
        return arrays.as_array(name, value)
    if np.isnan(value.shape).any():
        raise ArgumentError(f"{name} has shape {value.shape}; call its compute_chunk_sizes() first")
    return Sliced(value)


def storage_of(held: Held) -> Any:
    """An array is its own."""
    return held._storage if isinstance(held, Resident) else held


def refill(tensor: Resident, storage: Storage, index_limit: int | None) -> None:
    tensor._storage, tensor._index_limit = storage, index_limit


def known_index_limit(tensor: Resident) -> int | None:
    return tensor._index_limit


def operand_of(held: Held) -> Operand:
    return (
        Operand(held.shape, held.dtype) if isinstance(held, Resident) else arrays.operand_of(held)
    )


def signature_of(held: Held) -> Hashable:
    """All that a plan depends on."""
    if isinstance(held, Resident):
        return held._storage.desc
    return held.shape, held.dtype, hosts.fastest_axis(held)


def index_limit(indices: Held, bound: int) -> int:
    """A Tensor is only downloaded if what is known of it does not put it within the bound."""
    if isinstance(indices, Sliced):
        return max(map(arrays.index_limit, indices.parts()))
    if not isinstance(indices, Resident):
        return arrays.index_limit(indices)
    if indices._index_limit is None or indices._index_limit > bound:
        indices._index_limit = arrays.index_limit(arrays.as_array("indices", indices))
    return indices._index_limit
