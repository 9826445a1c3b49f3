"""Tensors in device memory: one piece, or a mosaic of them if one binding is too small."""

from __future__ import annotations

from typing import NamedTuple

from vkops.dispatch.pool import Lease
from vkops.ops.forms import Box, Form, Region, ceil_div
from vkops.runtime.protocol import Resource

BASE_UNIT = 16  # Shaders take a piece's offset in these.


class Piece(NamedTuple):
    form: Form
    lease: Lease
    resource: Resource  # The lease's block, or an image in it.
    span: range  # In units of the block. An image counts as the whole lease.

    @classmethod
    def at(cls, form: Form, lease: Lease) -> Piece:
        start = lease.offset // BASE_UNIT
        return cls(
            form, lease, lease.block, range(start, start + ceil_div(lease.nbytes, BASE_UNIT))
        )

    def window(self, held: Box, box: Box) -> Piece | None:
        """Part of this piece without a copy, where it is one aligned run of bytes."""
        region = Region(self.form, held)
        offset = region.offset_of(box, self.form.batched) * self.form.dtype.itemsize
        if offset % BASE_UNIT or not region.holds_in_one_run(box):
            return None
        form, start = self.form.of(box), self.span.start + offset // BASE_UNIT
        return self._replace(form=form, span=range(start, start + ceil_div(form.nbytes, BASE_UNIT)))


class Mosaic(NamedTuple):
    form: Form
    tiles: tuple[tuple[Box, Piece], ...]


Stored = Piece | Mosaic
