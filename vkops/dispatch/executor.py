"""Puts pieces on the device, runs steps on them, and brings them back."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from vkops.dispatch.hazards import claim_level
from vkops.dispatch.pieces import BASE_UNIT, Piece
from vkops.dispatch.pool import Lease, Need, Pool
from vkops.dispatch.steps import Step, steps
from vkops.dispatch.stream import Stream
from vkops.dtypes import UINT8, Array
from vkops.ops import copying
from vkops.ops.forms import Form
from vkops.ops.stages import TABLE, Launch
from vkops.ops.tuning import Tuning
from vkops.runtime.protocol import ALIGNMENT, Command, Limits, Memory, Runtime

_BORROWED_FROM = 1 << 20  # A smaller array is copied in less time than it is imported.


def _view(piece: Piece) -> Array:
    form, mapped = piece.form, piece.lease.block.mapped
    assert mapped is not None
    flat = mapped[piece.span.start * BASE_UNIT :][: form.nbytes].view(form.dtype)
    return form.arranged(flat)


class Download(NamedTuple):
    piece: Piece
    target: Array


class Executor:
    def __init__(self, runtime: Runtime, limits: Limits, tuning: Tuning) -> None:
        self.runtime, self.limits, self.tuning = runtime, limits, tuning
        self.stream = Stream(runtime, limits.dispatch_work)
        self.pool = Pool(runtime, self.stream, limits)
        self._has_borrowed = False

    def need(self, form: Form, for_host: bool = False) -> Need:
        nbytes = form.nbytes
        if for_host and self.limits.unified_memory and not self.limits.readable_memory:
            return Need(Memory.READBACK, nbytes)  # An integrated GPU writes there just as well.
        if form.layout != "texture" or not nbytes:
            return Need(Memory.DEVICE, nbytes)
        nbytes, alignment = self.runtime.image_needs(form.image_shape)
        return Need(Memory.IMAGE, nbytes, max(alignment, ALIGNMENT))

    def place(self, form: Form, lease: Lease) -> Piece:
        if form.layout == "texture" and form.nbytes:
            return Piece.at(form, lease)._replace(resource=self.pool.image(lease, form.image_shape))
        return Piece.at(form, lease)

    def allocate(self, form: Form, reused: Piece | None = None, for_host: bool = False) -> Piece:
        need = self.need(form, for_host)
        fits = reused is not None and (reused.lease.meets(need) or not need.nbytes)
        return self.place(form, reused.lease if reused and fits else self.pool.lease(need))

    def enqueue(self, planned: Iterable[Step], pieces: Sequence[Piece]) -> None:
        serial = level = -1
        for step in planned:
            table = self._table(step.table) if step.table else pieces[0]
            bound = [table if slot == TABLE else pieces[slot] for slot in step.slots]
            earlier, serial = serial, self.stream.make_room(step.work)
            if step.is_first or serial != earlier:
                level = claim_level(bound, step.first_written, serial)
            _, _, resources, spans = zip(*bound, strict=True)
            push = struct.pack(step.packing, *[span.start for span in spans]) + step.tail
            self.stream.pending.append(
                Command(step.kernel, resources, push, step.groups, step.opens_images, level)
            )

    def steps(self, launch: Launch, slots: Sequence[int]) -> list[Step]:
        planned = list(steps(launch, slots, self.limits))
        if planned:
            self.runtime.prepare(planned[0].kernel)
        return planned

    def launch(self, launch: Launch, *pieces: Piece) -> None:
        self.enqueue(self.steps(launch, range(len(pieces))), pieces)

    def copy(self, source: Piece, target: Piece) -> None:
        self.launch(copying.copy(source.form, self.tuning), source, target)

    def _table(self, data: bytes) -> Piece:
        form = Form((1, len(data)), UINT8, "planar", False)
        if (lease := self.pool.tables.get(data)) is None:
            lease = self.upload(np.frombuffer(data, UINT8), form, Memory.TABLE).lease
            self.pool.tables.put(data, lease, lease.nbytes)
        return Piece.at(form, lease)

    def reserve_tables(self) -> None:
        """A graph may need its first table only at a later shape, which should not allocate."""
        self._table(bytes(BASE_UNIT))

    def borrow(self, array: Array, form: Form) -> Piece | None:
        """The array's own memory as a piece, if it is in that form and the device can use it."""
        if array.nbytes < _BORROWED_FROM or array.dtype != form.dtype:
            return None
        if not array.transpose(form.order).flags.c_contiguous:
            return None
        if not (found := self.runtime.borrow(array)):
            return None
        self._has_borrowed = True
        return Piece.at(form, Lease(Memory.DEVICE, *found, array.nbytes, None))

    def return_borrowed(self) -> None:
        """The caller may change or free its arrays as soon as the call is over."""
        if self._has_borrowed:
            self.stream.drain()
            self.runtime.collect()
            self._has_borrowed = False

    def upload(self, array: Array, form: Form, memory: Memory = Memory.DEVICE) -> Piece:
        landing = piece = Piece.at(form, self.pool.lease(Need(memory, form.nbytes)))
        if not self.limits.unified_memory:
            landing = Piece.at(form, self.pool.lease(Need(Memory.UPLOAD, form.nbytes)))
        if array.dtype == form.dtype:
            _view(landing)[...] = array
        else:
            with np.errstate(all="ignore"):  # A float64 may narrow to infinity.
                _view(landing)[...] = array
        if landing is not piece:
            self.copy(landing, piece)
        return piece

    def start_download(self, piece: Piece, target: Array) -> Download:
        if self.limits.readable_memory or piece.lease.memory is Memory.READBACK:
            return Download(piece, target)
        landing = Piece.at(piece.form, self.pool.lease(Need(Memory.READBACK, piece.form.nbytes)))
        self.copy(piece, landing)
        return Download(landing, target)

    def finish_downloads(self, downloads: Sequence[Download]) -> None:
        """No target is written until the device has finished with them all."""
        for piece, _ in downloads:
            self.stream.wait(piece.lease.last_use)
        for piece, target in downloads:
            lease = piece.lease
            if lease.block.borrowed is not target:
                self.runtime.invalidate(lease.block, lease.offset, lease.nbytes)
                target[...] = _view(piece)
