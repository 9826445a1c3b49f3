"""Ranges of a few large slabs: those that are free, and those that are allocated."""

from __future__ import annotations

from bisect import bisect_left
from collections import deque
from typing import NamedTuple

from vkops.runtime.protocol import ALIGNMENT, Memory, Slab


class AllocationRequest(NamedTuple):
    """The kind, size and alignment of the memory that something needs."""

    memory: Memory
    nbytes: int
    alignment: int = ALIGNMENT


class Range(NamedTuple):
    """A range of a slab, with the request that it was taken for."""

    request: AllocationRequest
    slab: Slab
    offset: int
    nbytes: int


class Allocation:
    """A range in use. It is put in `released` when the last reference goes, on any thread."""

    __slots__ = ("_released", "is_shared", "last_use", "range")

    def __init__(
        self, range: Range, last_use: int, released: deque[tuple[Range, int]] | None
    ) -> None:
        self._released, self.range, self.is_shared = released, range, False
        self.last_use = last_use  # This is the serial of the last submission to touch it.

    def __del__(self) -> None:
        if self._released is not None:
            self._released.append((self.range, self.last_use))

    def meets(self, request: AllocationRequest) -> bool:
        """Return whether this memory could serve a request."""
        own, _, offset, nbytes = self.range
        fits = request.nbytes <= nbytes and offset % request.alignment == 0
        return fits and request.memory is own.memory


class Heap:
    """The free ranges of some slabs.

    `take` removes a free range before it adds back the rest, so Ctrl-C can only leak memory.
    """

    def __init__(self) -> None:
        self._free: dict[Slab, list[tuple[int, int]]] = {}

    @property
    def nbytes(self) -> int:
        return sum(slab.nbytes for slab in self._free)

    @property
    def slabs(self) -> list[Slab]:
        return list(self._free)

    def add(self, slab: Slab) -> None:
        self._free[slab] = [(0, slab.nbytes)]

    def take(self, nbytes: int, alignment: int) -> tuple[Slab, int] | None:
        """Take bytes from the smallest range that has room, and return their slab and offset."""
        best, least = None, 1 << 62
        for slab, ranges in self._free.items():
            for position, (start, stop) in enumerate(ranges):
                if nbytes <= stop - start < least and nbytes + -start % alignment <= stop - start:
                    best, least = (slab, position), stop - start
        if best is None:
            return None
        slab, position = best
        ranges = self._free[slab]
        start, stop = ranges.pop(position)
        offset = start + -start % alignment
        if offset + nbytes < stop:
            ranges.insert(position, (offset + nbytes, stop))
        if start < offset:
            ranges.insert(position, (start, offset))
        return slab, offset

    def give_back(self, slab: Slab, start: int, stop: int) -> None:
        """Free a range, and merge it with its free neighbours."""
        ranges = self._free[slab]
        position = bisect_left(ranges, (start, stop))
        if position < len(ranges) and ranges[position][0] == stop:
            stop = ranges.pop(position)[1]
        if position and ranges[position - 1][1] == start:
            position -= 1
            start = ranges.pop(position)[0]
        ranges.insert(position, (start, stop))

    def drop_idle(self) -> bool:
        """Let go of the slabs that are wholly free, and say whether there were any."""
        idle = [slab for slab, ranges in self._free.items() if ranges == [(0, slab.nbytes)]]
        for slab in idle:
            del self._free[slab]
        return bool(idle)
