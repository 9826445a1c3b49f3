"""Lends out device memory, and takes it back once the device has finished with it."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable
from contextlib import suppress
from typing import Any, NamedTuple

from vkops.engine.heap import Heap
from vkops.engine.stream import Stream
from vkops.errors import DeviceError, OutOfMemoryError
from vkops.runtime.protocol import ALIGNMENT, Block, ImageShape, Limits, Memory, Resource, Runtime
from vkops.support.lru import Lru

TABLE_BLOCK = 4 << 20
_BLOCK = 32 << 20
_IMAGES = 256


class AllocationRequest(NamedTuple):
    memory: Memory
    nbytes: int
    alignment: int = ALIGNMENT


class MemoryUse(NamedTuple):
    """In bytes. `in_use` and `cached` together are all that vkops holds."""

    in_use: int
    cached: int
    peak: int  # The most in use since the cache was last emptied.


class Lease:
    """A range of a block. It returns to its pool when the last reference to it goes."""

    __slots__ = (
        "_returns",
        "block",
        "last_use",
        "memory",
        "nbytes",
        "offset",
        "touched",
        "written",
    )

    def __init__(
        self, memory: Memory, block: Block, offset: int, nbytes: int, returns: deque[_Return] | None
    ) -> None:
        self._returns, self.last_use = returns, 0  # The serial of the last batch to touch it.
        # The last levels of that batch that a write must follow, and that a read must.
        self.touched = self.written = -1
        self.memory, self.block, self.offset, self.nbytes = memory, block, offset, nbytes

    def __del__(self) -> None:
        if self._returns is not None:
            self._returns.append((self.last_use, self.memory, self.block, self.offset, self.nbytes))

    def meets(self, request: AllocationRequest) -> bool:
        fits = request.nbytes <= self.nbytes and self.offset % request.alignment == 0
        return fits and request.memory is self.memory


_Return = tuple[int, Memory, Block, int, int]


def _mib(nbytes: int) -> str:
    return f"{nbytes / 2**20:,.1f} MiB"


class MemoryPool:
    """Few, large blocks keep the driver's allocations and Kompute's pipelines few."""

    def __init__(self, runtime: Runtime, stream: Stream, limits: Limits) -> None:
        self._runtime, self._stream, self._limits = runtime, stream, limits
        self._heaps = {memory: Heap() for memory in Memory}
        self._returns: deque[_Return] = deque()
        self._busy: defaultdict[int, list[_Return]] = defaultdict(list)  # By the serial they await.
        self._busy_bytes = self._lent_bytes = self._reclaimed_at = self._peak_bytes = 0
        self._images: Lru[Resource] = Lru(_IMAGES)
        self.tables: Lru[Any] = Lru(TABLE_BLOCK // 2)

    def use(self) -> MemoryUse:
        """Memory that queued work still needs counts as in use."""
        self._stream.poll()
        self._reclaim()
        in_use = self._lent_bytes + self._busy_bytes
        held = sum(heap.nbytes for heap in self._heaps.values())
        return MemoryUse(in_use, held - in_use, self._peak_bytes)

    def _reclaim(self) -> None:
        finished = self._stream.finished
        if finished != self._reclaimed_at:
            for serial in [serial for serial in self._busy if serial <= finished]:
                for _, memory, block, offset, nbytes in self._busy.pop(serial):
                    self._busy_bytes -= nbytes
                    self._heaps[memory].give_back(block, offset, offset + nbytes)
            self._reclaimed_at = finished
            if not self._busy:
                self._busy_bytes = 0  # Ctrl-C may have cut an earlier count short.
        while self._returns:
            serial, memory, block, offset, nbytes = returned = self._returns.popleft()
            self._lent_bytes -= nbytes
            if serial <= finished:
                self._heaps[memory].give_back(block, offset, offset + nbytes)
            else:
                self._busy[serial].append(returned)
                self._busy_bytes += nbytes

    def lease(self, request: AllocationRequest) -> Lease:
        memory, nbytes, alignment = request
        nbytes += -nbytes % ALIGNMENT if nbytes else ALIGNMENT
        self._reclaim()
        found = self._heaps[memory].take(nbytes, alignment)
        block, offset = found or self._find_room(request._replace(nbytes=nbytes))
        self._lent_bytes += nbytes
        if (in_use := self._lent_bytes + self._busy_bytes) > self._peak_bytes:
            self._peak_bytes = in_use
        return Lease(memory, block, offset, nbytes, self._returns)

    def _take(self, request: AllocationRequest) -> tuple[Block, int] | None:
        self._reclaim()
        return self._heaps[request.memory].take(request.nbytes, request.alignment)

    def _find_room(self, request: AllocationRequest) -> tuple[Block, int]:
        if request.memory is not Memory.IMAGE and request.nbytes > self._limits.binding_bytes:
            raise DeviceError(
                f"one window needs {request.nbytes} bytes,"
                f" past binding_bytes={self._limits.binding_bytes}; raise that limit"
            )
        self._stream.poll()
        # Growing keeps calls from waiting, until too much memory is only waiting to be returned.
        patience = max(self._limits.stream_bytes // 4, request.nbytes)
        while not (found := self._take(request)) and self._busy and self._busy_bytes > patience:
            self._stream.wait(min(self._busy))
        if not found:
            with suppress(OutOfMemoryError):
                self._grow(request.memory, self._block_size(request))
                found = self._take(request)
        return found or self._last_resort(request)

    def _block_size(self, request: AllocationRequest) -> int:
        limits = self._limits
        usual = TABLE_BLOCK if request.memory is Memory.TABLE else _BLOCK
        usual = min(usual, limits.stream_bytes // 8, limits.memory_bytes // 8)
        # Rounding up leaves room for a slightly larger shape.
        grain = 1 << max(request.nbytes.bit_length() - 5, 0)
        size = min(max(usual, request.nbytes + -request.nbytes % grain), limits.binding_bytes)
        return max(size - size % ALIGNMENT, request.nbytes)

    def _last_resort(self, request: AllocationRequest) -> tuple[Block, int]:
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
        return OutOfMemoryError(
            f"out of device memory: {_mib(nbytes)} more is needed,"
            f" with {_mib(self.use().in_use)} in use of {_mib(self._limits.memory_bytes)};"
            " delete Tensors, or pass host arrays, which are streamed"
        )

    def _grow(self, memory: Memory, nbytes: int) -> None:
        self._drop_idle(self._heaps[memory])  # They have just proved too small.
        on_device = (Memory.DEVICE, Memory.IMAGE, Memory.TABLE)
        held = sum(self._heaps[kind].nbytes for kind in on_device)
        if memory in on_device and held + nbytes > self._limits.memory_bytes:
            raise OutOfMemoryError(f"{_mib(held)} is held already")
        self._heaps[memory].add(self._runtime.allocate(nbytes, memory))

    def _drop_idle(self, *heaps: Heap) -> None:
        if sum(heap.drop_idle() for heap in heaps):
            self._images.clear()
            self._stream.forget_recordings()
            self._runtime.collect()

    def empty(self) -> None:
        """Wait for the device, and free every block that holds nothing."""
        self.tables.clear()
        self._drop_idle(*self._heaps.values())  # Submitting what is queued needs memory too.
        self._stream.drain()
        self._reclaim()
        self._drop_idle(*self._heaps.values())
        self._peak_bytes = self._lent_bytes

    def image(self, lease: Lease, shape: ImageShape) -> Resource:
        key: Hashable = lease.block, lease.offset, shape
        known = self._images.get(key)
        return known or self._images.put(key, self._runtime.image(lease.block, lease.offset, shape))
