"""The `vulkan` runtime, which opens the logical device and holds its parts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from vkops.dtypes import Array
from vkops.runtime.manifest import Kernel
from vkops.runtime.protocol import (
    Command,
    DeviceInfo,
    ImageShape,
    Limits,
    Memory,
    Queue,
    Resource,
    Slab,
    Transfer,
)
from vkops.runtime.vulkan import adapters, queues
from vkops.runtime.vulkan.api import NULL, call, create, ffi, lib, struct, vk
from vkops.runtime.vulkan.memory import Allocator
from vkops.runtime.vulkan.pipelines import Pipelines
from vkops.runtime.vulkan.recorder import Recorder
from vkops.support.destructors import Destructors


def _open(adapter: adapters.Adapter, places: dict[Queue, queues.Place]) -> Any:
    """Create the logical device, with every feature that vkops can use."""
    wanted = {adapters.PORTABILITY_SUBSET, adapters.FLOAT_CONTROLS, adapters.HOST_IMPORT}
    extensions, chain = sorted(adapter.extensions & wanted), NULL
    if adapter.info.limits.narrow_storage:
        narrow = adapters.narrow_features()
        extensions, chain = [*extensions, adapters.NARROW_STORAGE], narrow[0]
    if adapter.info.limits.subgroups:
        full = struct("VkPhysicalDeviceSubgroupSizeControlFeatures", pNext=chain)
        extensions, chain, full.computeFullSubgroups = (
            [*extensions, adapters.FULL_SUBGROUPS],
            full,
            1,
        )
    features = ffi.new("VkPhysicalDeviceFeatures*", {"shaderFloat64": adapter.info.limits.doubles})
    return create(
        "Device",
        adapter.handle,
        pNext=chain,
        pEnabledFeatures=features,
        pQueueCreateInfos=queues.requests(places),
        enabledExtensionCount=len(extensions),
        ppEnabledExtensionNames=extensions,
    )


class VulkanRuntime:
    has_transfers = is_asynchronous = True

    def __init__(self, info: DeviceInfo, limits: Limits) -> None:
        adapter = adapters.adapter(info)
        places = queues.choose(adapter.families, adapter.queue_family, limits.unified_memory)
        families = {queue: place.family for queue, place in places.items()}
        self.counters: Counter[str] = Counter()
        self._clock = adapter.clock
        self._device = device = _open(adapter, places)
        self._destructors = destructors = Destructors()
        self._queues = queues.Queues(device, places, destructors)
        self._allocator = Allocator(
            device, adapter, limits, sorted({*families.values()}), destructors, self.counters
        )
        self._pipelines = Pipelines(device, adapter, limits, destructors, self.counters)
        self._recorder = Recorder(device, families, self._pipelines, destructors)
        self.is_done = self._queues.is_done

    def prepare(self, kernel: Kernel) -> None:
        self._pipelines.get(kernel)

    def is_prepared(self, kernel: Kernel) -> bool:
        return self._pipelines.has(kernel)

    def allocate(self, nbytes: int, memory: Memory) -> Slab:
        return self._allocator.allocate(nbytes, memory)

    def import_array(self, array: Array) -> tuple[Slab, int] | None:
        return self._allocator.import_array(array)

    def import_pages(self, pages: Array) -> Slab | None:
        return self._allocator.import_pages(pages)

    def flush(self, slab: Slab, offset: int, nbytes: int) -> None:
        if not slab.is_coherent:
            self._allocator.synchronise("vkFlushMappedMemoryRanges", slab, offset, nbytes)

    def invalidate(self, slab: Slab, offset: int, nbytes: int) -> None:
        if not slab.is_coherent:
            self._allocator.synchronise("vkInvalidateMappedMemoryRanges", slab, offset, nbytes)

    def image_needs(self, shape: ImageShape) -> tuple[int, int]:
        needs = self._allocator.image_requirements(shape)
        return needs.size, needs.alignment

    def image(self, slab: Slab, offset: int, shape: ImageShape) -> Resource:
        return self._allocator.image(slab, offset, shape)

    def record(self, commands: Sequence[Command]) -> Resource:
        self.counters["recordings"] += 1
        return self._recorder.record(commands)

    def record_transfer(self, transfer: Transfer) -> Resource:
        self.counters["recordings"] += 1
        return self._recorder.record_transfer(transfer)

    def submit(self, recordings: Sequence[Resource]) -> object:
        buffers: dict[Queue, list[queues.Recording]] = {Queue.COMPUTE: []}
        for recording in recordings:
            buffers.setdefault(recording.handle.queue, []).append(recording.handle)
        buffers[Queue.COMPUTE].append(self._recorder.host_barrier.handle)
        ticket = self._queues.submit(buffers)
        self.counters["submissions"] += 1
        return ticket

    def wait(self, ticket: object, seconds: float) -> bool:
        return self._queues.wait(ticket, seconds)

    def time(self, commands: Sequence[Command]) -> float:
        queries = create(
            "QueryPool", self._device, queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=2
        )
        try:
            recording = self._recorder.record(commands, queries if self._clock.valid_bits else None)
            ticket = self.submit([recording])
            call("vkDeviceWaitIdle", self._device)
            self.wait(ticket, 0)
            stamps, flags = ffi.new("uint64_t[2]"), vk.VK_QUERY_RESULT_64_BIT
            if self._clock.valid_bits:
                call("vkGetQueryPoolResults", self._device, queries, 0, 2, 16, stamps, 8, flags)
            return self._clock.seconds(*stamps)
        finally:
            lib.vkDeviceWaitIdle(self._device)
            lib.vkDestroyQueryPool(self._device, queries, NULL)

    def collect(self) -> int:
        return self._destructors.collect()

    def close(self) -> None:
        lib.vkDeviceWaitIdle(self._device)  # A lost device fails here, and can still be destroyed.
        self._pipelines.save()
        self._destructors.close()
        self._allocator.close()
