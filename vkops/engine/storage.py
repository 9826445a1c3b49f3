"""Tensors in device memory: one view, or a split buffer if one binding is too small."""

from __future__ import annotations

from typing import NamedTuple

from vkops.compiler.descs import Box, Region, TensorDesc
from vkops.engine.heap import Allocation
from vkops.runtime.protocol import Resource

BASE_UNIT = 16  # Shaders take a view's offset in units of this many bytes.


class BufferView(NamedTuple):
    """A tensor's place in device memory."""

    desc: TensorDesc
    allocation: Allocation
    resource: Resource  # This is the allocation's slab, or an image in it.
    offset: int  # It is in bytes.

    def window(self, held: Box, box: Box) -> BufferView | None:
        """Return `box` as a view with no copy, if it is one aligned run of this view's `held`."""
        offset = window_offset(Region(self.desc, held), box)
        return None if offset is None else self.part(self.desc.of(box), offset)

    def shared_as(self, desc: TensorDesc) -> BufferView:
        """Return the same bytes in another shape. `out` then overwrites neither Tensor's memory."""
        self.allocation.is_shared = True
        return self.part(desc, 0)

    def part(self, desc: TensorDesc, offset: int) -> BufferView:
        return BufferView(desc, self.allocation, self.resource, self.offset + offset)


def window_offset(region: Region, box: Box) -> int | None:
    """Return a box's offset in bytes within a region, if it is one aligned run there."""
    offset = region.offset_of(box, region.desc.batched) * region.desc.dtype.itemsize
    return offset if offset % BASE_UNIT == 0 and region.holds_in_one_run(box) else None


class SplitBuffer(NamedTuple):
    """A tensor that is too large for one binding, as a view for each of its boxes."""

    desc: TensorDesc
    pieces: tuple[tuple[Box, BufferView], ...]


Storage = BufferView | SplitBuffer
