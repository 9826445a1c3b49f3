"""Tensors in device memory: one view, or a tiled buffer if one binding is too small."""

from __future__ import annotations

from typing import NamedTuple

from vkops.compiler.descs import Box, Region, TensorDesc, ceil_div
from vkops.engine.pool import Lease
from vkops.runtime.protocol import Resource

BASE_UNIT = 16  # Shaders take a view's offset in these.


class BufferView(NamedTuple):
    desc: TensorDesc
    lease: Lease
    resource: Resource  # The lease's block, or an image in it.
    span: range  # In units of the block. An image counts as the whole lease.

    @classmethod
    def at(cls, desc: TensorDesc, lease: Lease) -> BufferView:
        start = lease.offset // BASE_UNIT
        return cls(
            desc, lease, lease.block, range(start, start + ceil_div(lease.nbytes, BASE_UNIT))
        )

    def window(self, held: Box, box: Box) -> BufferView | None:
        """Part of this view without a copy, where it is one aligned run of bytes."""
        region = Region(self.desc, held)
        offset = region.offset_of(box, self.desc.batched) * self.desc.dtype.itemsize
        if offset % BASE_UNIT or not region.holds_in_one_run(box):
            return None
        desc, start = self.desc.of(box), self.span.start + offset // BASE_UNIT
        return self._replace(desc=desc, span=range(start, start + ceil_div(desc.nbytes, BASE_UNIT)))


class TiledBuffer(NamedTuple):
    desc: TensorDesc
    tiles: tuple[tuple[Box, BufferView], ...]


Storage = BufferView | TiledBuffer
