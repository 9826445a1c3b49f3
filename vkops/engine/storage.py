"""Tensors in device memory: one view, or a tiled buffer if one binding is too small."""

from __future__ import annotations

from typing import NamedTuple

from vkops.compiler.descs import Box, Region, TensorDesc
from vkops.engine.pool import Lease
from vkops.runtime.protocol import Resource

BASE_UNIT = 16  # Shaders take a view's offset in these.


class BufferView(NamedTuple):
    desc: TensorDesc
    lease: Lease
    resource: Resource  # The lease's block, or an image in it.
    base: int

    @classmethod
    def at(cls, desc: TensorDesc, lease: Lease) -> BufferView:
        return cls(desc, lease, lease.block, lease.offset // BASE_UNIT)

    def window(self, held: Box, box: Box) -> BufferView | None:
        """Part of this view without a copy, where it is one aligned run of bytes."""
        region = Region(self.desc, held)
        offset = region.offset_of(box, self.desc.batched) * self.desc.dtype.itemsize
        if offset % BASE_UNIT or not region.holds_in_one_run(box):
            return None
        return self._replace(desc=self.desc.of(box), base=self.base + offset // BASE_UNIT)


class TiledBuffer(NamedTuple):
    desc: TensorDesc
    tiles: tuple[tuple[Box, BufferView], ...]


Storage = BufferView | TiledBuffer
