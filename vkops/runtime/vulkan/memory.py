"""Device memory, and the buffers and images that are bound to it."""

from __future__ import annotations

import mmap
from collections import Counter
from contextlib import ExitStack
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from vkops.dtypes import Array
from vkops.errors import DeviceError, OutOfMemoryError
from vkops.runtime.protocol import ALIGNMENT, Block, ImageShape, Limits, Memory, Resource
from vkops.runtime.vulkan import memory_types
from vkops.runtime.vulkan.adapters import Adapter
from vkops.runtime.vulkan.api import NULL, call, create, ffi, lib, queried, struct, vk
from vkops.support.ledger import Ledger

HOST_IMPORT = "VK_EXT_external_memory_host"
WHOLE_SIZE = (1 << 64) - 1
WHOLE_IMAGE = (vk.VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1)
VIEW_FORMATS = (vk.VK_FORMAT_R32_UINT, vk.VK_FORMAT_R32G32_UINT, vk.VK_FORMAT_R32G32B32A32_UINT)

_HOST_POINTER = vk.VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT
_FORMATS = {
    8: vk.VK_FORMAT_R8G8B8A8_UINT,
    16: vk.VK_FORMAT_R16G16B16A16_UINT,
    32: vk.VK_FORMAT_R32G32B32A32_UINT,
}


class Allocation(NamedTuple):
    memory: Any
    buffer: Any = None
    views: Any = None
    coherent: bool = True


class Image(NamedTuple):
    image: Any
    view: Any
    block: Block


