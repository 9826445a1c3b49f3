"""Keeps track of the free ranges in a few large blocks."""

from __future__ import annotations

from bisect import bisect_left

from vkops.runtime.protocol import Block


class Heap:
    """A range leaves before its remains return, so Ctrl-C may leak one but never lend it twice."""

    def __init__(self) -> None:
        self._free: dict[Block, list[tuple[int, int]]] = {}

    @property
    def nbytes(self) -> int:
        return sum(block.nbytes for block in self._free)

    def add(self, block: Block) -> None:
        self._free[block] = [(0, block.nbytes)]

    def take(self, nbytes: int, alignment: int) -> tuple[Block, int] | None:
        """From the smallest range that is large enough."""
        best, least = None, 1 << 62
        for block, ranges in self._free.items():
            for position, (start, stop) in enumerate(ranges):
                if nbytes + -start % alignment <= stop - start < least:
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
