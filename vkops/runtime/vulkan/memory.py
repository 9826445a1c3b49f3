"""Device memory, and the buffers and images that are bound to it."""

from __future__ import annotations

import mmap
import os
import weakref
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from vkops.dtypes import Array
from vkops.errors import DeviceError, OutOfMemoryError
from vkops.runtime.protocol import ALIGNMENT, ImageShape, Limits, Memory, Resource, Slab
from vkops.runtime.vulkan import memory_types
from vkops.runtime.vulkan.adapters import Adapter
from vkops.runtime.vulkan.api import NULL, call, create, ffi, lib, queried, struct, vk
from vkops.support.destructors import Destructors

WHOLE_SIZE = (1 << 64) - 1
WHOLE_IMAGE = (vk.VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1)
VIEW_FORMATS = (vk.VK_FORMAT_R32_UINT, vk.VK_FORMAT_R32G32_UINT, vk.VK_FORMAT_R32G32B32A32_UINT)

_HOST_POINTER = vk.VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT
_USAGE = (
    vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
)
_FORMATS = {
    8: vk.VK_FORMAT_R8G8B8A8_UINT,
    16: vk.VK_FORMAT_R16G16B16A16_UINT,
    32: vk.VK_FORMAT_R32G32B32A32_UINT,
}


class Handles(NamedTuple):
    memory: Any
    buffer: Any = None
    views: Any = None


class BoundImage(NamedTuple):
    image: Any
    view: Any
    slab: Slab


def _when_collected(owner: object, destroy: Callable[[], object]) -> None:
    """Call `destroy` when `owner` is collected, for an object that may outlive its runtime.

    It is not called at exit, nor in a forked child.
    """
    process = os.getpid()
    weakref.finalize(owner, lambda: os.getpid() == process and destroy()).atexit = False


def _close(cleanup: ExitStack, _device_owner: object) -> None:
    """Run the cleanup. The second argument only keeps the device alive until then."""
    cleanup.close()


class _DeviceOwner:
    """A token that the allocator and each pinned slab hold. The device is destroyed with it."""