class Allocator:
    def __init__(
        self, device: Any, adapter: Adapter, limits: Limits, ledger: Ledger, counters: Counter[str]
    ) -> None:
        self._device, self._adapter, self._limits = device, adapter, limits
        self._ledger, self._counters = ledger, counters
        self._live = 0
        self.image_requirements = lru_cache(256)(self._image_requirements)
        # On a GPU, pinning an array's pages costs more than copying them.
        in_place = limits.kind == "software" and limits.unified_memory
        self._borrows = in_place and HOST_IMPORT in adapter.extensions

    def _memory_type(self, allowed: int, purpose: Memory) -> int:
        types, unified = self._adapter.memory_types, self._limits.unified_memory
        return memory_types.choose(types, purpose, unified, allowed)

    def _memory(self, cleanup: ExitStack, nbytes: int, kind: int, chain: Any = NULL) -> Any:
        if self._live >= self._adapter.most_allocations:
            raise OutOfMemoryError(f"the driver allows only {self._live} allocations")
        info = struct(
            "VkMemoryAllocateInfo", pNext=chain, allocationSize=nbytes, memoryTypeIndex=kind
        )
        memory = queried("VkDeviceMemory", "vkAllocateMemory", self._device, info, NULL)
        self._live += 1
        cleanup.callback(self._free, memory)
        return memory

    def _free(self, memory: Any) -> None:
        self._live -= 1
        lib.vkFreeMemory(self._device, memory, NULL)

    def _buffer(self, cleanup: ExitStack, nbytes: int, chain: Any = NULL) -> tuple[Any, Any]:
        usage = vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
        usage |= vk.VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT if self._limits.texel_reads else 0
        buffer = create("Buffer", self._device, pNext=chain, size=nbytes, usage=usage)
        cleanup.callback(lib.vkDestroyBuffer, self._device, buffer, NULL)
        needs = queried(
            "VkMemoryRequirements", "vkGetBufferMemoryRequirements", self._device, buffer
        )
        return buffer, needs

    def _bind(self, cleanup: ExitStack, buffer: Any, memory: Any) -> Any:
        """Returns the buffer's texel views."""
        call("vkBindBufferMemory", self._device, buffer, memory, 0)
        views = []
        for texel in VIEW_FORMATS if self._limits.texel_reads else ():
            views.append(
                create("BufferView", self._device, buffer=buffer, format=texel, range=WHOLE_SIZE)
            )
            cleanup.callback(lib.vkDestroyBufferView, self._device, views[-1], NULL)
        return ffi.new("VkBufferView[]", views)

    def allocate(self, nbytes: int, purpose: Memory) -> Block:
        with ExitStack() as cleanup:
            if purpose is Memory.IMAGE:
                # Colour images of one tiling and usage all take the same memory types.
                allowed = self.image_requirements(ImageShape(1, 1, 1, 32)).memoryTypeBits
                memory = self._memory(cleanup, nbytes, self._memory_type(allowed, purpose))
                block = Block(Allocation(memory), nbytes)
            else:
                buffer, needs = self._buffer(cleanup, nbytes)
                kind = self._memory_type(needs.memoryTypeBits, purpose)
                memory = self._memory(cleanup, needs.size, kind)
                views = self._bind(cleanup, buffer, memory)
                coherent = self._adapter.memory_types[kind].has(memory_types.COHERENT)
                block = Block(Allocation(memory, buffer, views, coherent), nbytes)
                if memory_types.is_mapped(purpose, self._limits.unified_memory):
                    start = queried("void*", "vkMapMemory", self._device, memory, 0, WHOLE_SIZE, 0)
                    block.mapped = np.frombuffer(ffi.buffer(start, nbytes), np.uint8)
            self._counters["allocations"] += 1
            return self._ledger.track(block, cleanup.pop_all().close)

    def borrow(self, array: Array) -> tuple[Block, int] | None:
        address = array.__array_interface__["data"][0]
        offset = address % mmap.PAGESIZE
        nbytes = -(-(offset + array.nbytes) // mmap.PAGESIZE) * mmap.PAGESIZE
        if not self._borrows or offset % 16 or nbytes > self._limits.binding_bytes:
            return None
        external = struct("VkExternalMemoryBufferCreateInfo", handleTypes=_HOST_POINTER)
        imported = struct("VkImportMemoryHostPointerInfoEXT", handleType=_HOST_POINTER)
        imported.pHostPointer = ffi.cast("void*", address - offset)
        with ExitStack() as cleanup:
            cleanup.callback(id, array)  # The pages have to outlive their import.
            try:
                buffer, needs = self._buffer(cleanup, nbytes, external)
                kind = self._memory_type(needs.memoryTypeBits, Memory.DEVICE)
                memory = self._memory(cleanup, nbytes, kind, imported)
                views = self._bind(cleanup, buffer, memory)
            except DeviceError:  # Copying still works.
                return None
            block = Block(Allocation(memory, buffer, views), nbytes, borrowed=array)
            return self._ledger.track(block, cleanup.pop_all().close), offset

    def invalidate(self, block: Block, offset: int, nbytes: int) -> None:
        if not block.handle.coherent:
            size = -(-nbytes // ALIGNMENT) * ALIGNMENT
            span = struct(
                "VkMappedMemoryRange", memory=block.handle.memory, offset=offset, size=size
            )
            call("vkInvalidateMappedMemoryRanges", self._device, 1, span)

    def _unbound_image(self, cleanup: ExitStack, shape: ImageShape) -> tuple[Any, Any]:
        image = create(
            "Image",
            self._device,
            imageType=vk.VK_IMAGE_TYPE_3D,
            format=_FORMATS[shape.bits],
            extent=shape[:3],
            mipLevels=1,
            arrayLayers=1,
            samples=vk.VK_SAMPLE_COUNT_1_BIT,
            usage=vk.VK_IMAGE_USAGE_STORAGE_BIT | vk.VK_IMAGE_USAGE_SAMPLED_BIT,
        )
        cleanup.callback(lib.vkDestroyImage, self._device, image, NULL)
        needs = queried("VkMemoryRequirements", "vkGetImageMemoryRequirements", self._device, image)
        return image, needs

    def _image_requirements(self, shape: ImageShape) -> Any:
        with ExitStack() as cleanup:
            return self._unbound_image(cleanup, shape)[1]

    def image(self, block: Block, offset: int, shape: ImageShape) -> Resource:
        with ExitStack() as cleanup:
            image, _ = self._unbound_image(cleanup, shape)
            call("vkBindImageMemory", self._device, image, block.handle.memory, offset)
            view = create(
                "ImageView",
                self._device,
                image=image,
                viewType=vk.VK_IMAGE_VIEW_TYPE_3D,
                format=_FORMATS[shape.bits],
                subresourceRange=WHOLE_IMAGE,
            )
            cleanup.callback(lib.vkDestroyImageView, self._device, view, NULL)
            return self._ledger.track(Resource(Image(image, view, block)), cleanup.pop_all().close)
