"""Arrays in host memory that the device reaches, and finding them again by their address."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from vkops.compiler.descs import TensorDesc
from vkops.dtypes import UINT8, Array, arange
from vkops.engine.heap import Allocation, AllocationRequest, Range
from vkops.engine.pages import Owner
from vkops.engine.pool import MemoryPool
from vkops.engine.storage import BASE_UNIT, BufferView
from vkops.runtime.protocol import ALIGNMENT, Memory, Slab

# Drivers emit a command for each run. Past this many, runs have to be long to be worth it.
_FEW_RUNS, _LONG_RUN = 64, 64 << 10


def allocate(pool: MemoryPool, nbytes: int) -> Array:
    """Return uninitialised bytes of pinned memory."""
    desc = TensorDesc((1, nbytes), UINT8, "planar", False)
    view = pool.allocate(desc, AllocationRequest(Memory.PINNED, nbytes), True)
    mapped = view.allocation.range.slab.mapped
    assert mapped is not None
    return np.asarray(Owner(view.allocation, mapped.ctypes.data + view.offset, nbytes))


def locate(pool: MemoryPool, array: Array) -> tuple[Slab, int] | None:
    """Return the slab that holds an array's first element, and the offset there."""
    if not pool.pinned_slabs or array.base is None:
        return None
    address = array.__array_interface__["data"][0]
    for start, slab in pool.pinned_slabs:
        if 0 <= address - start < slab.nbytes:
            return slab, address - start
    return None


def is_pinned(pool: MemoryPool, array: Array) -> bool:
    """Return whether an array is in memory from `vkops.pinned`, and not in a result's pages."""
    found = locate(pool, array)
    return found is not None and found[0] not in pool.pages.imported


def unowned_view(desc: TensorDesc, slab: Slab, offset: int, nbytes: int) -> BufferView:
    """Return a view of memory that the caller holds, which the pool does not take back."""
    found = Range(AllocationRequest(Memory.PINNED, nbytes), slab, offset, nbytes)
    return BufferView(desc, Allocation(found, 0, None), slab, offset)


class Runs(NamedTuple):
    """The places of a pinned array's bytes: runs of one length, in the order of its description."""

    view: BufferView  # It reaches from the first run to the last.
    starts: Array | None  # These are offsets within the view, or None if there is only one run.
    length: int

    @property
    def may_be_written(self) -> bool:
        """Whether the device can write here with no harm to what the host writes beside it.

        A cache that is not coherent is invalidated in whole atoms, which drops the host's writes.
        """
        _, slab, offset, nbytes = self.view.allocation.range
        return slab.is_coherent or (self.starts is None and (offset | nbytes) % ALIGNMENT == 0)


def runs_of(pool: MemoryPool, array: Array, desc: TensorDesc) -> Runs | None:
    """Return an array's runs, or None unless it is pinned and a copy engine can take them."""
    if array.dtype != desc.dtype or not array.size or not (found := locate(pool, array)):
        return None
    stored = array if desc.layout == "planar" else array.transpose(desc.order)
    if stored.flags.c_contiguous:
        return Runs(unowned_view(desc, *found, array.nbytes), None, array.nbytes)
    axes = [(n, stride) for n, stride in zip(stored.shape, stored.strides, strict=True) if n > 1]
    length = array.itemsize
    while axes[-1][1] == length:
        length = math.prod(axes.pop())
    is_scattered = array.nbytes > _FEW_RUNS * length and length < _LONG_RUN
    if is_scattered or any(stride < 0 for _, stride in axes):
        return None
    starts = np.zeros(1, np.int64)
    for n, stride in axes:
        starts = (starts[:, None] + arange(n) * stride).ravel()
    return Runs(unowned_view(desc, *found, int(starts[-1]) + length), starts, length)


def enclosing(pool: MemoryPool, most_bytes: int, images: list[Array]) -> tuple[Array, Array] | None:
    """Return the bytes that hold all these images, and the images' offsets there.

    None unless they are in one pinned slab, and each row is one run of bytes.
    """
    places = [locate(pool, image) for image in images]
    if not (places[0] and all(place and place[0] is places[0][0] for place in places)):
        return None
    slab, offsets = places[0][0], np.array([place[1] for place in places if place])
    are_rows = all(image[0].flags.c_contiguous and image.strides[0] >= 0 for image in images)
    if not are_rows or slab.nbytes > most_bytes or slab.mapped is None:
        return None
    ends = offsets + [(len(image) - 1) * image.strides[0] + image[0].nbytes for image in images]
    start = offsets.min() // BASE_UNIT * BASE_UNIT
    return slab.mapped[start : ends.max()], offsets - start
