"""The part of a Tensor that running a call needs. Its methods are added in a higher layer."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from vkops.calls import arrays, hosts
from vkops.calls.spec import IndexBound, Operand
from vkops.compiler.descs import Layout
from vkops.device import Device, common_device
from vkops.dtypes import Array, DType, Shape
from vkops.engine.gathered import Gathered
from vkops.engine.sliced import Sliced, is_sliceable, refuse_masked
from vkops.engine.storage import Storage
from vkops.errors import Argument, ArgumentError


class DeviceArray:
    """The base class of `Tensor`, which holds its device and its storage."""

    __slots__ = ("__weakref__", "_storage", "_value_range", "device")

    def __init__(self, device: Device, storage: Storage, value_range: range | None = None) -> None:
        """Wrap storage on a device. This is private: use `vkops.tensor` to make a Tensor."""
        self.device, self._storage = device, storage
        self._value_range = value_range  # All its values are known to lie in this range.

    @property
    def shape(self) -> Shape:
        """The size of each axis, which is the same in every layout."""
        return self._storage.desc.shape

    @property
    def dtype(self) -> DType:
        """The NumPy type of the elements."""
        return self._storage.desc.dtype

    @property
    def layout(self) -> Layout:
        """The order in memory: "planar", "channels_last", "packed" or "texture"."""
        return self._storage.desc.layout


AnyArray = Array | Sliced | Gathered | DeviceArray


def accept(name: str, value: Any) -> AnyArray:
    """Return an operand in a form that the engine takes. Errors call it `name`."""
    if type(value) is np.ndarray or isinstance(value, (DeviceArray, Sliced, Gathered)):
        return value
    if not is_sliceable(value):
        return arrays.as_array(name, value)
    refuse_masked(name, value)
    if np.isnan(value.shape).any():
        raise ArgumentError(
            Argument(name), f" has shape {value.shape}", fix="call its compute_chunk_sizes() first"
        )
    return Sliced.probed(value)


def unpack(
    name: str, labels: Iterable[str], operands: Iterable[Any]
) -> tuple[list[AnyArray], list[Any], list[Hashable], DeviceArray | None]:
    """Return the accepted operands, their storages, their signatures and the first Tensor.

    It is one loop because every call runs it.
    """
    accepted: list[AnyArray] = []
    storages: list[Any] = []
    signatures: list[Hashable] = []
    first = None
    for label, operand in zip(labels, operands, strict=False):
        if isinstance(operand, DeviceArray):
            if first is None:
                first = operand
            elif operand.device is not first.device:
                common_device(name, first.device, operand.device)
            storages.append(operand._storage)
            signatures.append(operand._storage.desc)
        else:
            storages.append(operand := accept(label, operand))
            signatures.append(signature_of(operand))
        accepted.append(operand)
    return accepted, storages, signatures, first


def storage_of(held: AnyArray) -> Any:
    """Return a Tensor's storage. A host array is its own storage."""
    return held._storage if isinstance(held, DeviceArray) else held


def refill(tensor: DeviceArray, storage: Storage, value_range: range | None) -> None:
    """Give a Tensor new storage, and the range that its values are known to lie in."""
    tensor._storage, tensor._value_range = storage, value_range


def known_range(tensor: DeviceArray) -> range | None:
    return tensor._value_range


def operand_of(held: AnyArray) -> Operand:
    return (
        Operand(held.shape, held.dtype)
        if isinstance(held, DeviceArray)
        else arrays.operand_of(held)
    )


def signature_of(held: AnyArray) -> Hashable:
    """Return a key that holds all that a plan depends on in this operand."""
    if isinstance(held, DeviceArray):
        return held._storage.desc
    return held.shape, held.dtype, hosts.fastest_axis(held)


def value_ranges(indices: AnyArray, bound: IndexBound) -> Iterable[range]:
    """Return the range of each part. A Tensor is downloaded only if it may pass the bound."""
    if isinstance(indices, Sliced):
        return map(arrays.value_range, indices.parts())
    if not isinstance(indices, DeviceArray):
        return [arrays.value_range(np.asarray(indices))]
    if indices._value_range is None or not bound.admits(indices._value_range):
        indices._value_range = arrays.value_range(arrays.as_array("indices", indices))
    return [indices._value_range]
