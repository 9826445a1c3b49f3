"""Finds the machine's devices and reads what each can do. Both runtimes rely on this."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

from vkops.errors import DeviceError
from vkops.runtime.hints import install_hint
from vkops.runtime.protocol import DeviceInfo, Limits, Memory
from vkops.runtime.spirv import Dialect
from vkops.runtime.vulkan import memory_types
from vkops.runtime.vulkan.api import NULL, call, create, ffi, listed, queried, struct, vk
from vkops.runtime.vulkan.memory_types import MemoryType
from vkops.runtime.vulkan.queues import Family

PORTABILITY_SUBSET = "VK_KHR_portability_subset"
FLOAT_CONTROLS = "VK_KHR_shader_float_controls"
HOST_IMPORT = "VK_EXT_external_memory_host"
NARROW_STORAGE = "VK_KHR_8bit_storage"
FULL_SUBGROUPS = "VK_EXT_subgroup_size_control"

_VENDORS = {
    0x1002: "amd",
    0x1010: "imagination",
    0x106B: "apple",
    0x10DE: "nvidia",
    0x13B5: "arm",
    0x14E4: "broadcom",
    0x5143: "qualcomm",
    0x8086: "intel",
}
# This is the ID of Mesa's driver for Apple's GPUs, which gives Mesa as their vendor.
_HONEYKRISP = 26
_DESKTOP_VENDORS = ("amd", "apple", "intel", "nvidia")
# Panfrost ends a job after 500 ms. This much work fits in that time even on a GPU that reads only
# 20 million elements a second.
_MOBILE_WORK = 1 << 23
_KINDS = ("other", "integrated", "discrete", "virtual", "software")
_BASELINE = vk.VK_MAKE_VERSION(1, 1, 0)
# Every device can allocate this much at once, and byte offsets within it fit a shader's `int`.
_LARGEST_BINDING = 1 << 30


class Clock(NamedTuple):
    period: float  # A tick takes this many nanoseconds.
    valid_bits: int

    def seconds(self, start: int, end: int) -> float:
        if not self.valid_bits:
            raise DeviceError("this device's compute queue has no timestamps")
        return (end - start) % (1 << self.valid_bits) * self.period * 1e-9


@dataclass(frozen=True)
class Adapter:
    """A physical device, and all that the runtimes need to know of it."""

    info: DeviceInfo
    handle: Any
    queue_family: int
    clock: Clock
    memory_types: tuple[MemoryType, ...]
    most_allocations: int
    extensions: frozenset[str]
    dialect: Dialect
    families: tuple[Family, ...]
    import_alignment: int  # It is 0 if the device cannot import host memory.
    largest_allocation: int
    subgroup_size: int

    @property
    def is_portability_subset(self) -> bool:
        return PORTABILITY_SUBSET in self.extensions


def _extensions(name: str, *arguments: Any) -> frozenset[str]:
    found = listed("VkExtensionProperties", name, *arguments, NULL)
    return frozenset(_text(extension.extensionName) for extension in found)


@cache
def instance() -> Any:
    """Return the process's one Vulkan instance.

    Without the portability flag, the loader would hide MoltenVK.
    """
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


def dispatch_work(kind: str, vendor: str) -> int:
    """Return how many element reads one submission may hold on this kind of device."""
    if kind == "discrete":
        return 1 << 30
    return 1 << 27 if kind == "software" or vendor in _DESKTOP_VENDORS else _MOBILE_WORK


def limits_of(kind: str, vendor: str, limits: Any, types: tuple[MemoryType, ...]) -> Limits:
    binding_bytes = min(limits.maxStorageBufferRange, _LARGEST_BINDING)
    # A virtual GPU may be a discrete one underneath.
    shares = any(t.has(memory_types.LOCAL | memory_types.CACHED) for t in types)
    unified = kind == "integrated" or (kind != "discrete" and shares)
    return Limits(
        binding_bytes=binding_bytes,
        memory_bytes=types[memory_types.choose(types, Memory.DEVICE, unified)].heap_bytes,
        workgroups=min(limits.maxComputeWorkGroupCount[0], 65535),
        workgroup_size=min(
            limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]
        ),
        image_extent=limits.maxImageDimension3D,
        dispatch_work=dispatch_work(kind, vendor),
        unified_memory=unified,
        # lavapipe loads from a storage buffer a lane at a time, and fetches texels as vectors.
        texel_reads=kind == "software" and limits.maxTexelBufferElements * 4 >= binding_bytes,
        readable_memory=unified and memory_types.reads_in_place(types),
        kind=kind,
        shared_bytes=limits.maxComputeSharedMemorySize,
        storage_buffers=min(limits.maxPerStageDescriptorStorageBuffers, Limits.storage_buffers),
    )


def _properties(handle: Any, name: str, is_known: bool = True) -> Any:
    """Return a structure of properties. It is all zero if the device does not know it."""
    found = struct(name)
    if is_known:
        chain = struct("VkPhysicalDeviceProperties2", pNext=found)
        call("vkGetPhysicalDeviceProperties2", handle, chain)
    return found


def narrow_features() -> tuple[Any, Any]:
    """Return the structures that ask for 8- and 16-bit storage. The first points to the second."""
    wide = struct("VkPhysicalDevice16BitStorageFeatures", storageBuffer16BitAccess=1)
    return struct(
        "VkPhysicalDevice8BitStorageFeatures", pNext=wide, storageBuffer8BitAccess=1
    ), wide


def _has_narrow_storage(handle: Any, extensions: frozenset[str]) -> bool:
    if NARROW_STORAGE not in extensions:
        return False
    bytes_, shorts = narrow_features()
    call("vkGetPhysicalDeviceFeatures2", handle, struct("VkPhysicalDeviceFeatures2", pNext=bytes_))
    return bool(bytes_.storageBuffer8BitAccess and shorts.storageBuffer16BitAccess)


def _has_shuffles(handle: Any, extensions: frozenset[str], subgroups: Any) -> bool:
    """Return whether kernels can use subgroup shuffles.

    They number their invocations by subgroup, so the device has to promise full subgroups.
    """
    if FULL_SUBGROUPS not in extensions:
        return False
    sizes = struct("VkPhysicalDeviceSubgroupSizeControlFeatures")
    call("vkGetPhysicalDeviceFeatures2", handle, struct("VkPhysicalDeviceFeatures2", pNext=sizes))
    in_compute = subgroups.supportedStages & vk.VK_SHADER_STAGE_COMPUTE_BIT
    shuffles = subgroups.supportedOperations & vk.VK_SUBGROUP_FEATURE_SHUFFLE_BIT
    return bool(in_compute and shuffles and sizes.computeFullSubgroups)


def _has_doubles(handle: Any, floats: Any) -> bool:
    """Return whether the device has a float64 that keeps NaNs and infinities if float32 does."""
    features = queried("VkPhysicalDeviceFeatures", "vkGetPhysicalDeviceFeatures", handle)
    keeps_singles = floats.shaderSignedZeroInfNanPreserveFloat32
    keeps_doubles = floats.shaderSignedZeroInfNanPreserveFloat64
    return bool(features.shaderFloat64 and keeps_doubles >= keeps_singles)


def _text(characters: Any) -> str:
    return str(ffi.string(characters).decode(errors="replace"))


def _memory_types(handle: Any) -> tuple[MemoryType, ...]:
    memory = queried(
        "VkPhysicalDeviceMemoryProperties", "vkGetPhysicalDeviceMemoryProperties", handle
    )
    return tuple(
        MemoryType(kind.propertyFlags, kind.heapIndex, memory.memoryHeaps[kind.heapIndex].size)
        for kind in memory.memoryTypes[0 : memory.memoryTypeCount]
    )


def dialect_of(driver_id: int, preserves_specials: bool) -> Dialect:
    # SwiftShader keeps NaNs and infinities anyway. It does not optimise a module that asks for
    # them, which then takes ten times as long.
    asks = preserves_specials and driver_id != vk.VK_DRIVER_ID_GOOGLE_SWIFTSHADER
    return Dialect(asks, precise=driver_id != vk.VK_DRIVER_ID_MOLTENVK)


def _examine(index: int, handle: Any) -> Adapter | None:
    """Return what a device can do, or None if it lacks Vulkan 1.1 or a compute queue."""
    properties = queried("VkPhysicalDeviceProperties", "vkGetPhysicalDeviceProperties", handle)
    families = listed("VkQueueFamilyProperties", "vkGetPhysicalDeviceQueueFamilyProperties", handle)
    computing = [
        n for n, family in enumerate(families) if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT
    ]
    version = properties.apiVersion
    if not computing or version < _BASELINE:
        return None
    kind, types = _KINDS[properties.deviceType], _memory_types(handle)
    extensions = _extensions("vkEnumerateDeviceExtensionProperties", handle)
    driver, floats, imports = (
        _properties(handle, f"VkPhysicalDevice{name}", extension in extensions)
        for extension, name in (
            ("VK_KHR_driver_properties", "DriverProperties"),
            (FLOAT_CONTROLS, "FloatControlsProperties"),
            (HOST_IMPORT, "ExternalMemoryHostPropertiesEXT"),
        )
    )
    subgroups = _properties(handle, "VkPhysicalDeviceSubgroupProperties")
    vendor = _VENDORS.get(properties.vendorID, f"{properties.vendorID:x}")
    vendor = "apple" if driver.driverID == _HONEYKRISP else vendor
    limits = limits_of(kind, vendor, properties.limits, types)
    narrow = _has_narrow_storage(handle, extensions)
    info = DeviceInfo(
        index,
        _text(properties.deviceName),
        kind,
        f"{version >> 22 & 0x7F}.{version >> 12 & 0x3FF}.{version & 0xFFF}",
        f"{properties.vendorID:x}-{properties.deviceID:x}-{properties.driverVersion:x}"
        f"-{bytes(properties.pipelineCacheUUID).hex()}",
        replace(
            limits,
            narrow_storage=narrow,
            subgroups=_has_shuffles(handle, extensions, subgroups),
            doubles=_has_doubles(handle, floats),
        ),
        vendor,
        f"{_text(driver.driverName)} {_text(driver.driverInfo)}".strip(),
    )
    family = computing[0]  # Kompute takes this one too.
    return Adapter(
        info,
        handle,
        family,
        Clock(properties.limits.timestampPeriod, families[family].timestampValidBits),
        types,
        properties.limits.maxMemoryAllocationCount,
        extensions,
        dialect_of(driver.driverID, bool(floats.shaderSignedZeroInfNanPreserveFloat32)),
        tuple(Family(family.queueFlags, family.queueCount) for family in families),
        imports.minImportedHostPointerAlignment,
        _properties(handle, "VkPhysicalDeviceMaintenance3Properties").maxMemoryAllocationSize,
        subgroups.subgroupSize,
    )


@cache
def adapters() -> tuple[Adapter, ...]:
    try:
        handles = listed("VkPhysicalDevice", "vkEnumeratePhysicalDevices", instance())
    except DeviceError as error:
        raise DeviceError(f"no Vulkan driver was found ({error}); {install_hint()}") from None
    found = tuple(filter(None, (_examine(*numbered) for numbered in enumerate(handles))))
    if not found:
        raise DeviceError(f"no device with Vulkan 1.1 was found; {install_hint()}")
    return found


def adapter(info: DeviceInfo) -> Adapter:
    return next(found for found in adapters() if found.info.index == info.index)
