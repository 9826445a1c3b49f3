"""Allocates device memory, and reuses it in the order of the stream."""

from __future__ import annotations

from bisect import insort
from collections import defaultdict, deque
from collections.abc import Hashable
from contextlib import suppress
from typing import NamedTuple

from vkops.compiler.descs import TensorDesc
from vkops.dtypes import Array
from vkops.engine.heap import Allocation, AllocationRequest, Heap, Range
from vkops.engine.pages import ResultPages
from vkops.engine.storage import BufferView
from vkops.engine.stream import Stream
from vkops.errors import DeviceError, OutOfMemoryError
from vkops.runtime.protocol import ALIGNMENT, Limits, Memory, Resource, Runtime, Slab
from vkops.support.lru import Lru

TABLE_SLAB = 4 << 20
_SLAB = 32 << 20
_IMAGES = 256
_CACHED_SIZES = 32
_new_tuple = tuple.__new__  # It takes a third of the time of a named tuple's own constructor.


class MemoryUse(NamedTuple):
    """A device's use of memory, in bytes. `in_use` and `cached` are all that vkops holds."""

    in_use: int
    cached: int
    # `peak` is the most in use since the cache was last emptied, without the results' pages.
    peak: int


def _address(freed: tuple[Range, int]) -> tuple[int, int]:
    return id(freed[0].slab), freed[0].offset


def _mib(nbytes: int) -> str:
    return f"{nbytes / 2**20:,.1f} MiB"


