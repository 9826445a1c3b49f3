"""Turns dispatches or a transfer into a secondary command buffer, with its barriers.

A transfer has a barrier on each side. So the barriers between dispatches name only shaders' writes,
for which drivers flush fewer caches.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from vkops.runtime.protocol import Command, Queue, Resource, Transfer, levels
from vkops.runtime.vulkan.api import NULL, call, create, ffi, lib, struct, vk
from vkops.runtime.vulkan.descriptors import DescriptorSets
from vkops.runtime.vulkan.memory import WHOLE_IMAGE
from vkops.runtime.vulkan.pipelines import COMPUTE, Pipelines
from vkops.runtime.vulkan.queues import Recording
from vkops.support.destructors import Destructors


class _Scope(NamedTuple):
    """One side of a barrier."""

    stages: int
    accesses: int


_SHADER, _COPY = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, vk.VK_PIPELINE_STAGE_TRANSFER_BIT
_SHADER_WRITES = _Scope(_SHADER, vk.VK_ACCESS_SHADER_WRITE_BIT)
_COPY_WRITES = _Scope(_COPY, vk.VK_ACCESS_TRANSFER_WRITE_BIT)
_SHADERS = _Scope(_SHADER, vk.VK_ACCESS_SHADER_READ_BIT | vk.VK_ACCESS_SHADER_WRITE_BIT)
_COPIES = _Scope(_COPY, vk.VK_ACCESS_TRANSFER_READ_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT)
_HOST = _Scope(vk.VK_PIPELINE_STAGE_HOST_BIT, vk.VK_ACCESS_HOST_READ_BIT)
_EVERYTHING = _Scope(*map(sum, zip(_SHADERS, _COPIES, _HOST, strict=True)))
_BIND_POINT = vk.VK_PIPELINE_BIND_POINT_COMPUTE
_numbers = itertools.count()
_ANY_FAMILY = 0xFFFFFFFF

_NOTHING_INHERITED = struct("VkCommandBufferInheritanceInfo")
_BEGIN = struct(
    "VkCommandBufferBeginInfo",
    flags=vk.VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT,
    pInheritanceInfo=_NOTHING_INHERITED,
)


def _discarding(image: Resource) -> dict[str, Any]:
    """Return a barrier that discards an image's contents.

    Images share memory over time, so each starts from the undefined layout when it is written.
    """
    return {
        "sType": vk.VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
        "srcAccessMask": _SHADER_WRITES.accesses,
        "dstAccessMask": _SHADERS.accesses,
        "oldLayout": vk.VK_IMAGE_LAYOUT_UNDEFINED,
        "newLayout": vk.VK_IMAGE_LAYOUT_GENERAL,
        "srcQueueFamilyIndex": _ANY_FAMILY,
        "dstQueueFamilyIndex": _ANY_FAMILY,
        "image": image.handle.image,
        "subresourceRange": WHOLE_IMAGE,
    }


@cache
def _memory_barrier(written: int, used: int) -> Any:
    return struct("VkMemoryBarrier", srcAccessMask=written, dstAccessMask=used)


def _barrier(buffer: Any, before: _Scope, after: _Scope, images: Sequence[Any] = ()) -> None:
    memory = _memory_barrier(before.accesses, after.accesses)
    lib.vkCmdPipelineBarrier(
        buffer, before.stages, after.stages, 0, 1, memory, 0, NULL, len(images), images or NULL
    )


def _start_level(buffer: Any, level: Sequence[Command]) -> None:
    """Order these dispatches after all earlier ones, in this recording and those before it."""
    images = [
        _discarding(resource)
        for command in level
        if command.discards_images
        for kind, resource in zip(command.kernel.descriptors, command.resources, strict=True)
        if kind == "image"
    ]
    _barrier(buffer, _SHADER_WRITES, _SHADERS, images)


class Recorder:
    def __init__(
        self,
        device: Any,
        families: dict[Queue, int],
        pipelines: Pipelines,
        destructors: Destructors,
    ) -> None:
        self._device, self._pipelines, self._destructors = device, pipelines, destructors
        self._sets = DescriptorSets(device, destructors)
        self._pools = {queue: self._pool(family) for queue, family in families.items()}
        self.host_barrier = self._begin(Queue.COMPUTE)  # Each submission ends with it.
        _barrier(self.host_barrier.handle.buffer, _SHADER_WRITES, _HOST)
        call("vkEndCommandBuffer", self.host_barrier.handle.buffer)

    def _pool(self, family: int) -> Any:
        """Make a command pool, and return the request for one command buffer from it."""
        pool = create("CommandPool", self._device, queueFamilyIndex=family)
        self._destructors.track(self, partial(lib.vkDestroyCommandPool, self._device, pool, NULL))
        level = vk.VK_COMMAND_BUFFER_LEVEL_SECONDARY
        return struct(
            "VkCommandBufferAllocateInfo", commandPool=pool, level=level, commandBufferCount=1
        )

    def _begin(self, queue: Queue, *needed: object) -> Resource:
        info, buffers = self._pools[queue], ffi.new("VkCommandBuffer[1]")
        call("vkAllocateCommandBuffers", self._device, info, buffers)
        recording = Resource(Recording(buffers[0], queue, [*needed], next(_numbers)))
        free = partial(lib.vkFreeCommandBuffers, self._device, info.commandPool, 1, buffers)
        self._destructors.track(recording, free)
        call("vkBeginCommandBuffer", buffers[0], _BEGIN)
        return recording

    def record(self, commands: Sequence[Command], queries: Any = None) -> Resource:
        """Return a recording of the commands.

        With a query pool, its first two timestamps are taken around them.
        """
        recording = self._begin(Queue.COMPUTE, commands)
        buffer = recording.handle.buffer
        if queries:
            lib.vkCmdResetQueryPool(buffer, queries, 0, 2)
            lib.vkCmdWriteTimestamp(buffer, vk.VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, queries, 0)
        self._dispatch_all(recording.handle, commands)
        if queries:
            lib.vkCmdWriteTimestamp(buffer, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, 1)
        call("vkEndCommandBuffer", buffer)
        return recording

    def _dispatch_all(self, recording: Recording, commands: Sequence[Command]) -> None:
        buffer, bound_pipeline, bound_set = recording.buffer, None, None
        for level in levels(commands):
            _start_level(buffer, level)
            for kernel, resources, push, groups, *_ in level:
                pipeline = self._pipelines.get(kernel)
                layout, wanted = (
                    pipeline.signature.layout,
                    self._sets.get(pipeline.signature, resources),
                )
                recording.needed.append((pipeline, wanted))
                if pipeline is not bound_pipeline:
                    lib.vkCmdBindPipeline(buffer, _BIND_POINT, pipeline.handle)
                if wanted is not bound_set:
                    sets = wanted.handle
                    lib.vkCmdBindDescriptorSets(buffer, _BIND_POINT, layout, 0, 1, sets, 0, NULL)
                bound_pipeline, bound_set = pipeline, wanted
                lib.vkCmdPushConstants(buffer, layout, COMPUTE, 0, len(push), push)
                lib.vkCmdDispatch(buffer, groups, 1, 1)

    def record_transfer(self, transfer: Transfer) -> Resource:
        queue = transfer.queue if transfer.queue in self._pools else Queue.COMPUTE
        recording = self._begin(queue, transfer)
        buffer = recording.handle.buffer
        if queue is Queue.COMPUTE:  # On the other queues, a semaphore orders the transfer.
            _barrier(buffer, _SHADER_WRITES, _COPIES)
        regions = ffi.from_buffer("VkBufferCopy[]", transfer.regions)
        source, target = transfer.source.handle.buffer, transfer.target.handle.buffer
        lib.vkCmdCopyBuffer(buffer, source, target, len(regions), regions)
        if queue is not Queue.UPLOAD:
            _barrier(buffer, _COPY_WRITES, _EVERYTHING if queue is Queue.COMPUTE else _HOST)
        call("vkEndCommandBuffer", buffer)
        return recording
