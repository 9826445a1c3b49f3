"""Turns commands into a command buffer, with its descriptor sets and barriers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from vkops.runtime.protocol import Command, Resource, levels
from vkops.runtime.vulkan.api import NULL, call, create, ffi, lib, struct, vk
from vkops.runtime.vulkan.memory import VIEW_FORMATS, WHOLE_IMAGE, WHOLE_SIZE
from vkops.runtime.vulkan.pipelines import COMPUTE, DESCRIPTOR_TYPES, Pipeline, Pipelines, Signature
from vkops.support.ledger import Ledger

_SHADERS = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
_WRITE = vk.VK_ACCESS_SHADER_WRITE_BIT
_READ_WRITE = vk.VK_ACCESS_SHADER_READ_BIT | _WRITE
_BIND_POINT = vk.VK_PIPELINE_BIND_POINT_COMPUTE
_GENERAL = vk.VK_IMAGE_LAYOUT_GENERAL
_ANY_FAMILY = 0xFFFFFFFF

_AFTER_SHADERS = vk.VkMemoryBarrier(srcAccessMask=_WRITE, dstAccessMask=_READ_WRITE)
_BEFORE_HOST = vk.VkMemoryBarrier(srcAccessMask=_WRITE, dstAccessMask=vk.VK_ACCESS_HOST_READ_BIT)
_BEGIN = vk.VkCommandBufferBeginInfo(flags=vk.VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT)


class Recording(NamedTuple):
    buffers: Any  # An array of one command buffer.
    needed: object  # All that must outlive it.


def _opening(image: Resource) -> dict[str, Any]:
    """Images share memory over time, so each starts from the undefined layout when written."""
    return {
        "sType": vk.VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
        "srcAccessMask": _WRITE,
        "dstAccessMask": _READ_WRITE,
        "oldLayout": vk.VK_IMAGE_LAYOUT_UNDEFINED,
        "newLayout": _GENERAL,
        "srcQueueFamilyIndex": _ANY_FAMILY,
        "dstQueueFamilyIndex": _ANY_FAMILY,
        "image": image.handle.image,
        "subresourceRange": WHOLE_IMAGE,
    }


def _write(descriptor_set: Any, binding: int, kind: str, handle: Any) -> dict[str, Any]:
    write = {
        "sType": vk.VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
        "dstSet": descriptor_set,
        "dstBinding": binding,
        "descriptorCount": len(handle.views) if kind == "views" else 1,
        "descriptorType": DESCRIPTOR_TYPES[kind],
    }
    if kind == "views":
        return write | {"pTexelBufferView": handle.views}
    if kind == "buffer":
        return write | {
            "pBufferInfo": ffi.new("VkDescriptorBufferInfo*", (handle.buffer, 0, WHOLE_SIZE))
        }
    return write | {"pImageInfo": ffi.new("VkDescriptorImageInfo*", (NULL, handle.view, _GENERAL))}


class Recorder:
    def __init__(self, device: Any, family: int, pipelines: Pipelines, ledger: Ledger) -> None:
        self._device, self._pipelines, self._ledger = device, pipelines, ledger
        self._pool = create("CommandPool", device, queueFamilyIndex=family)
        ledger.track(self, partial(lib.vkDestroyCommandPool, device, self._pool, NULL))
        self._one_buffer = vk.VkCommandBufferAllocateInfo(
            commandPool=self._pool, commandBufferCount=1
        )

    def _descriptor_pool(self, sets: int, bindings: int) -> Any:
        each = [(kind, bindings * len(VIEW_FORMATS)) for kind in DESCRIPTOR_TYPES.values()]
        sizes = ffi.new("VkDescriptorPoolSize[]", each)
        return create(
            "DescriptorPool", self._device, maxSets=sets, poolSizeCount=len(each), pPoolSizes=sizes
        )

    def _descriptor_set(
        self, pool: Any, signature: Signature, resources: Sequence[Resource]
    ) -> Any:
        layouts, sets = (
            ffi.new("VkDescriptorSetLayout[]", [signature.set_layout]),
            ffi.new("VkDescriptorSet[1]"),
        )
        info = struct(
            "VkDescriptorSetAllocateInfo",
            descriptorPool=pool,
            descriptorSetCount=1,
            pSetLayouts=layouts,
        )
        call("vkAllocateDescriptorSets", self._device, info, sets)
        pairs = enumerate(zip(signature.descriptors, resources, strict=True))
        writes = [
            _write(sets[0], binding, kind, resource.handle) for binding, (kind, resource) in pairs
        ]
        lib.vkUpdateDescriptorSets(self._device, len(writes), writes, 0, NULL)
        return sets

    def record(self, commands: Sequence[Command], queries: Any = None) -> Resource:
        """With a query pool, its first two timestamps are taken around the commands."""
        pipelines = {kernel: self._pipelines.get(kernel) for kernel in {c.kernel for c in commands}}
        buffers = ffi.new("VkCommandBuffer[1]")
        recording = Resource(Recording(buffers, (commands, pipelines)))
        bound = {(pipelines[command.kernel], command.resources) for command in commands}
        pool = self._descriptor_pool(len(bound), sum(len(resources) for _, resources in bound))
        self._ledger.track(
            recording, partial(lib.vkDestroyDescriptorPool, self._device, pool, NULL)
        )
        sets = {key: self._descriptor_set(pool, key[0].signature, key[1]) for key in bound}
        call("vkAllocateCommandBuffers", self._device, ffi.addressof(self._one_buffer), buffers)
        self._ledger.track(
            recording, partial(lib.vkFreeCommandBuffers, self._device, self._pool, 1, buffers)
        )

        buffer = buffers[0]
        call("vkBeginCommandBuffer", buffer, ffi.addressof(_BEGIN))
        if queries:
            lib.vkCmdResetQueryPool(buffer, queries, 0, 2)
            lib.vkCmdWriteTimestamp(buffer, vk.VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, queries, 0)
        _dispatch_all(buffer, commands, pipelines, sets)
        if queries:
            lib.vkCmdWriteTimestamp(buffer, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, 1)
        host, barrier = vk.VK_PIPELINE_STAGE_HOST_BIT, ffi.addressof(_BEFORE_HOST)
        lib.vkCmdPipelineBarrier(buffer, _SHADERS, host, 0, 1, barrier, 0, NULL, 0, NULL)
        call("vkEndCommandBuffer", buffer)
        return recording


def _barrier(buffer: Any, level: Sequence[Command]) -> None:
    """The first one orders a recording after earlier submissions."""
    images = [
        _opening(resource)
        for command in level
        if command.opens_images
        for kind, resource in zip(command.kernel.descriptors, command.resources, strict=True)
        if kind == "image"
    ]
    barrier = ffi.addressof(_AFTER_SHADERS)
    lib.vkCmdPipelineBarrier(
        buffer, _SHADERS, _SHADERS, 0, 1, barrier, 0, NULL, len(images), images or NULL
    )


def _dispatch_all(
    buffer: Any, commands: Sequence[Command], pipelines: dict[Any, Pipeline], sets: dict[Any, Any]
) -> None:
    current, current_set = None, None
    for level in levels(commands):
        _barrier(buffer, level)
        for kernel, resources, push, groups, *_ in level:
            pipeline = pipelines[kernel]
            layout = pipeline.signature.layout
            if pipeline is not current:
                lib.vkCmdBindPipeline(buffer, _BIND_POINT, pipeline.handle)
            if (wanted := sets[pipeline, resources]) is not current_set:
                lib.vkCmdBindDescriptorSets(buffer, _BIND_POINT, layout, 0, 1, wanted, 0, NULL)
            current, current_set = pipeline, wanted
            lib.vkCmdPushConstants(buffer, layout, COMPUTE, 0, len(push), push)
            lib.vkCmdDispatch(buffer, groups, 1, 1)
