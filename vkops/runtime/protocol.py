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
    TABLE = enum.auto()  # The same memory, apart, so that small things do not pin large blocks.
    IMAGE = enum.auto()
    UPLOAD = enum.auto()
    READBACK = enum.auto()


@dataclass(eq=False)
class Resource:
    """A runtime's object. It is destroyed once nothing refers to it."""

    handle: Any
    borrowed: Array | None = field(default=None, kw_only=True)  # The caller's array, if it is that.


@dataclass(eq=False)
class Block(Resource):
    """One allocation. Unless it holds images, it is bound whole, as one buffer."""

    nbytes: int
    mapped: Array | None = None


class ImageShape(NamedTuple):
    width: int
    height: int
    depth: int
    bits: int  # Of each of the four channels.


class Command(NamedTuple):
    """One dispatch. It sees what earlier ones wrote, but for its neighbours of the same level."""

    kernel: Kernel
    resources: tuple[Resource, ...]
    push: bytes
    groups: int
    opens_images: bool  # Whatever was in the images that it writes is given up.
    level: int


def levels(commands: Sequence[Command]) -> list[list[Command]]:
    """Runs of commands that need no barrier between them."""
    return [list(run) for _, run in groupby(commands, attrgetter("level"))]


class Runtime(Protocol):
    counters: Counter[str]

    def prepare(self, kernel: Kernel) -> None:
        """Build what can be built now, so that a failure falls on the call that needs it."""

    def allocate(self, nbytes: int, memory: Memory) -> Block: ...

    def borrow(self, array: Array) -> tuple[Block, int] | None:
        """The array's own memory and its offset there, if the device can work on it in place."""

    def invalidate(self, block: Block, offset: int, nbytes: int) -> None:
        """Let the host see what finished commands wrote."""

    def image_needs(self, shape: ImageShape) -> tuple[int, int]:
        """The size and alignment of an image's memory."""

    def image(self, block: Block, offset: int, shape: ImageShape) -> Resource: ...

    def record(self, commands: Sequence[Command]) -> Resource: ...

    def submit(self, recording: Resource) -> object:
        """Queue a recording, any number of times, and return a ticket."""

    def wait(self, ticket: object, seconds: float) -> bool:
        """Whether the oldest open ticket is done. With no time given, this only looks."""

    def time(self, commands: Sequence[Command]) -> float:
        """Run commands on the idle device, and return their seconds by its timestamps."""

    def collect(self) -> int:
        """Destroy the resources that nothing refers to, and count the objects that are left."""

    def close(self) -> None: ...
