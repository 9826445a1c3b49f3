"""Puts views on the device, runs steps on them, and brings them back."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from vkops.compiler.copying import Copy
from vkops.compiler.descs import Region, TensorDesc
from vkops.compiler.stages import TABLE, Stage, Value
from vkops.compiler.target import Target
from vkops.dtypes import UINT8, Array
from vkops.engine.pool import AllocationRequest, Lease, MemoryPool
from vkops.engine.steps import Step, steps
from vkops.engine.storage import BASE_UNIT, BufferView
from vkops.engine.stream import Stream
from vkops.runtime.protocol import ALIGNMENT, Command, Memory, Runtime
from vkops.schedules.launch import Launch
from vkops.schedules.table import launches

_BORROWED_FROM = 1 << 20  # A smaller array is copied in less time than it is imported.


def _mapped(view: BufferView) -> Array:
    desc, mapped = view.desc, view.lease.block.mapped
    assert mapped is not None
    flat = mapped[view.base * BASE_UNIT :][: desc.nbytes].view(desc.dtype)
    return desc.arranged(flat)


def _claim_level(leases: Sequence[Lease], reads: int, serial: int, joins: bool) -> int:
    """The lowest level at which a command follows all that it depends on in its batch.

    It writes the leases after the first `reads`. No two leases share memory within a batch.
    """
    after, read, written = -1, leases[:reads], leases[reads:]
    for lease in leases:
        if lease.last_use != serial:
            lease.last_use, lease.touched, lease.written = serial, -1, -1
    for lease in read:
        if lease.written > after:
            after = lease.written
    for lease in written:
        if lease.written > lease.touched and not joins:
            lease.touched = lease.written
        if lease.touched > after:
            after = lease.touched
    level = after + 1
    for lease in read:
        if lease.touched < level:
            lease.touched = level
    for lease in written:
        if lease.written < level:
            lease.written = level
    return level


class Download(NamedTuple):
    view: BufferView
    target: Array


class Executor:
    def __init__(self, runtime: Runtime, target: Target) -> None:
        self.runtime, self.limits, self.target = runtime, target.limits, target
        self.stream = Stream(runtime, self.limits.dispatch_work)
        self.pool = MemoryPool(runtime, self.stream, self.limits)
        self.features = 0
        self._has_borrowed = False

    def request(self, desc: TensorDesc, for_host: bool = False) -> AllocationRequest:
        nbytes = desc.nbytes
        if for_host and self.limits.unified_memory and not self.limits.readable_memory:
            return AllocationRequest(
                Memory.READBACK, nbytes
            )  # An integrated GPU writes there just as well.
        if desc.layout != "texture" or not nbytes:
            return AllocationRequest(Memory.DEVICE, nbytes)
        nbytes, alignment = self.runtime.image_needs(desc.image_shape)
        return AllocationRequest(Memory.IMAGE, nbytes, max(alignment, ALIGNMENT))

    def place(self, desc: TensorDesc, lease: Lease) -> BufferView:
        if desc.layout == "texture" and desc.nbytes:
            return BufferView(desc, lease, self.pool.image(lease, desc.image_shape), 0)
        return BufferView.at(desc, lease)

    def allocate(
        self, desc: TensorDesc, reused: BufferView | None = None, for_host: bool = False
    ) -> BufferView:
        request = self.request(desc, for_host)
        fits = reused is not None and (reused.lease.meets(request) or not request.nbytes)
        return self.place(desc, reused.lease if reused and fits else self.pool.lease(request))

    def enqueue(self, planned: Iterable[Step], views: Sequence[BufferView]) -> None:
        serial = level = -1
        for (
            kernel,
            slots,
            packing,
            tail,
            groups,
            work,
            is_first,
            joins,
            opens,
            reads,
            data,
        ) in planned:
            table = self._table(data) if data else views[0]
            bound = [table if slot == TABLE else views[slot] for slot in slots]
            earlier, serial = serial, self.stream.make_room(work)
            _, leases, resources, bases = zip(*bound, strict=True)
            if is_first or serial != earlier:
                level = _claim_level(leases, reads, serial, joins)
            push = struct.pack(packing, *bases) + tail
            self.stream.pending.append(Command(kernel, resources, push, groups, opens, level))

    def steps(self, launch: Launch, slots: Sequence[int], joins: bool = False) -> list[Step]:
        planned = list(steps(launch, slots, self.limits, self.features, joins))
        if planned:
            self.runtime.prepare(planned[0].kernel)
        return planned

    def launch(self, launch: Launch, *views: BufferView) -> None:
        self.enqueue(self.steps(launch, range(len(views))), views)

    def run(self, stage: Stage, *views: BufferView, regions: Sequence[Region] = ()) -> None:
        for launch in launches(stage, self.target, regions):
            self.launch(launch, *views)

    def copy(self, source: BufferView, target: BufferView) -> None:
        ends = (Value(source.desc.in_buffer()),)
        self.run(Copy(ends, ends), source, target)

    def _table(self, data: bytes) -> BufferView:
        if (view := self.pool.tables.get(data)) is None:
            desc = TensorDesc((1, len(data)), UINT8, "planar", False)
            view = self.upload(np.frombuffer(data, UINT8), desc, Memory.TABLE)
            self.pool.tables.put(data, view, view.lease.nbytes)
        return view

    def reserve_tables(self) -> None:
        """A graph may need its first table only at a later shape, which should not allocate."""
        self._table(bytes(BASE_UNIT))

    def borrow(self, array: Array, desc: TensorDesc) -> BufferView | None:
        """The array's own memory as a view, if it is as described and the device can use it."""
        if array.nbytes < _BORROWED_FROM or array.dtype != desc.dtype:
            return None
        if not array.transpose(desc.order).flags.c_contiguous:
            return None
        if not (found := self.runtime.borrow(array)):
            return None
        self._has_borrowed = True
        return BufferView.at(desc, Lease(Memory.DEVICE, *found, array.nbytes, None))

    def return_borrowed(self) -> None:
        """The caller may change or free its arrays as soon as the call is over."""
        if self._has_borrowed:
            self.stream.drain()
            self.runtime.collect()
            self._has_borrowed = False

    def upload(self, array: Array, desc: TensorDesc, memory: Memory = Memory.DEVICE) -> BufferView:
        landing = view = BufferView.at(
            desc, self.pool.lease(AllocationRequest(memory, desc.nbytes))
        )
        if not self.limits.unified_memory:
            landing = BufferView.at(
                desc, self.pool.lease(AllocationRequest(Memory.UPLOAD, desc.nbytes))
            )
        if array.dtype == desc.dtype:
            _mapped(landing)[...] = array
        else:
            with np.errstate(all="ignore"):  # A float64 may narrow to infinity.
                _mapped(landing)[...] = array
        if landing is not view:
            self.copy(landing, view)
        return view

    def start_download(self, view: BufferView, target: Array) -> Download:
        if self.limits.readable_memory or view.lease.memory is Memory.READBACK:
            return Download(view, target)
        landing = BufferView.at(
            view.desc, self.pool.lease(AllocationRequest(Memory.READBACK, view.desc.nbytes))
        )
        self.copy(view, landing)
        return Download(landing, target)

    def finish_downloads(self, downloads: Sequence[Download]) -> None:
        """No target is written until the device has finished with them all."""
        for view, _ in downloads:
            self.stream.wait(view.lease.last_use)
        for view, target in downloads:
            lease = view.lease
            if lease.block.borrowed is not target:
                self.runtime.invalidate(lease.block, lease.offset, lease.nbytes)
                target[...] = _mapped(view)
