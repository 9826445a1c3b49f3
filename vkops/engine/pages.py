"""A pool of the host's own pages for results, so that they are neither copied nor faulted in.

The pages are private and anonymous, as any array's are. So a result outlives its device, and a
forked child gets its own copy. Where the driver can import them, the device writes into them.
"""

from __future__ import annotations

import os
from collections import deque

import numpy as np

from vkops.dtypes import UINT8, Array
from vkops.engine.heap import Allocation, AllocationRequest, Heap, Range
from vkops.runtime.protocol import ALIGNMENT, Limits, Memory, Runtime, Slab

POOLED_FROM = 256 << 10  # `malloc` keeps the pages of a smaller result, and it is quickly copied.
_PAGE = 64 << 10  # No driver wants an import to be more aligned than this.
_LEAST_SLAB, _USUAL_SLAB = 2 << 20, 64 << 20


class _Process:
    forks = 0

    @classmethod
    def on_fork(cls) -> None:
        cls.forks += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_Process.on_fork, after_in_parent=_Process.on_fork)


class Owner:
    """The base that NumPy keeps for every view, so that the memory stays while any view lives."""

    __slots__ = ("__array_interface__", "_allocation")

    def __init__(self, allocation: Allocation, address: int, nbytes: int) -> None:
        self._allocation = allocation
        self.__array_interface__ = {"shape": (nbytes,), "typestr": "|u1", "data": (address, False)}


class ResultPages:
    def __init__(self, runtime: Runtime, limits: Limits) -> None:
        self._runtime, self._limits, self._heap = runtime, limits, Heap()
        self._released: deque[tuple[Range, int]] = deque()
        # This maps each slab of pages to the device's import of it.
        self._imports: dict[Slab, Slab | None] = {}
        self._forks, self._in_use = _Process.forks, 0

    @property
    def imported(self) -> list[Slab]:
        return [*filter(None, self._imports.values())]

    @property
    def is_stale(self) -> bool:
        """Whether the process has forked since the pages were imported.

        After a fork, some operating systems move the parent to a copy of a page, while the device
        keeps the old one.
        """
        return self._forks != _Process.forks

    def import_again(self) -> None:
        self._forks = _Process.forks
        self._imports = {slab: self._import(slab) for slab in self._heap.slabs}

    def _import(self, slab: Slab) -> Slab | None:
        assert slab.mapped is not None
        return self._runtime.import_pages(slab.mapped)

    def use(self) -> tuple[int, int]:
        """Return the bytes that results hold, and those that are kept for later ones."""
        self._take_back()
        return self._in_use, self._heap.nbytes - self._in_use

    def take(self, nbytes: int) -> Array | None:
        """Return uninitialised bytes from one of the present slabs, if any has room."""
        self._take_back()
        size = nbytes + -nbytes % ALIGNMENT
        if not (found := self._heap.take(size, ALIGNMENT)):
            return None
        slab, offset = found
        held = Range(AllocationRequest(Memory.PINNED, size), slab, offset, size)
        self._in_use += size
        return np.asarray(Owner(Allocation(held, 0, self._released), slab.handle + offset, nbytes))

    def has_room(self, nbytes: int) -> bool:
        return self._heap.nbytes + nbytes + _PAGE <= self._limits.result_bytes

    def grow(self, nbytes: int) -> None:
        """Add a slab. Each is as large as all before it, so that a short script pins little."""
        usual = min(max(self._heap.nbytes, _LEAST_SLAB), _USUAL_SLAB, self._limits.binding_bytes)
        size = min(max(usual, nbytes), self._limits.result_bytes - self._heap.nbytes - _PAGE)
        size += -size % _PAGE
        memory = np.empty(size + _PAGE, UINT8)
        pages = memory[-memory.ctypes.data % _PAGE :][:size]
        slab = Slab(pages.ctypes.data, size, pages)
        self._imports[slab] = self._import(slab)
        self._heap.add(slab)

    def drop_idle(self) -> bool:
        """Let go of the slabs that hold no result, and return whether there were any."""
        self._take_back()
        dropped = self._heap.drop_idle()
        self._imports = {slab: self._imports.get(slab) for slab in self._heap.slabs}
        return dropped

    def close(self) -> None:
        """Let go of every slab. Each is freed with the last result in it."""
        self._heap, self._imports, self._released = Heap(), {}, deque()

    def _take_back(self) -> None:
        while self._released:
            (_, slab, offset, nbytes), _ = self._released.popleft()
            self._in_use -= nbytes
            self._heap.give_back(slab, offset, offset + nbytes)
