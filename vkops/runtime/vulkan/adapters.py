"""Finds the machine's devices and reads what each can do. Both runtimes rely on this."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from vkops.errors import DeviceError
from vkops.runtime.protocol import DeviceInfo, Limits
from vkops.runtime.vulkan.api import INSTALL_HINT, NULL, create, ffi, listed, queried, vk

DEVICE_LOCAL = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
VISIBLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT
COHERENT = vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
CACHED = vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
UNIFIED = DEVICE_LOCAL | VISIBLE | COHERENT | CACHED
PORTABILITY_SUBSET = "VK_KHR_portability_subset"

_KINDS = ("other", "integrated", "discrete", "virtual", "software")
_BASELINE = vk.VK_MAKE_VERSION(1, 1, 0)
# Every device can allocate this much at once, and byte offsets within it fit a shader's `int`.
_LARGEST_BINDING = 1 << 30


class Clock(NamedTuple):
    period: float  # Nanoseconds a tick.
    valid_bits: int

    def seconds(self, start: int, end: int) -> float:
        if not self.valid_bits:
            raise DeviceError("this device's compute queue has no timestamps")
        return (end - start) % (1 << self.valid_bits) * self.period * 1e-9


@dataclass(frozen=True)
class Adapter:
    info: DeviceInfo
    handle: Any
    queue_family: int
    clock: Clock
    memory_types: tuple[int, ...]  # The property flags of each.
    most_allocations: int
    extensions: frozenset[str]

    @property
    def is_portability_subset(self) -> bool:
        return PORTABILITY_SUBSET in self.extensions


def _extensions(name: str, *arguments: Any) -> frozenset[str]:
    found = listed("VkExtensionProperties", name, *arguments, NULL)
    return frozenset(ffi.string(extension.extensionName).decode() for extension in found)


@cache
def _instance() -> Any:
    """One for the process. Without the portability flag, the loader hides MoltenVK."""
    wanted = _extensions("vkEnumerateInstanceExtensionProperties") & {
        "VK_KHR_portability_enumeration"
    }
    application = vk.VkApplicationInfo(pEngineName="vkops", apiVersion=_BASELINE)
    return create(
        "Instance",
        None,
        flags=vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR if wanted else 0,
        pApplicationInfo=application,
        enabledExtensionCount=len(wanted),
        ppEnabledExtensionNames=list(wanted),
    )


def _limits(kind: str, limits: Any, memory: Any, types: tuple[int, ...]) -> Limits:
    heaps = [memory.memoryHeaps[index] for index in range(memory.memoryHeapCount)]
    binding_bytes = min(limits.maxStorageBufferRange, _LARGEST_BINDING)
    return Limits(
        binding_bytes=binding_bytes,
        memory_bytes=max(h.size for h in heaps if h.flags & vk.VK_MEMORY_HEAP_DEVICE_LOCAL_BIT),
        workgroups=min(limits.maxComputeWorkGroupCount[0], 65535),
        workgroup_size=min(
            limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]
        ),
        image_extent=limits.maxImageDimension3D,
        dispatch_work=1 << (30 if kind == "discrete" else 27),
        unified_memory=kind != "discrete" and any(flags & UNIFIED == UNIFIED for flags in types),
        # lavapipe loads from a storage buffer a lane at a time, and fetches texels as vectors.
        texel_reads=kind == "software" and limits.maxTexelBufferElements * 4 >= binding_bytes,
    )


def _examine(index: int, handle: Any) -> Adapter | None:
    properties = queried("VkPhysicalDeviceProperties", "vkGetPhysicalDeviceProperties", handle)
    families = listed("VkQueueFamilyProperties", "vkGetPhysicalDeviceQueueFamilyProperties", handle)
    computing = [
        n for n, family in enumerate(families) if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT
    ]
    version = properties.apiVersion
    if not computing or version < _BASELINE:
        return None
    memory = queried(
        "VkPhysicalDeviceMemoryProperties", "vkGetPhysicalDeviceMemoryProperties", handle
    )
    types = tuple(memory.memoryTypes[n].propertyFlags for n in range(memory.memoryTypeCount))
    kind = _KINDS[properties.deviceType]
    info = DeviceInfo(
        index,
        ffi.string(properties.deviceName).decode(errors="replace"),
        kind,
        f"{version >> 22 & 0x7F}.{version >> 12 & 0x3FF}.{version & 0xFFF}",
        f"{properties.vendorID:x}-{properties.deviceID:x}-{properties.driverVersion:x}"
        f"-{bytes(properties.pipelineCacheUUID).hex()}",
        _limits(kind, properties.limits, memory, types),
    )
    family = computing[0]  # The one that Kompute takes too.
    return Adapter(
        info,
        handle,
        family,
        Clock(properties.limits.timestampPeriod, families[family].timestampValidBits),
        types,
        properties.limits.maxMemoryAllocationCount,
        _extensions("vkEnumerateDeviceExtensionProperties", handle),
    )


@cache
def adapters() -> tuple[Adapter, ...]:
    try:
        handles = listed("VkPhysicalDevice", "vkEnumeratePhysicalDevices", _instance())
    except DeviceError as error:
        raise DeviceError(f"no Vulkan driver was found ({error}); {INSTALL_HINT}") from None
    found = tuple(filter(None, (_examine(*numbered) for numbered in enumerate(handles))))
    if not found:
        raise DeviceError(f"no device with Vulkan 1.1 was found; {INSTALL_HINT}")
    return found


def adapter(info: DeviceInfo) -> Adapter:
    return next(found for found in adapters() if found.info.index == info.index)
