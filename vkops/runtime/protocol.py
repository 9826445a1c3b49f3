"""What the engine asks of a runtime."""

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
    """The most that vkops asks of a device. `Device(limits={...})` overrides any of these."""

    binding_bytes: int  # Larger tensors are held in parts.
    memory_bytes: int
    workgroups: int  # One dispatch has at most this many.
    workgroup_size: int
    image_extent: int  # It is 0 where there are no images.
    # One submission reads at most this many elements, which keeps it under a GPU's watchdog.
    dispatch_work: int
    unified_memory: bool  # False sends all data through staging memory.
    # `texel_reads` sends reads of buffers through texel views. Only the `vulkan` runtime can do
    # that.
    texel_reads: bool
    stream_bytes: int = 256 << 20  # A call on host arrays may use this much device memory.
    readable_memory: bool = True  # It is False where the host reads unified memory slowly.
    kind: str = "software"  # It gets the tiles and kernels of this kind of device.
    narrow_storage: bool = False  # If so, shaders store 8 and 16 bits with no atomics.
    shared_bytes: int = 16 << 10  # A workgroup has this much shared memory.
    subgroups: bool = False  # Invocations exchange values by subgroup shuffles.
    doubles: bool = False  # Shaders have float64. If not, integers do its arithmetic.
    storage_buffers: int = 8  # One kernel binds at most this many.
    result_bytes: int = 512 << 20  # This much host memory is pooled for results.


@dataclass(frozen=True)
class DeviceInfo:
    """A Vulkan device's name, kind, driver and limits, as `vkops.devices` lists them."""

    index: int
    name: str
    kind: str  # It is "discrete", "integrated", "virtual", "other" or "software".
    vulkan_version: str
    # `driver_id` has the vendor, device and driver version, on which tuning and pipelines depend.
    driver_id: str
    limits: Limits
    vendor: str = ""
    driver: str = ""  # This is the driver's name and version, in its own words.


class Memory(enum.IntEnum):
    """The purposes that memory is allocated for. Each has slabs of its own."""

    DEVICE = enum.auto()  # On unified memory, the host maps it too.
    TABLE = enum.auto()  # Tables outlive their calls, so their device memory is kept apart.
    IMAGE = enum.auto()
    UPLOAD = enum.auto()
    READBACK = enum.auto()
    PINNED = enum.auto()  # It is host memory for the caller's arrays, and outlives the device.


class Queue(enum.IntEnum):
    """The queues, in the order that they run in a submission. One may serve for all three."""

    UPLOAD = enum.auto()  # It does not wait for earlier work, so it writes only idle memory.
    COMPUTE = enum.auto()
    DOWNLOAD = enum.auto()  # Later work does not wait for it, so its source must be left alone.


@dataclass(eq=False)
class Resource:
    """A runtime's object. It is destroyed once nothing refers to it."""

    handle: Any
    # `imported` is the array whose pages it wraps, if there is one.
    imported: Array | None = field(default=None, kw_only=True)


@dataclass(eq=False)
class Slab(Resource):
    """One allocation from the driver. Unless it holds images, it is bound whole, as one buffer."""

    nbytes: int
    mapped: Array | None = None
    is_coherent: bool = True  # If not, the host's cache has to be flushed and invalidated.


class ImageShape(NamedTuple):
    width: int
    height: int
    depth: int
    bits: int  # Each of a texel's four channels has this many.


class Command(NamedTuple):
    """One dispatch. It sees the writes of all earlier levels and recordings."""

    kernel: Kernel
    resources: tuple[Resource, ...]
    push: bytes
    groups: int
    discards_images: bool  # If so, the images that it writes lose their old contents.
    level: int


class Transfer(NamedTuple):
    """A copy between buffers, by the device's copy engine."""

    source: Resource
    target: Resource
    # Each region is three uint64: the source's offset, the target's offset, and the length.
    regions: bytes
    queue: Queue


def check_buffers(kernel: Kernel, count: int, limit: int) -> None:
    if count > limit:
        raise DeviceError(
            f"the kernel {kernel.name} binds {count} buffers, past this device's"
            f" storage_buffers={limit}; use another device"
        )


def levels(commands: Sequence[Command]) -> list[list[Command]]:
    """Return the commands in runs, within which they need no barrier."""
    return [list(run) for _, run in groupby(commands, attrgetter("level"))]


class Runtime(Protocol):
    """A way to allocate, record and submit on a device. Kompute and Vulkan each implement it."""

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
        """Return an array's own memory and its offset there, if the device can work in it."""

    def import_pages(self, pages: Array) -> Slab | None:
        """Return a lasting slab that is these whole pages, if the device can reach them."""

    def flush(self, slab: Slab, offset: int, nbytes: int) -> None:
        """Let the device see what the host wrote to pinned memory."""

    def invalidate(self, slab: Slab, offset: int, nbytes: int) -> None:
        """Let the host see what finished commands wrote."""

    def image_needs(self, shape: ImageShape) -> tuple[int, int]:
        """Return the size and alignment of an image's memory."""

    def image(self, slab: Slab, offset: int, shape: ImageShape) -> Resource:
        """Return an image that is bound to a slab's memory at this offset."""

    def record(self, commands: Sequence[Command]) -> Resource:
        """Return a recording of these commands, which can be submitted any number of times."""

    def record_transfer(self, transfer: Transfer) -> Resource: ...

    def submit(self, recordings: Sequence[Resource]) -> object:
        """Queue recordings, each any number of times, and return a ticket."""

    def is_done(self, ticket: object) -> bool:
        """Return whether an open ticket's work is done, without waiting."""

    def wait(self, ticket: object, seconds: float) -> bool:
        """Wait up to `seconds` for the oldest open ticket, and return whether it is done.

        A ticket that is done is closed.
        """

    def time(self, commands: Sequence[Command]) -> float:
        """Run commands on the idle device, and return their seconds by its timestamps."""

    def collect(self) -> int:
        """Destroy the resources that nothing refers to, and count the objects that are left."""

    def close(self) -> None: ...
