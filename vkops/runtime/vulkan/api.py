"""Vulkan's C functions, with failures as vkops errors.

The `vulkan` package's wrappers cost more than the calls that they wrap, so these use its `lib`.
"""

from __future__ import annotations

import sys
from functools import cache
from typing import Any

from vkops.errors import DeviceError, DeviceLostError, OutOfMemoryError
from vkops.runtime.vulkan.loader import import_vulkan

vk = import_vulkan()
ffi, lib = vk.ffi, sys.modules["vulkan._vulkan"].lib

NULL = ffi.NULL
_EXHAUSTED = (
    vk.VK_ERROR_OUT_OF_HOST_MEMORY,
    vk.VK_ERROR_OUT_OF_DEVICE_MEMORY,
    vk.VK_ERROR_TOO_MANY_OBJECTS,
)


def call(name: str, *arguments: Any) -> int:
    """Call a Vulkan function, and return its result or raise its failure as an error."""
    result: int = getattr(lib, name)(*arguments) or 0
    if result >= 0:
        return result
    if result == vk.VK_ERROR_DEVICE_LOST:
        raise DeviceLostError(f"the device was lost in {name}; open a new vkops.Device")
    reason = getattr(vk.exception_codes.get(result), "__name__", result)
    raise (OutOfMemoryError if result in _EXHAUSTED else DeviceError)(f"{name} gave {reason}")


@cache
def _structure_type(name: str) -> int:
    return int(getattr(vk, name)().sType)


def struct(name: str, **fields: Any) -> Any:
    """Return a pointer to a new struct. The caller must keep alive what its fields point to."""
    return ffi.new(f"{name}*", {"sType": _structure_type(name), **fields})


def create(kind: str, parent: Any, **fields: Any) -> Any:
    """Call `vkCreate<kind>` with a `Vk<kind>CreateInfo` of these fields."""
    name, parents = f"Vk{kind}CreateInfo", () if parent is None else (parent,)
    if list in map(type, fields.values()):  # The package's own maker turns these into arrays.
        made = getattr(vk, name)(**fields)
        return queried(f"Vk{kind}", f"vkCreate{kind}", *parents, ffi.addressof(made), NULL)
    return queried(f"Vk{kind}", f"vkCreate{kind}", *parents, struct(name, **fields), NULL)


def queried(kind: str, name: str, *arguments: Any) -> Any:
    """Return the one value that a function writes through its last argument."""
    value = ffi.new(f"{kind}*")
    call(name, *arguments, value)
    return value[0]


def listed(kind: str, name: str, *arguments: Any) -> Any:
    """Return the array that a function fills, after it has been asked for the count."""
    count = ffi.new("uint32_t*")
    call(name, *arguments, count, NULL)
    values = ffi.new(f"{kind}[]", count[0])
    call(name, *arguments, count, values)
    return values
