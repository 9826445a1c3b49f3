"""List the devices, the runtimes and the limits, and say which are in use."""

from __future__ import annotations

import argparse
import json
import platform
from dataclasses import asdict

import numpy as np

from vkops import runtime
from vkops.cli import flags
from vkops.device import Device, devices
from vkops.version import __version__


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_device(parser)
    parser.add_argument("--json", action="store_true", help="print it as JSON")


def versions() -> str:
    python = f"Python {platform.python_version()}, NumPy {np.__version__}"
    return f"vkops {__version__}, {python}, {platform.system()} {platform.machine()}"


def summary(device: Device) -> str:
    kind = (
        "a software driver, not a GPU"
        if device.info.kind == "software"
        else f"{device.info.kind} GPU"
    )
    return f"{device.name} ({kind}), on the {device.runtime} runtime"


def report(device: Device) -> str:
    lines = [
        versions(),
        f"In use: {summary(device)}",
        f"Driver: {device.info.driver_id}",
        "",
        "Devices",
    ]
    for info in devices():
        mark = "*" if info.index == device.info.index else " "
        lines.append(f"{mark} {info.index}  {info.name}: {info.kind}, Vulkan {info.vulkan_version}")
    lines += ["", "Runtimes"]
    for name in runtime.NAMES:
        state = "installed" if name in runtime.installed() else f"not installed (vkops[{name}])"
        lines.append(f"{'*' if name == device.runtime else ' '} {name}: {state}")
    lines += [
        "",
        "Limits",
        *(f"  {name}: {value}" for name, value in asdict(device.limits).items()),
    ]
    return "\n".join(lines)


def execute(options: argparse.Namespace) -> int:
    device = flags.open_device(options)
    facts = {
        "version": __version__,
        "device": device.info.index,
        "runtime": device.runtime,
        "limits": asdict(device.limits),
        "devices": list(map(asdict, devices())),
        "runtimes": runtime.installed(),
    }
    print(json.dumps(facts, indent=2) if options.json else report(device))
    return 0
