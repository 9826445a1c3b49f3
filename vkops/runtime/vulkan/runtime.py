"""The logical device and its queue."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from vkops.dtypes import Array
from vkops.runtime.manifest import Kernel
from vkops.runtime.protocol import Block, Command, DeviceInfo, ImageShape, Limits, Memory, Resource
from vkops.runtime.vulkan import adapters
from vkops.runtime.vulkan.api import NULL, call, create, ffi, lib, queried, struct, vk
from vkops.runtime.vulkan.memory import HOST_IMPORT, Allocator
from vkops.runtime.vulkan.pipelines import Pipelines
from vkops.runtime.vulkan.recorder import Recorder
from vkops.support.ledger import Ledger


def _open(adapter: adapters.Adapter) -> Any:
    wanted = {adapters.PORTABILITY_SUBSET, adapters.FLOAT_CONTROLS, HOST_IMPORT}
    narrow = adapters.narrow_features() if adapter.info.limits.narrow_storage else None
    extensions = sorted(adapter.extensions & wanted) + [adapters.NARROW_STORAGE] * bool(narrow)
    queue = vk.VkDeviceQueueCreateInfo(
        queueFamilyIndex=adapter.queue_family, pQueuePriorities=[1.0]
    )
    return create(
        "Device",
        adapter.handle,
        pNext=narrow and narrow[0],
        pQueueCreateInfos=[queue],
        enabledExtensionCount=len(extensions),
        ppEnabledExtensionNames=extensions,
    )


class VulkanRuntime:
    def __init__(self, info: DeviceInfo, limits: Limits) -> None:
        adapter = adapters.adapter(info)
        self.counters: Counter[str] = Counter()
        self._clock = adapter.clock
        self._device = device = _open(adapter)
        self._queue = queried("VkQueue", "vkGetDeviceQueue", device, adapter.queue_family, 0)
        self._ledger = Ledger()
        self._allocator = Allocator(device, adapter, limits, self._ledger, self.counters)
        self._pipelines = Pipelines(
            device, info.driver_id, adapter.dialect, self._ledger, self.counters
        )
        self._recorder = Recorder(device, adapter.queue_family, self._pipelines, self._ledger)
        self._submission = struct("VkSubmitInfo", commandBufferCount=1)
        self._spare_fences: list[Any] = []

    def prepare(self, kernel: Kernel) -> None:
        self._pipelines.get(kernel)

    def allocate(self, nbytes: int, memory: Memory) -> Block:
        return self._allocator.allocate(nbytes, memory)

    def borrow(self, array: Array) -> tuple[Block, int] | None:
        return self._allocator.borrow(array)

    def invalidate(self, block: Block, offset: int, nbytes: int) -> None:
        self._allocator.invalidate(block, offset, nbytes)

    def image_needs(self, shape: ImageShape) -> tuple[int, int]:
        needs = self._allocator.image_requirements(shape)
        return needs.size, needs.alignment

    def image(self, block: Block, offset: int, shape: ImageShape) -> Resource:
        return self._allocator.image(block, offset, shape)

    def record(self, commands: Sequence[Command]) -> Resource:
        self.counters["recordings"] += 1
        return self._recorder.record(commands)

    def _fence(self) -> Any:
        if self._spare_fences:
            fences = self._spare_fences.pop()
            call("vkResetFences", self._device, 1, fences)
            return fences
        fence = create("Fence", self._device)
        self._ledger.track(self, partial(lib.vkDestroyFence, self._device, fence, NULL))
        return ffi.new("VkFence[]", [fence])

    def submit(self, recording: Resource) -> object:
        fences = self._fence()
        self._submission.pCommandBuffers = recording.handle.buffers
        call("vkQueueSubmit", self._queue, 1, self._submission, fences[0])
        self.counters["submissions"] += 1
        return [fences]

    def wait(self, ticket: Any, seconds: float) -> bool:
        """cffi releases the GIL for the call."""
        nanoseconds = int(seconds * 1e9)
        if ticket and not call("vkWaitForFences", self._device, 1, ticket[0], True, nanoseconds):
            self._spare_fences.append(ticket.pop())
        return not ticket

    def time(self, commands: Sequence[Command]) -> float:
        queries = create(
            "QueryPool", self._device, queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=2
        )
        try:
            recording = self._recorder.record(commands, queries if self._clock.valid_bits else None)
            ticket = self.submit(recording)
            call("vkQueueWaitIdle", self._queue)
            self.wait(ticket, 0)
            stamps, flags = ffi.new("uint64_t[2]"), vk.VK_QUERY_RESULT_64_BIT
            if self._clock.valid_bits:
                call("vkGetQueryPoolResults", self._device, queries, 0, 2, 16, stamps, 8, flags)
            return self._clock.seconds(*stamps)
        finally:
            lib.vkQueueWaitIdle(self._queue)
            lib.vkDestroyQueryPool(self._device, queries, NULL)

    def collect(self) -> int:
        return self._ledger.collect()

    def close(self) -> None:
        lib.vkDeviceWaitIdle(self._device)  # A lost device fails here, and can still be destroyed.
        self._pipelines.save()
        self._ledger.close()
        lib.vkDestroyDevice(self._device, NULL)