class MemoryPool:
    """A device's memory, in a few large slabs.

    That keeps the driver's allocations and Kompute's pipelines few.

    A released range serves the next request of its size at once, since kernels run in order. The
    lowest goes first, so a loop gets the same addresses each time, and its recordings are replayed.
    Ranges go back to their heap when that runs short, if the device has finished with them.
    """

    def __init__(self, runtime: Runtime, stream: Stream, limits: Limits) -> None:
        self._runtime, self._stream, self._limits = runtime, stream, limits
        self._heaps = {memory: Heap() for memory in Memory}
        self._released: deque[tuple[Range, int]] = deque()
        self._cached: defaultdict[AllocationRequest, list[tuple[Range, int]]] = defaultdict(list)
        self._allocated_bytes = self._peak_bytes = 0
        self._images: Lru[Resource] = Lru(_IMAGES)
        self.tables: Lru[BufferView] = Lru(TABLE_SLAB // 2)
        self.pages = ResultPages(runtime, limits)
        # These are the host's slabs that the device reaches, pinned or imported, each with its
        # address.
        self.pinned_slabs: list[tuple[int, Slab]] = []

    def request(self, desc: TensorDesc, for_host: bool = False) -> AllocationRequest:
        """Return the memory that a tensor needs. With `for_host`, it is to be downloaded."""
        nbytes = desc.nbytes
        if for_host and self._limits.unified_memory and not self._limits.readable_memory:
            # An integrated GPU writes cached memory just as fast, which saves a copy.
            return AllocationRequest(Memory.READBACK, nbytes)
        if desc.layout != "texture" or not nbytes:
            return AllocationRequest(Memory.DEVICE, nbytes)
        nbytes, alignment = self._runtime.image_needs(desc.image_shape)
        return AllocationRequest(Memory.IMAGE, nbytes, max(alignment, ALIGNMENT))

    def allocate(
        self, desc: TensorDesc, request: AllocationRequest, idle: bool = False
    ) -> BufferView:
        """Return a view of memory that meets the request.

        The host and the transfer queues do not follow the stream, so they need `idle` memory, which
        no queued work touches.
        """
        while self._released:
            freed = self._released.popleft()
            self._allocated_bytes -= freed[0].nbytes
            if alike := self._cached[freed[0].request]:
                insort(alike, freed, key=_address)
            else:
                alike.append(freed)
        cached = self._cached.get(request, [])
        for position, (found, last_use) in enumerate(cached):  # noqa: B007
            if not idle or last_use <= self._stream.finished:
                del cached[position]
                break
        else:
            found, last_use = self._new_range(request), 0
        allocation = Allocation(found, last_use, self._released)
        self._allocated_bytes += found.nbytes
        if self._allocated_bytes > self._peak_bytes:
            self._peak_bytes = self._allocated_bytes
        if desc.layout == "texture":
            return self.view(desc, allocation)
        return _new_tuple(BufferView, (desc, allocation, found.slab, found.offset))

    def view(self, desc: TensorDesc, allocation: Allocation) -> BufferView:
        _, slab, offset, _ = allocation.range
        if desc.layout != "texture" or not desc.nbytes:
            return BufferView(desc, allocation, slab, offset)
        key: Hashable = slab, offset, desc.image_shape
        if (image := self._images.get(key)) is None:
            image = self._images.put(key, self._runtime.image(slab, offset, desc.image_shape))
        return BufferView(desc, allocation, image, 0)

    def result_bytes(self, nbytes: int) -> Array | None:
        """Return host memory for a result, or None if the pool of pages is full."""
        if (found := self.pages.take(nbytes)) is not None or nbytes >= self._limits.result_bytes:
            return found
        if not self.pages.has_room(nbytes):
            self._drop_idle(self.pages)
        if self.pages.has_room(nbytes):
            self.pages.grow(nbytes)
            self._list_pinned()
        return self.pages.take(nbytes)

    def import_pages_again(self) -> None:
        self._stream.drain()
        self.pages.import_again()
        self._forget_slabs()

    def use(self) -> MemoryUse:
        """Return how much memory is in use and cached. What queued work needs counts as in use."""
        self._stream.poll()
        in_use = sum(found.nbytes for found, _ in self._trim()) + self._allocated_bytes
        self._peak_bytes = max(self._peak_bytes, in_use)
        held = sum(heap.nbytes for heap in self._heaps.values())
        results, spare = self.pages.use()
        return MemoryUse(in_use + results, held - in_use + spare, self._peak_bytes)

    def _trim(self) -> list[tuple[Range, int]]:
        """Give released ranges back to their heaps, and return those that the device still uses."""
        ranges = [freed for cached in self._cached.values() for freed in cached]
        self._cached.clear()
        while self._released:
            ranges.append(self._released.popleft())
            self._allocated_bytes -= ranges[-1][0].nbytes
        busy = [freed for freed in ranges if freed[1] > self._stream.finished]
        for freed in busy:
            insort(self._cached[freed[0].request], freed, key=_address)
        for (request, slab, offset, nbytes), last_use in ranges:
            if last_use <= self._stream.finished:
                self._heaps[request.memory].give_back(slab, offset, offset + nbytes)
        return busy

    def _new_range(self, request: AllocationRequest) -> Range:
        memory, nbytes, alignment = request
        nbytes += -nbytes % ALIGNMENT if nbytes else ALIGNMENT
        if len(self._cached) > _CACHED_SIZES:
            self._stream.poll()
            # If many sizes are still busy, wait, or each miss would have to look through them all.
            if len(self._trim()) > 2 * _CACHED_SIZES:
                self._stream.drain()
        found = self._heaps[memory].take(nbytes, alignment)
        return Range(request, *(found or self._find_room(request._replace(nbytes=nbytes))), nbytes)

    def _take(self, request: AllocationRequest) -> tuple[Slab, int] | None:
        self._trim()
        return self._heaps[request.memory].take(request.nbytes, request.alignment)

    def _find_room(self, request: AllocationRequest) -> tuple[Slab, int]:
        """Return a slab and an offset for a request, after waiting or growing if need be."""
        is_bound = request.memory not in (Memory.IMAGE, Memory.PINNED)
        if is_bound and request.nbytes > self._limits.binding_bytes:
            raise DeviceError(
                f"one window needs {request.nbytes} bytes,"
                f" past binding_bytes={self._limits.binding_bytes}; raise that limit"
            )
        self._stream.poll()
        # The pool grows rather than wait, until this much is only waiting for the device.
        most_busy = max(self._limits.stream_bytes // 4, request.nbytes)
        while not (found := self._take(request)):
            busy = self._trim()
            if sum(freed.nbytes for freed, _ in busy) <= most_busy:
                break
            self._stream.wait(min(last_use for _, last_use in busy))
        if not found:
            with suppress(OutOfMemoryError):
                self._grow(request.memory, self._slab_size(request))
                found = self._take(request)
        return found or self._last_resort(request)

    def _slab_size(self, request: AllocationRequest) -> int:
        limits = self._limits
        usual = TABLE_SLAB if request.memory is Memory.TABLE else _SLAB
        usual = min(usual, limits.stream_bytes // 8, limits.memory_bytes // 8)
        # Rounding up leaves room for a slightly larger shape.
        grain = 1 << max(request.nbytes.bit_length() - 5, 0)
        size = min(max(usual, request.nbytes + -request.nbytes % grain), limits.binding_bytes)
        return max(size - size % ALIGNMENT, request.nbytes)

    def _last_resort(self, request: AllocationRequest) -> tuple[Slab, int]:
        """Empty the cache, and then try a slab of just the size that is asked for."""
        self.empty()
        try:
            if not (found := self._take(request)):
                self._grow(request.memory, request.nbytes)
                found = self._take(request)
        except OutOfMemoryError as error:
            raise self.exhausted(request.nbytes) from error
        assert found
        return found

    def exhausted(self, nbytes: int) -> OutOfMemoryError:
        in_use = self.use().in_use - self.pages.use()[0]
        return OutOfMemoryError(
            f"out of device memory: {_mib(nbytes)} more is needed,"
            f" with {_mib(in_use)} in use of {_mib(self._limits.memory_bytes)};"
            " delete Tensors, or pass host arrays, which are streamed"
        )

    def _grow(self, memory: Memory, nbytes: int) -> None:
        self._drop_idle(self._heaps[memory])  # Its idle slabs were too small for this.
        on_device = (Memory.DEVICE, Memory.IMAGE, Memory.TABLE)
        held = sum(self._heaps[kind].nbytes for kind in on_device)
        if memory in on_device and held + nbytes > self._limits.memory_bytes:
            raise OutOfMemoryError(f"{_mib(held)} is held already")
        self._heaps[memory].add(self._runtime.allocate(nbytes, memory))
        self._list_pinned()

    def _list_pinned(self) -> None:
        slabs = self._heaps[Memory.PINNED].slabs + self.pages.imported
        self.pinned_slabs = [(x.mapped.ctypes.data, x) for x in slabs if x.mapped is not None]

    def _drop_idle(self, *heaps: Heap | ResultPages) -> None:
        if sum(heap.drop_idle() for heap in heaps):
            self._forget_slabs()

    def _forget_slabs(self) -> None:
        """Drop all that may refer to a slab that has been let go, so that it is freed."""
        self._images.clear()
        self._list_pinned()
        self._stream.recordings.clear()
        self._runtime.collect()

    def close(self) -> None:
        """Let go of every slab. Pinned ones are freed when nothing else refers to them."""
        for holder in (self._heaps, self._cached, self._released, self.pinned_slabs):
            holder.clear()
        self.pages.close()
        self._stream.close()

    def empty(self) -> None:
        """Wait for the device, and free every slab that holds nothing."""
        self.tables.clear()
        self._trim()
        self._drop_idle(*self._heaps.values())  # Submitting what is queued needs memory too.
        self._stream.drain()
        self._trim()
        self._drop_idle(*self._heaps.values(), self.pages)
        self._peak_bytes = self._allocated_bytes
