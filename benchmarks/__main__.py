"""Runs every measurement on each device, and writes results.json, results.md and results.png."""

from __future__ import annotations

import json
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

import vkops
from benchmarks import chart, report
from benchmarks.probes import PROBES
from vkops.bench import peers

FOLDER = Path(__file__).parent


def _json_from(*arguments: str) -> Any:
    """A process for each measurement, so that none inherits another's heap or threads."""
    print(*arguments, file=sys.stderr)
    done = subprocess.run([sys.executable, "-m", *arguments], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return f"{names[0]}, {len(names)} cores" if names else platform.processor()


def measure() -> dict[str, Any]:
    found = vkops.devices()
    chosen = [info for info in found if info.kind != "software"] or found
    devices = {}
    for info in chosen:
        scale = "1" if info.kind == "software" else "auto"
        bench = (
            "vkops",
            "bench",
            "--json",
            "--device",
            str(info.index),
            "--scale",
            scale,
            "--repeats",
            "15",
        )
        devices[info.name] = {
            "kind": info.kind,
            "vulkan": _json_from(*bench, "--runtime", "vulkan"),
            "kompute": _json_from(*bench, "--runtime", "kompute", "--set", "core"),
            "probes": {
                name: _json_from("benchmarks.probes", name, str(info.index)) for name in PROBES
            },
        }
    versions = {name: metadata.version(name) for name in peers.installed()}
    return {"processor": _processor(), "peers": versions, "devices": devices}


if __name__ == "__main__":
    results = measure()
    (FOLDER / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    (FOLDER / "results.md").write_text(text := report.markdown(results))
    chart.draw(results, FOLDER / "results.png")
    print(text)
