"""The floor for queued calls: the same dispatches, recorded by hand on the `vulkan` package."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from vkops.device import Device, engine_of
from vkops.runtime.protocol import Command, Queue
from vkops.runtime.vulkan.adapters import adapter
from vkops.runtime.vulkan.api import create, ffi, vk


def bare_loop(device: Device, command: Command, count: int) -> Callable[[], None]:
    """Return a function that records a command `count` times, and submits that.

    All is made beforehand and bound once. The loop has a barrier, a push and a dispatch.
    """
    runtime: Any = engine_of(device).executor.runtime
    pipeline, queue = runtime._pipelines.get(command.kernel), runtime._queues.handles[Queue.COMPUTE]
    layout, descriptors = (
        pipeline.signature.layout,
        runtime._recorder._sets.get(pipeline.signature, command.resources),
    )
    pool = create(
        "CommandPool", runtime._device, queueFamilyIndex=adapter(device.info).queue_family
    )
    one = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
    (buffer,) = vk.vkAllocateCommandBuffers(runtime._device, one)[0:1]
    write, shaders = vk.VK_ACCESS_SHADER_WRITE_BIT, vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
    barrier = vk.VkMemoryBarrier(
        srcAccessMask=write, dstAccessMask=write | vk.VK_ACCESS_SHADER_READ_BIT
    )
    begin, submit = vk.VkCommandBufferBeginInfo(), vk.VkSubmitInfo(pCommandBuffers=[buffer])
    push, compute = ffi.from_buffer(command.push), vk.VK_PIPELINE_BIND_POINT_COMPUTE

    def run() -> None:
        vk.vkResetCommandPool(runtime._device, pool, 0)
        vk.vkBeginCommandBuffer(buffer, begin)
        vk.vkCmdBindPipeline(buffer, compute, pipeline.handle)
        vk.vkCmdBindDescriptorSets(buffer, compute, layout, 0, 1, descriptors.handle, 0, None)
        for _ in range(count):
            vk.vkCmdPipelineBarrier(buffer, shaders, shaders, 0, 1, barrier, 0, None, 0, None)
            vk.vkCmdPushConstants(
                buffer, layout, vk.VK_SHADER_STAGE_COMPUTE_BIT, 0, len(push), push
            )
            vk.vkCmdDispatch(buffer, command.groups, 1, 1)
        vk.vkEndCommandBuffer(buffer)
        vk.vkQueueSubmit(queue, 1, submit, None)
        vk.vkQueueWaitIdle(queue)

    return run
