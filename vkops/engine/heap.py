"""Ranges of a few large blocks: those that are free, and those that are allocated."""

from __future__ import annotations

from bisect import bisect_left
from collections import deque
from typing import NamedTuple

from vkops.runtime.protocol import ALIGNMENT, Block, Memory


class AllocationRequest(NamedTuple):
    memory: Memory
    nbytes: int
    alignment: int = ALIGNMENT


class Range(NamedTuple):
    request: AllocationRequest
    block: Block
    offset: int
    nbytes: int


class Allocation:
    """It puts its range in `released` when the last reference to it goes, on any thread."""

    __slots__ = ("_released", "is_shared", "last_use", "range")

    def __init__(
        self, range: Range, last_use: int, released: deque[tuple[Range, int]] | None
    ) -> None:
        self._released, self.range, self.is_shared = released, range, False
        self.last_use = last_use  # The serial of the last submission to touch it.

    def __del__(self) -> None:
        if self._released is not None:
            self._released.append((self.range, self.last_use))

    def meets(self, request: AllocationRequest) -> bool:
        own, _, offset, nbytes = self.range
        fits = request.nbytes <= nbytes and offset % request.alignment == 0
        return fits and request.memory is own.memory


class Heap:
    """`take` removes a free range before it adds back the rest, so Ctrl-C can only leak memory."""

    def __init__(self) -> None:
        self._free: dict[Block, list[tuple[int, int]]] = {}

    @property
    def nbytes(self) -> int:
        return sum(block.nbytes for block in self._free)

    @property
    def blocks(self) -> list[Block]:
        return list(self._free)

    def add(self, block: Block) -> None:
        self._free[block] = [(0, block.nbytes)]

    def take(self, nbytes: int, alignment: int) -> tuple[Block, int] | None:
        """From the smallest range that is large enough."""
        best, least = None, 1 << 62
        for block, ranges in self._free.items():
            for position, (start, stop) in enumerate(ranges):
                if nbytes <= stop - start < least and nbytes + -start % alignment <= stop - start:
                    best, least = (block, position), stop - start
        if best is None:
            return None
        block, position = best
        ranges = self._free[block]
        start, stop = ranges.pop(position)
        offset = start + -start % alignment
        if offset + nbytes < stop:
            ranges.insert(position, (offset + nbytes, stop))
        if start < offset:
            ranges.insert(position, (start, offset))
        return block, offset

    def give_back(self, block: Block, start: int, stop: int) -> None:
        ranges = self._free[block]
        position = bisect_left(ranges, (start, stop))
        if position < len(ranges) and ranges[position][0] == stop:
            stop = ranges.pop(position)[1]
        if position and ranges[position - 1][1] == start:
            position -= 1
            start = ranges.pop(position)[0]
        ranges.insert(position, (start, stop))

    def drop_idle(self) -> bool:
        """Let go of the blocks that are wholly free, and say whether there were any."""
        idle = [block for block, ranges in self._free.items() if ranges == [(0, block.nbytes)]]
        for block in idle:
            del self._free[block]
        return bool(idle)
