"""List the devices, the runtimes and the limits, and say which are in use."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict

from vkops import runtime
from vkops.cli import flags
from vkops.device import Device, devices
from vkops.diagnostics import facts
from vkops.runtime import hints
from vkops.version import __version__


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_device(parser)
    parser.add_argument("--json", action="store_true", help="print it as JSON")


def report(device: Device) -> str:
    lines = [
        facts.versions(),
        f"In use: {facts.summary(device)}",
        f"Driver: {device.info.driver} ({device.info.driver_id})",
        "",
        "Devices",
    ]
    for info in devices():
        mark = "*" if info.index == device.info.index else " "
        lines.append(f"{mark} {info.index}  {info.name}: {info.kind}, Vulkan {info.vulkan_version}")
    if hint := hints.hidden_gpu(devices()):
        lines.append(f"  Note: {hint}.")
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
    found = {
        "version": __version__,
        "device": device.info.index,
        "runtime": device.runtime,
        "limits": asdict(device.limits),
        "devices": list(map(asdict, devices())),
        "runtimes": runtime.installed(),
    }
    print(json.dumps(found, indent=2) if options.json else report(device))
    return 0
