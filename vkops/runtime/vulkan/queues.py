"""Chooses a device's queues, and submits to them in order.

A queue gets one primary command buffer, which executes the recordings. Intel's driver would make a
trip to the kernel for each buffer that may be in flight twice, if those were submitted themselves.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from vkops.runtime.protocol import Queue
from vkops.runtime.vulkan.api import NULL, call, create, ffi, lib, queried, struct, vk
from vkops.support.destructors import Destructors

_ENGINES = (
    vk.VK_QUEUE_GRAPHICS_BIT
    | vk.VK_QUEUE_COMPUTE_BIT
    | vk.VK_QUEUE_TRANSFER_BIT
    | 0x160  # These bits are video decoding and encoding, and optical flow.
)
_BEGIN = struct("VkCommandBufferBeginInfo")


class Family(NamedTuple):
    flags: int
    queues: int


class Place(NamedTuple):
    family: int
    number: int


def choose(families: Sequence[Family], compute: int, unified: bool) -> dict[Queue, Place]:
    """Return the family and number of each queue. Work for any other goes to the compute queue.

    A lone transfer queue takes only uploads. A download there would wait for its kernel, and hold
    up the next upload.
    """
    places = {Queue.COMPUTE: Place(compute, 0)}
    for index, family in enumerate(() if unified else families):
        if family.flags & _ENGINES == vk.VK_QUEUE_TRANSFER_BIT:
            sides = (Queue.UPLOAD, Queue.DOWNLOAD)[: family.queues]
            return places | {queue: Place(index, number) for number, queue in enumerate(sides)}
    return places


def requests(places: dict[Queue, Place]) -> list[Any]:
    """Return the queues to ask for when the device is created."""
    counts = {family: number + 1 for family, number in sorted(places.values())}
    return [
        vk.VkDeviceQueueCreateInfo(queueFamilyIndex=family, pQueuePriorities=[1.0] * count)
        for family, count in counts.items()
    ]


class Recording(NamedTuple):
    buffer: Any  # It is a secondary command buffer.
    queue: Queue
    needed: list[object]  # These objects must all outlive it.
    number: int  # Unlike its handle, this is never used again.


class Slot(NamedTuple):
    """The Vulkan objects that one submission needs. Each handle is in an array of one."""

    fence: Any
    semaphores: tuple[Any, ...]  # Each leads from one queue to the next.
    primaries: dict[Queue, Any]
    executed: dict[Queue, list[int]]  # These are the numbers of each primary's recordings.


def _fill(slot: Slot, queue: Queue, recordings: list[Recording]) -> None:
    """Make the slot's primary buffer execute these recordings, unless it already does."""
    numbers, primary = [recording.number for recording in recordings], slot.primaries[queue][0]
    if slot.executed.pop(queue, None) != numbers:
        call("vkBeginCommandBuffer", primary, _BEGIN)
        lib.vkCmdExecuteCommands(primary, len(numbers), [x.buffer for x in recordings])
        call("vkEndCommandBuffer", primary)
    slot.executed[queue] = numbers


class Queues:
    def __init__(self, device: Any, places: dict[Queue, Place], destructors: Destructors) -> None:
        self._device, self._destructors = device, destructors
        self.handles = {
            queue: queried("VkQueue", "vkGetDeviceQueue", device, *place)
            for queue, place in places.items()
        }
        resets = vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT
        self._pools = {
            queue: self._created("CommandPool", flags=resets, queueFamilyIndex=place.family)[0]
            for queue, place in places.items()
        }
        self._spare: list[Slot] = []
        self._plain = struct("VkSubmitInfo")
        self._stages = ffi.new("VkPipelineStageFlags[]", [vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT])

    def _created(self, kind: str, **fields: Any) -> Any:
        handle = create(kind, self._device, **fields)
        destroy = getattr(lib, f"vkDestroy{kind}")
        self._destructors.track(self, partial(destroy, self._device, handle, NULL))
        return ffi.new(f"Vk{kind}[]", [handle])

    def _primary(self, pool: Any) -> Any:
        request = struct("VkCommandBufferAllocateInfo", commandPool=pool, commandBufferCount=1)
        call(
            "vkAllocateCommandBuffers", self._device, request, made := ffi.new("VkCommandBuffer[1]")
        )
        return made

    def _slot(self) -> Slot:
        if not self._spare:
            semaphores = (self._created("Semaphore") for _ in range(len(self.handles) - 1))
            primaries = {queue: self._primary(pool) for queue, pool in self._pools.items()}
            return Slot(self._created("Fence"), tuple(semaphores), primaries, {})
        slot = self._spare.pop()
        call("vkResetFences", self._device, 1, slot.fence)
        return slot

    def submit(self, buffers: dict[Queue, list[Recording]]) -> list[Slot]:
        """Submit the recordings, so that each queue waits for the one before, and return a ticket.

        `wait` empties the ticket once it is done.
        """
        slot, last = self._slot(), len(buffers) - 1
        for turn, queue in enumerate(sorted(buffers)):
            info = struct("VkSubmitInfo") if last else self._plain
            info.commandBufferCount, info.pCommandBuffers = 1, slot.primaries[queue]
            _fill(slot, queue, buffers[queue])
            if turn:
                info.waitSemaphoreCount, info.pWaitSemaphores = 1, slot.semaphores[turn - 1]
                info.pWaitDstStageMask = self._stages
            if turn < last:
                info.signalSemaphoreCount, info.pSignalSemaphores = 1, slot.semaphores[turn]
            fence = slot.fence[0] if turn == last else NULL
            call("vkQueueSubmit", self.handles[queue], 1, info, fence)
        return [slot]

    def is_done(self, ticket: Any) -> bool:
        """Return whether a ticket's work is done.

        A lost device counts as done, so that the wait that follows reports it.
        """
        return not ticket or lib.vkGetFenceStatus(self._device, ticket[0].fence[0]) <= 0

    def wait(self, ticket: Any, seconds: float) -> bool:
        """Wait up to `seconds`, and return whether the ticket is done. cffi releases the GIL."""
        timeout = int(seconds * 1e9)
        if ticket and not call("vkWaitForFences", self._device, 1, ticket[0].fence, True, timeout):
            self._spare.append(ticket.pop())
        return not ticket
