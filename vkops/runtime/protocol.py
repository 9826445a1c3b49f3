"""What the dispatcher asks of a runtime."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

from vkops.dtypes import Array
from vkops.errors import DeviceError
from vkops.runtime.manifest import Kernel

ALIGNMENT = 256  # No device's offset alignment or non-coherent atom is larger.


@dataclass(frozen=True)
class Limits:
    """What vkops asks of a device at most. `Device(limits={...})` overrides any of these."""

    binding_bytes: int  # Larger tensors are held in parts.
    memory_bytes: int
    workgroups: int  # In one dispatch.
    workgroup_size: int
    image_extent: int  # 0 where there are no images.
    dispatch_work: int  # Element reads in one submission, which keeps it under a GPU's watchdog.
    unified_memory: bool  # False sends all data through staging memory.
    texel_reads: bool  # Read buffers through texel views, which the `vulkan` runtime can.
    stream_bytes: int = 256 << 20  # Device memory for a call on host arrays.
    readable_memory: bool = True  # False where the host reads unified memory slowly.
    kind: str = "software"  # The kind of device whose tiles and kernels it gets.
    narrow_storage: bool = False  # Store 8 and 16 bits with no atomics.
    shared_bytes: int = 16 << 10  # A workgroup's shared memory.
    subgroups: bool = False  # Invocations exchange values by subgroup shuffles.
    doubles: bool = False  # Shaders have float64. If not, integers do its arithmetic.
    storage_buffers: int = 8  # That one kernel binds.
    result_bytes: int = 512 << 20  # The host's pages that are pooled for results.


@dataclass(frozen=True)
class DeviceInfo:
    index: int
    name: str
    kind: str  # "discrete", "integrated", "virtual", "other" or "software".
    vulkan_version: str
    driver_id: str  # Vendor, device and driver version: what tuning and pipelines depend on.
    limits: Limits
    vendor: str = ""
    driver: str = ""  # Its name and version, in its own words.


class Memory(enum.IntEnum):
    DEVICE = enum.auto()  # Mapped too, on unified memory.
    TABLE = enum.auto()  # Device memory in slabs of its own, since tables outlive their calls.
    IMAGE = enum.auto()
    UPLOAD = enum.auto()
    READBACK = enum.auto()
    PINNED = enum.auto()  # Host memory for the caller's arrays. It outlives the device.


class Queue(enum.IntEnum):
    """Within a submission, they run in this order. A device may have one queue for all three."""

    UPLOAD = enum.auto()  # It does not wait for earlier work, so it writes only idle memory.
    COMPUTE = enum.auto()
    DOWNLOAD = enum.auto()  # Later work does not wait for it, so its source must be left alone.


@dataclass(eq=False)
class Resource:
    """A runtime's object. It is destroyed once nothing refers to it."""

    handle: Any
    imported: Array | None = field(default=None, kw_only=True)  # The array whose pages it wraps.


@dataclass(eq=False)
class Slab(Resource):
    """One allocation. Unless it holds images, it is bound whole, as one buffer."""

    nbytes: int
    mapped: Array | None = None
    is_coherent: bool = True  # If not, the host's cache has to be flushed and invalidated.


class ImageShape(NamedTuple):
    width: int
    height: int
    depth: int
    bits: int  # Of each of the four channels.


class Command(NamedTuple):
    """One dispatch. It sees the writes of all earlier levels and recordings."""

    kernel: Kernel
    resources: tuple[Resource, ...]
    push: bytes
    groups: int
    discards_images: bool  # The old contents of the images that it writes are not kept.
    level: int


class Transfer(NamedTuple):
    """A copy between buffers, by the device's copy engine."""

    source: Resource
    target: Resource
    regions: bytes  # Three uint64 for each: the source's offset, the target's, and the length.
    queue: Queue


def check_buffers(kernel: Kernel, count: int, limit: int) -> None:
    if count > limit:
        raise DeviceError(
            f"the kernel {kernel.name} binds {count} buffers, past this device's"
            f" storage_buffers={limit}; use another device"
        )


def levels(commands: Sequence[Command]) -> list[list[Command]]:
    """Runs of commands that need no barrier between them."""
    return [list(run) for _, run in groupby(commands, attrgetter("level"))]


class Runtime(Protocol):
    counters: Counter[str]
    has_transfers: bool  # If not, it has no `record_transfer`, and no `Memory.PINNED`.
    is_asynchronous: bool  # If not, submitted work runs only in `wait`.

    def prepare(self, kernel: Kernel) -> None:
        """Build what can be built now, so that a failure falls on the call that needs it.

        Another thread may call this while the runtime is in use.
        """

    def is_prepared(self, kernel: Kernel) -> bool: ...

    def allocate(self, nbytes: int, memory: Memory) -> Slab: ...

    def import_array(self, array: Array) -> tuple[Slab, int] | None:
        """The array's own memory and its offset there, if the device can work on it in place."""

    def import_pages(self, pages: Array) -> Slab | None:
        """Return a lasting slab that is these whole pages, if the device can reach them."""

    def flush(self, slab: Slab, offset: int, nbytes: int) -> None:
        """Let the device see what the host wrote to pinned memory."""

    def invalidate(self, slab: Slab, offset: int, nbytes: int) -> None:
        """Let the host see what finished commands wrote."""

    def image_needs(self, shape: ImageShape) -> tuple[int, int]:
        """The size and alignment of an image's memory."""

    def image(self, slab: Slab, offset: int, shape: ImageShape) -> Resource: ...

    def record(self, commands: Sequence[Command]) -> Resource: ...

    def record_transfer(self, transfer: Transfer) -> Resource: ...

    def submit(self, recordings: Sequence[Resource]) -> object:
        """Queue recordings, each any number of times, and return a ticket."""

    def is_done(self, ticket: object) -> bool:
        """Of any open ticket. It does not wait."""

    def wait(self, ticket: object, seconds: float) -> bool:
        """Whether the oldest open ticket is done, which closes it."""

    def time(self, commands: Sequence[Command]) -> float:
        """Run commands on the idle device, and return their seconds by its timestamps."""

    def collect(self) -> int:
        """Destroy the resources that nothing refers to, and count the objects that are left."""

    def close(self) -> None: ...
