"""Which of a device's memory types serves each purpose."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import NamedTuple

from vkops.errors import DeviceError
from vkops.runtime.protocol import Memory


class Property(enum.IntFlag):
    DEVICE_LOCAL = 1
    HOST_VISIBLE = 2
    HOST_COHERENT = 4
    HOST_CACHED = 8
    LAZILY_ALLOCATED = 16
    PROTECTED = 32
    DEVICE_COHERENT = 64
    DEVICE_UNCACHED = 128


LOCAL, VISIBLE, COHERENT, CACHED = list(Property)[:4]
_PLAIN = LOCAL | VISIBLE | COHERENT | CACHED  # Any other property needs a feature.
_MAPPED = VISIBLE | COHERENT
_APERTURE = 256 << 20  # A mapped heap this small is only a window onto the device's memory.
_CACHED_FIRST = (_MAPPED | CACHED, VISIBLE | CACHED, _MAPPED)

# Each list starts with the best choice. The specification promises the last of each.
_UNIFIED = (_PLAIN, LOCAL | _MAPPED, _MAPPED | CACHED, _MAPPED)
_PREFERENCES = {
    Memory.DEVICE: (LOCAL,),
    Memory.TABLE: (LOCAL | _MAPPED, LOCAL),  # Tables are small, and mapping them saves a copy.
    Memory.IMAGE: (LOCAL,),
    Memory.UPLOAD: (_MAPPED,),
    Memory.READBACK: _CACHED_FIRST,
    Memory.PINNED: _CACHED_FIRST,
}


class MemoryType(NamedTuple):
    flags: int
    heap: int
    heap_bytes: int

    def has(self, wanted: int) -> bool:
        return self.flags & wanted == wanted

    @property
    def properties(self) -> list[str]:
        return [str(known.name).lower() for known in Property if self.has(known)]


def is_mapped(purpose: Memory, unified: bool) -> bool:
    on_host = purpose in (Memory.UPLOAD, Memory.READBACK, Memory.PINNED)
    return on_host or (unified and purpose is not Memory.IMAGE)


def choose(types: Sequence[MemoryType], purpose: Memory, unified: bool, allowed: int = -1) -> int:
    """Return the index of the best memory type for a purpose.

    `allowed` has a bit for each type that the buffer or the image can take.
    """
    usable = [
        n for n, kind in enumerate(types) if allowed >> n & 1 and kind.flags | _PLAIN == _PLAIN
    ]
    is_small = purpose is Memory.TABLE and not unified
    roomy = [n for n in usable if is_small or types[n].heap_bytes > _APERTURE]
    shared = unified and purpose in (Memory.DEVICE, Memory.TABLE)
    # Drivers list a type before any that has more flags, so the first match is the plainest.
    for candidates in (roomy, usable):
        for wanted in _UNIFIED if shared else _PREFERENCES[purpose]:
            for index in candidates:
                if types[index].has(wanted):
                    return index
    raise DeviceError(
        "the device has no memory type for this; set limits={'unified_memory': False}"
    )


def reads_in_place(types: Sequence[MemoryType]) -> bool:
    """Return whether the host reads unified memory as fast as any that results are copied to."""
    device, readback = (types[choose(types, p, True)] for p in (Memory.DEVICE, Memory.READBACK))
    return device.has(CACHED) or not readback.has(CACHED)
