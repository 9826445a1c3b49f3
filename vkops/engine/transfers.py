"""Moves arrays to the device and back, with as few copies as their memory allows."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from vkops.compiler.descs import TensorDesc
from vkops.dtypes import UINT8, Array, Shape, arange
from vkops.engine import host_copies, pinned
from vkops.engine.gathered import Gathered
from vkops.engine.heap import AllocationRequest
from vkops.engine.pool import MemoryPool
from vkops.engine.storage import BASE_UNIT, BufferView
from vkops.engine.stream import Stream
from vkops.runtime.protocol import Limits, Memory, Queue, Runtime

IMPORTED_FROM = 1 << 20  # A smaller array is copied in less time than it is imported.
_MOST_AHEAD = 3  # The memory of at most this many parts is held while the device works on them.


class Route(NamedTuple):
    """All that can be known of a transfer before its array is given."""

    desc: TensorDesc
    nbytes: int
    strides: Shape
    device: AllocationRequest
    # `upload` asks for staging memory, if the device's own is not mapped.
    upload: AllocationRequest | None
    readback: AllocationRequest

    def mapped(self, view: BufferView) -> Array:
        """Return a view's mapped memory as an array."""
        desc, memory = self.desc, view.allocation.range.slab.mapped
        assert memory is not None
        return np.ndarray(desc.shape, desc.dtype, memory, view.offset, self.strides)


class Download(NamedTuple):
    source: BufferView  # It is held, because a transfer queue reads it out of the stream's order.
    landing: BufferView  # The host finds the bytes here.
    route: Route
    target: Array | None  # It is None if `landing` is the target's own memory.


def _needs_host(downloads: list[Download]) -> bool:
    return any(download.target is not None for download in downloads)


