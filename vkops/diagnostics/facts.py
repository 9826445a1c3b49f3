"""One line about the software, and one about the device."""

from __future__ import annotations

import platform

import numpy as np

from vkops.device import Device
from vkops.version import __version__


def versions() -> str:
    """Return one line with the versions of vkops, Python and NumPy, and the platform."""
    python = f"Python {platform.python_version()}, NumPy {np.__version__}"
    return f"vkops {__version__}, {python}, {platform.system()} {platform.machine()}"


def summary(device: Device) -> str:
    """Return one line with the device's name, its kind and its runtime."""
    kind, path = device.info.kind, device.limits.kind
    what = "a software driver, not a GPU" if kind == "software" else f"{kind} GPU"
    standing_in = "" if path == kind else f", on the {path} GPU's path"
    return f"{device.name} ({what}{standing_in}), on the {device.runtime} runtime"
