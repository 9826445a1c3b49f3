"""Two ways to reach a Vulkan device, behind one protocol. Nothing here knows an operator."""

from __future__ import annotations

import importlib.util
from dataclasses import replace

from vkops.errors import Argument, ArgumentError
from vkops.runtime.protocol import DeviceInfo, Limits, Runtime

NAMES = ("kompute", "vulkan")


def installed() -> list[str]:
    """Return the runtimes that can be used. The first is a software driver's default."""
    return list(NAMES if importlib.util.find_spec("kp") else NAMES[1:])


def default(info: DeviceInfo) -> str:
    """Return `vulkan` for a GPU, and otherwise Kompute if it is installed."""
    return installed()[0] if info.kind == "software" else "vulkan"


def limits_of(name: str, info: DeviceInfo) -> Limits:
    """Return a device's limits under the runtime of this name.

    Kompute binds only storage buffers. It crashes if an allocation fails, so it leaves a quarter of
    the memory unused.
    """
    if name != "kompute":
        return info.limits
    return replace(
        info.limits,
        texel_reads=False,
        narrow_storage=False,
        subgroups=False,  # It cannot ask for full subgroups.
        doubles=False,  # It enables no feature.
        image_extent=0,
        memory_bytes=info.limits.memory_bytes * 3 // 4,
        readable_memory=info.limits.unified_memory,  # It has only one type of mapped memory.
    )


def open_runtime(name: str, info: DeviceInfo, limits: Limits) -> Runtime:
    # Both are imported late, because importing them loads the Vulkan loader.
    if name == "kompute":
        from vkops.runtime.kompute import KomputeRuntime

        return KomputeRuntime(info, limits)
    if name == "vulkan":
        from vkops.runtime.vulkan.runtime import VulkanRuntime

        return VulkanRuntime(info, limits)
    raise ArgumentError(
        Argument("runtime", name), " is unknown", fix=f"give one of {', '.join(NAMES)}"
    )
