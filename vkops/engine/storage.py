"""Tensors in device memory: one view, or a tiled buffer if one binding is too small."""

from __future__ import annotations

from typing import NamedTuple

from vkops.compiler.descs import Box, Region, TensorDesc
from vkops.engine.heap import Allocation
from vkops.runtime.protocol import Resource

BASE_UNIT = 16  # Shaders take a view's offset in these.


class BufferView(NamedTuple):
    desc: TensorDesc
    allocation: Allocation
    resource: Resource  # The allocation's slab, or an image in it.
    offset: int  # In bytes.

    def window(self, held: Box, box: Box) -> BufferView | None:
        """Part of this view without a copy, where it is one aligned run of bytes."""
        offset = window_offset(Region(self.desc, held), box)
        return None if offset is None else self.part(self.desc.of(box), offset)

    def shared_as(self, desc: TensorDesc) -> BufferView:
        """The same bytes in another shape. Neither Tensor's memory is then written by `out`."""
        self.allocation.is_shared = True
        return self.part(desc, 0)

    def part(self, desc: TensorDesc, offset: int) -> BufferView:
        return BufferView(desc, self.allocation, self.resource, self.offset + offset)


def window_offset(region: Region, box: Box) -> int | None:
    offset = region.offset_of(box, region.desc.batched) * region.desc.dtype.itemsize
    return offset if offset % BASE_UNIT == 0 and region.holds_in_one_run(box) else None


class TiledBuffer(NamedTuple):
    desc: TensorDesc
    tiles: tuple[tuple[Box, BufferView], ...]


Storage = BufferView | TiledBuffer
