"""Runs every measurement on each device, and writes the results, their chart and the targets."""

from __future__ import annotations

import json
import platform
import subprocess
import sys
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

from benchmarks import chart, compilers, report
from benchmarks.probes import PROBES, SLOW
from vkops.diagnostics.bench import peers

FOLDER = Path(__file__).parent


def _json_from(drivers: str, *arguments: str) -> Any:
    """Run a module, and return the JSON that it prints.

    Each measurement has its own process, so that none inherits another's heap or threads.
    """
    print(drivers, *arguments, file=sys.stderr)
    command = [str(FOLDER.parent / "tools/drivers.sh"), drivers, sys.executable, "-m", *arguments]
    return json.loads(subprocess.check_output(command))


def _ceiling(chip: str) -> Any:
    print(chip, "benchmarks.ceiling", file=sys.stderr)
    kept = dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(1 << 30))
    return compilers.on_chip(chip, "benchmarks.ceiling", **kept)


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return f"{names[0]}, {len(names)} cores" if names else platform.processor()


def _measure_device(drivers: str, info: dict[str, Any]) -> dict[str, Any]:
    run, index = partial(_json_from, drivers), str(info["index"])
    scale = "1" if info["kind"] == "software" else "auto"
    bench = partial(run, "vkops", "bench", "--json", "--device", index, "--scale", scale)
    is_fast = "SwiftShader" not in info["name"]
    return {
        "growth": run("benchmarks.growth", index) if is_fast else [],
        "host": run("benchmarks.host", index) if is_fast else {},
        "kind": info["kind"],
        "vulkan": bench("--runtime", "vulkan"),
        "kompute": bench("--runtime", "kompute", "--set", "core"),
        "probes": {
            name: run("benchmarks.probes", name, index)
            for name in PROBES
            if is_fast or name not in SLOW
        },
    }


def _arithmetic() -> list[dict[str, Any]]:
    runs = _json_from("all", "benchmarks.arithmetic")
    found: dict[str, dict[str, Any]] = {}
    for run, built in zip(runs, compilers.build("rdna3", [r["kernel"] for r in runs]), strict=True):
        row = found.setdefault(run["workload"], {"workload": run["workload"]})
        row[f"{run['way']}: for an output"] = round(run["each"])
        row[f"{run['way']}: AMD's, in all"] = built["instructions"]
    return list(found.values())


def measure(driver_sets: list[str]) -> dict[str, Any]:
    """Return every measurement. Each set of drivers is a first argument of `tools/drivers.sh`."""
    devices = {}
    for drivers in driver_sets:
        found = _json_from(drivers, "vkops", "info", "--json")["devices"]
        for info in [info for info in found if info["kind"] != "software"] or found[::-1]:
            is_lavapipe = info["name"].startswith("llvmpipe")
            title = info["driver"].replace("llvmpipe", "lavapipe,") if is_lavapipe else info["name"]
            devices[title] = _measure_device(drivers, info)
    return {
        "processor": _processor(),
        "peers": {name: metadata.version(name) for name in peers.installed()},
        "devices": devices,
        "ceiling": {chip: _ceiling(chip) for chip in ("rdna3", "renoir")},
        "traffic": _json_from("all", "benchmarks.traffic"),
        "arithmetic": _arithmetic(),
        "compilers": {
            chip: compilers.worst_by_workload(compilers.measure(chip))
            for chip in compilers.ONE_OF_EACH_COMPILER
        },
    }


if __name__ == "__main__":
    results = measure(sys.argv[1:])
    (FOLDER / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    (FOLDER / "results.md").write_text(text := report.speedups_page(results))
    (FOLDER / "targets.md").write_text(report.targets_page(results))
    chart.draw(results, FOLDER / "results.png")
    print(text)
