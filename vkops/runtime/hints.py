"""What to tell a user whose GPU Vulkan does not find."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from vkops.runtime.protocol import DeviceInfo

NVIDIA_FILE = Path("/dev/nvidiactl")
_INSTALL = (
    "install your GPU's Vulkan driver and a loader (Debian and Ubuntu: `apt install libvulkan1"
    " mesa-vulkan-drivers`, which also gives a software driver; macOS: the Vulkan SDK, or"
    " `brew install vulkan-loader molten-vk`)"
)
_CONTAINER = (
    "this machine has an NVIDIA GPU that Vulkan does not find. A container needs `graphics` in"
    " NVIDIA_DRIVER_CAPABILITIES, the packages libvulkan1 and libegl1, and NVIDIA's manifest"
    " nvidia_icd.json, which you may have to name in VK_DRIVER_FILES"
)


def hidden_gpu(found: Sequence[DeviceInfo]) -> str | None:
    """Return advice if NVIDIA's device files exist, but Vulkan found no NVIDIA GPU."""
    is_hidden = NVIDIA_FILE.exists() and all(info.vendor != "nvidia" for info in found)
    return _CONTAINER if is_hidden else None


def install_hint(found: Sequence[DeviceInfo] = ()) -> str:
    return hidden_gpu(found) or _INSTALL