class Transfers:
    def __init__(
        self,
        runtime: Runtime,
        stream: Stream,
        pool: MemoryPool,
        limits: Limits,
        copy: Callable[..., None],
    ) -> None:
        self._runtime, self._stream, self._pool, self._limits = runtime, stream, pool, limits
        self._copy = copy
        self.uses_arrays = False  # If so, queued work touches the caller's own memory.

    def route(self, desc: TensorDesc) -> Route:
        nbytes, strides, step = desc.nbytes, [0] * len(desc.shape), desc.dtype.itemsize
        for axis in reversed(desc.order):
            strides[axis], step = step, step * desc.shape[axis]
        upload = None if self._limits.unified_memory else AllocationRequest(Memory.UPLOAD, nbytes)
        device = AllocationRequest(Memory.DEVICE, nbytes)
        readback = AllocationRequest(Memory.READBACK, nbytes)
        return Route(desc, nbytes, tuple(strides), device, upload, readback)

    def _pinned(self, array: Array, desc: TensorDesc, writes: bool = False) -> pinned.Runs | None:
        runs = pinned.runs_of(self._pool, array, desc)
        if not runs or (writes and not runs.may_be_written):
            return None
        self.uses_arrays = True
        self._runtime.flush(*runs.view.allocation.range[1:])
        return runs

    def in_place(
        self, array: Array, route: Route, imports_from: float = IMPORTED_FROM, writes: bool = False
    ) -> BufferView | None:
        """Return the array's own memory as a view, if kernels can use it as it lies."""
        is_large = route.nbytes >= imports_from
        if route.upload or not (is_large or self._pool.pinned_slabs):
            return None
        desc = route.desc
        if not isinstance(array, np.ndarray) or array.dtype != desc.dtype:
            return None
        if not array.transpose(desc.order).flags.c_contiguous:
            return None
        if runs := self._pinned(array, desc, writes):
            view = runs.view
        elif is_large and (found := self._runtime.import_array(array)):
            view, self.uses_arrays = pinned.unowned_view(desc, *found, route.nbytes), True
        else:
            return None
        is_bindable = view.allocation.range.slab.nbytes <= self._limits.binding_bytes
        return view if is_bindable and view.offset % BASE_UNIT == 0 else None

    def release_arrays(self) -> None:
        """Wait for queued work that touches the caller's arrays.

        The caller may change or free them as soon as the call is over.
        """
        if self.uses_arrays:
            self._stream.drain()
            self._runtime.collect()
            self.uses_arrays = False

    def _copy_runs(self, runs: pinned.Runs, view: BufferView, queue: Queue) -> None:
        """Copy a pinned array's runs into the view for an upload, or out of it for a download."""
        order, nbytes, regions = 1 if queue is Queue.UPLOAD else -1, runs.length, b""
        if runs.starts is not None:
            count = len(runs.starts)
            offsets = runs.view.offset + runs.starts, view.offset + arange(count) * runs.length
            regions = np.stack([*offsets[::order], np.full(count, runs.length)], 1).tobytes()
            nbytes *= count
        self._copy(*(runs.view, view)[::order], nbytes, queue, regions)

    def upload(
        self, array: Array | Gathered, route: Route, view: BufferView | None = None
    ) -> BufferView:
        """Upload an array into `view`, which must be idle, or else new memory. Return the view."""
        desc, nbytes, _, device, upload, _ = route
        view = view or self._pool.allocate(desc, device, True)
        if self._pool.pinned_slabs and (found := self._pinned_pieces(array, desc)):
            for runs, offset in found:
                self._copy_runs(runs, view.part(desc, offset), Queue.UPLOAD)
            return view
        staging = self._pool.allocate(desc, upload, True) if upload else view
        mapped = route.mapped(staging)
        pairs = array.pairs(mapped) if isinstance(array, Gathered) else [(mapped, array)]
        host_copies.copy(pairs, sum([place.nbytes for place, _ in pairs]))
        if upload:
            self._copy(staging, view, nbytes, Queue.UPLOAD)
        return view

    def upload_table(self, data: bytes) -> BufferView:
        desc = TensorDesc((1, len(data)), UINT8, "planar", False)
        view = self._pool.allocate(desc, AllocationRequest(Memory.TABLE, len(data)), True)
        if (mapped := view.allocation.range.slab.mapped) is None:
            return self.upload(np.frombuffer(data, UINT8)[None], self.route(desc), view)
        mapped.data[view.offset : view.offset + len(data)] = data
        return view

    def _pinned_pieces(
        self, array: Array | Gathered, desc: TensorDesc
    ) -> list[tuple[pinned.Runs, int]] | None:
        if not isinstance(array, Gathered):
            return [(runs, 0)] if (runs := self._pinned(array, desc)) else None
        found = []
        for piece, offset in zip(array.pieces, array.offsets, strict=True):
            if not (runs := self._pinned(piece, TensorDesc(piece.shape, UINT8, "planar", False))):
                return None
            found.append((runs, offset))
        return found

    def start_download(self, view: BufferView, target: Array, route: Route) -> Download:
        """Queue whatever copy brings a view to the host. `finish_downloads` completes it."""
        memory = view.allocation.range.request.memory
        if memory is Memory.PINNED and self._is_own_memory(view, target):
            return Download(view, view, route, None)
        if self._pool.pinned_slabs and (runs := self._pinned(target, route.desc, writes=True)):
            self._copy_runs(runs, view, Queue.DOWNLOAD)
            return Download(view, runs.view, route, None)
        is_cached = self._limits.readable_memory or memory in (Memory.READBACK, Memory.PINNED)
        if is_cached and view.allocation.range.slab.mapped is not None:
            return Download(view, view, route, target)
        landing = self._pool.allocate(route.desc, route.readback, True)
        self._copy(view, landing, route.nbytes, Queue.DOWNLOAD)
        return Download(view, landing, route, target)

    def _is_own_memory(self, view: BufferView, array: Array) -> bool:
        slab = view.allocation.range.slab
        return slab.imported is array or pinned.locate(self._pool, array) == (slab, view.offset)

    def finish_downloads(self, downloads: Sequence[Download]) -> None:
        """Wait until the device has finished all these downloads, and then fill the targets."""
        for download in downloads:
            self._stream.wait(download.landing.allocation.last_use)
        for _, landing, route, target in downloads:
            self._runtime.invalidate(*landing.allocation.range[1:])
            if target is not None:
                host_copies.copy([(target, route.mapped(landing))], route.nbytes)

    def finish_in_turn(self, parts: Iterable[list[Download]]) -> None:
        """Run a job in parts. Each is queued as it is taken, and gives its downloads.

        The host copies one part in, and the one before it out, while the device works on both. The
        device writes a pinned target itself, so there the host only keeps from running far ahead.
        """
        running: deque[list[Download]] = deque()
        for started in parts:
            self._stream.flush()
            while running and (len(running) >= _MOST_AHEAD or _needs_host(running[-1])):
                self.finish_downloads(running.popleft())
            running.append(started)
        while running:
            self.finish_downloads(running.popleft())

    def download(self, view: BufferView, target: Array) -> None:
        self.finish_downloads([self.start_download(view, target, self.route(view.desc))])