class Allocator:
    def __init__(
        self,
        device: Any,
        adapter: Adapter,
        limits: Limits,
        families: list[int],
        destructors: Destructors,
        counters: Counter[str],
    ) -> None:
        self._device, self._adapter, self._limits = device, adapter, limits
        self._destructors, self._counters = destructors, counters
        self._live: set[Any] = set()
        self._device_owner: object = _DeviceOwner()
        _when_collected(self._device_owner, partial(lib.vkDestroyDevice, device, NULL))
        self._sharing: dict[str, Any] = {}
        if len(families) > 1:
            mode = vk.VK_SHARING_MODE_CONCURRENT
            self._sharing = {"sharingMode": mode, "pQueueFamilyIndices": families}
        self.image_requirements = lru_cache(256)(self._image_requirements)

    def close(self) -> None:
        self._device_owner = None

    def _memory_type(self, allowed: int, purpose: Memory) -> int:
        types, unified = self._adapter.memory_types, self._limits.unified_memory
        return memory_types.choose(types, purpose, unified, allowed)

    def _memory(self, cleanup: ExitStack, nbytes: int, kind: int, chain: Any = NULL) -> Any:
        if len(self._live) >= self._adapter.most_allocations:
            raise OutOfMemoryError(f"the driver allows only {len(self._live)} allocations")
        info = struct(
            "VkMemoryAllocateInfo", pNext=chain, allocationSize=nbytes, memoryTypeIndex=kind
        )
        memory = queried("VkDeviceMemory", "vkAllocateMemory", self._device, info, NULL)
        self._live.add(memory)
        cleanup.callback(self._free, memory)
        return memory

    def _free(self, memory: Any) -> None:
        self._live.remove(memory)
        lib.vkFreeMemory(self._device, memory, NULL)

    def _buffer(self, cleanup: ExitStack, nbytes: int, chain: Any = NULL) -> tuple[Any, Any]:
        usage = _USAGE | vk.VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT * self._limits.texel_reads
        fields = {"pNext": chain, "size": nbytes, "usage": usage, **self._sharing}
        buffer = create("Buffer", self._device, **fields)
        cleanup.callback(lib.vkDestroyBuffer, self._device, buffer, NULL)
        needs = queried(
            "VkMemoryRequirements", "vkGetBufferMemoryRequirements", self._device, buffer
        )
        return buffer, needs

    def _bind(self, cleanup: ExitStack, buffer: Any, memory: Any, nbytes: int) -> Any:
        """Bind a buffer to its memory, and return its texel views.

        A buffer that is too large for a shader to bind is only ever copied, and has no views.
        """
        call("vkBindBufferMemory", self._device, buffer, memory, 0)
        views = []
        has_views = self._limits.texel_reads and nbytes <= self._limits.binding_bytes
        for texel in VIEW_FORMATS if has_views else ():
            views.append(
                create("BufferView", self._device, buffer=buffer, format=texel, range=WHOLE_SIZE)
            )
            cleanup.callback(lib.vkDestroyBufferView, self._device, views[-1], NULL)
        return ffi.new("VkBufferView[]", views)

    def _for_buffer(
        self, cleanup: ExitStack, needs: Any, purpose: Memory
    ) -> tuple[memory_types.MemoryType, Any]:
        kind = self._memory_type(needs.memoryTypeBits, purpose)
        try:
            return self._adapter.memory_types[kind], self._memory(cleanup, needs.size, kind)
        except OutOfMemoryError:
            if purpose is not Memory.TABLE:
                raise
        # The mapped window onto a GPU's memory is small, and other programs may have filled it.
        return self._for_buffer(cleanup, needs, Memory.DEVICE)

    def allocate(self, nbytes: int, purpose: Memory) -> Slab:
        heap_bytes = self._adapter.memory_types[self._memory_type(-1, purpose)].heap_bytes
        if nbytes > (most := min(heap_bytes, self._adapter.largest_allocation)):
            raise OutOfMemoryError(f"the driver allocates at most {most} bytes at once")
        with ExitStack() as cleanup:
            if purpose is Memory.IMAGE:
                # Colour images of one tiling and usage all take the same memory types.
                allowed = self.image_requirements(ImageShape(1, 1, 1, 32)).memoryTypeBits
                memory = self._memory(cleanup, nbytes, self._memory_type(allowed, purpose))
                slab = Slab(Handles(memory), nbytes)
            else:
                buffer, needs = self._buffer(cleanup, nbytes)
                kind, memory = self._for_buffer(cleanup, needs, purpose)
                views = self._bind(cleanup, buffer, memory, nbytes)
                slab = Slab(Handles(memory, buffer, views), nbytes)
                slab.is_coherent = kind.has(memory_types.COHERENT)
                is_table = purpose is Memory.TABLE and slab.is_coherent
                if is_table or memory_types.is_mapped(purpose, self._limits.unified_memory):
                    start = queried("void*", "vkMapMemory", self._device, memory, 0, WHOLE_SIZE, 0)
                    slab.mapped = np.frombuffer(ffi.buffer(start, nbytes), np.uint8)
            self._counters["allocations"] += 1
            if purpose is not Memory.PINNED:
                return self._destructors.track(slab, cleanup.pop_all().close)
            _when_collected(slab, partial(_close, cleanup.pop_all(), self._device_owner))
            return slab

    def _importable_types(self, pointer: Any) -> int:
        name = "vkGetMemoryHostPointerPropertiesEXT"
        ask = ffi.cast(f"PFN_{name}", lib.vkGetDeviceProcAddr(self._device, name.encode()))
        found = struct("VkMemoryHostPointerPropertiesEXT")
        return 0 if ask(self._device, _HOST_POINTER, pointer, found) else found.memoryTypeBits

    def import_array(self, array: Array) -> tuple[Slab, int] | None:
        limits, alignment = self._limits, self._adapter.import_alignment
        # On a GPU, pinning an array's pages costs more than copying them. Past a page, the aligned
        # range could take in memory that the process does not have.
        if limits.kind != "software" or not 0 < alignment <= mmap.PAGESIZE:
            return None
        address = array.__array_interface__["data"][0]
        offset = address % mmap.PAGESIZE
        nbytes = -(-(offset + array.nbytes) // mmap.PAGESIZE) * mmap.PAGESIZE
        if nbytes > limits.binding_bytes:
            return None
        if not (slab := self._imported(array, address - offset, nbytes, Memory.DEVICE)):
            return None
        slab.imported = array
        return slab, offset

    def import_pages(self, pages: Array) -> Slab | None:
        address, alignment = pages.ctypes.data, self._adapter.import_alignment
        if not alignment or (address | pages.nbytes) % alignment:
            return None
        if slab := self._imported(pages, address, pages.nbytes, Memory.PINNED):
            slab.mapped = pages
        return slab

    def _imported(self, owner: Array, address: int, nbytes: int, purpose: Memory) -> Slab | None:
        """Return a slab of the host's own pages, or None if the driver refuses to import them.

        A refusal is no error, since copying still works.
        """
        external = struct("VkExternalMemoryBufferCreateInfo", handleTypes=_HOST_POINTER)
        imported = struct("VkImportMemoryHostPointerInfoEXT", handleType=_HOST_POINTER)
        imported.pHostPointer = pointer = ffi.cast("void*", address)
        types = enumerate(self._adapter.memory_types)
        coherent = sum(kind.has(memory_types.COHERENT) << n for n, kind in types)
        with ExitStack() as cleanup:
            cleanup.callback(id, owner)  # The pages have to outlive their import.
            try:
                buffer, needs = self._buffer(cleanup, nbytes, external)
                allowed = needs.memoryTypeBits & self._importable_types(pointer) & coherent
                memory = self._memory(
                    cleanup, nbytes, self._memory_type(allowed, purpose), imported
                )
                views = self._bind(cleanup, buffer, memory, nbytes)
            except DeviceError:
                return None
            slab = Slab(Handles(memory, buffer, views), nbytes)
            return self._destructors.track(slab, cleanup.pop_all().close)

    def synchronise(self, function: str, slab: Slab, offset: int, nbytes: int) -> None:
        """Flush or invalidate the whole atoms that hold a range."""
        start, stop = offset - offset % ALIGNMENT, -(-(offset + nbytes) // ALIGNMENT) * ALIGNMENT
        memory = slab.handle.memory
        span = struct("VkMappedMemoryRange", memory=memory, offset=start, size=stop - start)
        call(function, self._device, 1, span)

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

    def image(self, slab: Slab, offset: int, shape: ImageShape) -> Resource:
        with ExitStack() as cleanup:
            image, _ = self._unbound_image(cleanup, shape)
            call("vkBindImageMemory", self._device, image, slab.handle.memory, offset)
            view = create(
                "ImageView",
                self._device,
                image=image,
                viewType=vk.VK_IMAGE_VIEW_TYPE_3D,
                format=_FORMATS[shape.bits],
                subresourceRange=WHOLE_IMAGE,
            )
            cleanup.callback(lib.vkDestroyImageView, self._device, view, NULL)
            return self._destructors.track(
                Resource(BoundImage(image, view, slab)), cleanup.pop_all().close
            )
