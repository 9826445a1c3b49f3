"""Descriptor sets. Slabs are bound whole, so many recordings share each set."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from vkops.runtime.protocol import Resource
from vkops.runtime.vulkan.api import NULL, call, create, ffi, lib, struct, vk
from vkops.runtime.vulkan.memory import VIEW_FORMATS, WHOLE_SIZE
from vkops.runtime.vulkan.pipelines import DESCRIPTOR_TYPES, Signature
from vkops.support.destructors import Destructors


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
        buffer = ffi.new("VkDescriptorBufferInfo*", (handle.buffer, 0, WHOLE_SIZE))
        return write | {"pBufferInfo": buffer}
    image = ffi.new("VkDescriptorImageInfo*", (NULL, handle.view, vk.VK_IMAGE_LAYOUT_GENERAL))
    return write | {"pImageInfo": image}


class DescriptorSets:
    """A cache of descriptor sets, each of which lives as long as a recording that binds it.

    A set's handle is an array of one.
    """

    def __init__(self, device: Any, destructors: Destructors) -> None:
        self._device, self._destructors = device, destructors
        self._sets: WeakValueDictionary[Hashable, Resource] = WeakValueDictionary()

    def get(self, signature: Signature, resources: tuple[Resource, ...]) -> Resource:
        key = signature.descriptors, resources
        if (found := self._sets.get(key)) is None:
            found = self._sets[key] = self._create(signature, resources)
        return found

    def _create(self, signature: Signature, resources: tuple[Resource, ...]) -> Resource:
        each = [(kind, len(resources) * len(VIEW_FORMATS)) for kind in DESCRIPTOR_TYPES.values()]
        sizes = ffi.new("VkDescriptorPoolSize[]", each)
        pool = create(
            "DescriptorPool", self._device, maxSets=1, poolSizeCount=len(each), pPoolSizes=sizes
        )
        made = Resource(sets := ffi.new("VkDescriptorSet[1]"))
        self._destructors.track(
            made, partial(lib.vkDestroyDescriptorPool, self._device, pool, NULL)
        )
        layouts = ffi.new("VkDescriptorSetLayout[]", [signature.set_layout])
        info = struct(
            "VkDescriptorSetAllocateInfo",
            descriptorPool=pool,
            descriptorSetCount=1,
            pSetLayouts=layouts,
        )
        call("vkAllocateDescriptorSets", self._device, info, sets)
        pairs = enumerate(zip(signature.descriptors, resources, strict=True))
        writes = [
            _write(sets[0], n, kind, resource.handle) for n, (kind, resource) in pairs if kind
        ]
        lib.vkUpdateDescriptorSets(self._device, len(writes), writes, 0, NULL)
        return made
