"""Writes a run's results as Markdown."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from benchmarks.targets import Verdict, ceiling_verdicts, count_verdicts, verdicts
from vkops.diagnostics.markdown import grid, table


def _times(rows: list[Any], key: str, title: str) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row[key]))
    cells = (
        [row["id"], *(f"{row[key][n]:.2f}" if n in row[key] else "" for n in names)] for row in rows
    )
    return grid([title, *names], cells)


def _judged(found: Iterable[Verdict]) -> str:
    cells = ([*verdict[:3], "met" if verdict.met else "**missed**"] for verdict in found)
    return grid(["Measure", "Target", "Measured", ""], cells)


def _section(name: str, device: Any) -> list[str]:
    run = device["vulkan"]
    rows = run["workloads"]
    kernels = ([row["id"], f"{row['device_ms']:.2f}", f"{row['gb_per_s']:.1f}"] for row in rows)
    return [
        f"## {name}",
        _judged(verdicts(name, device)),
        _times(rows, "array_ms", "Array to array, ms"),
        _times(rows, "resident_ms", "On the device, by the host's clock, ms"),
        grid(
            ["Kernels alone, by the device's clock", "ms", "GB/s"],
            [*kernels, ["a copy shader", "", f"{run['copy_gb_per_s']:.1f}"]],
        ),
        _times(run["jobs"], "array_ms", "Jobs, array to array, ms"),
        _times(run["jobs"], "resident_ms", "Jobs, on the device, ms"),
        _times(run["photos"], "array_ms", "Photographs, array to array, ms"),
        _times(device["kompute"]["workloads"], "array_ms", "Kompute runtime, array to array, ms"),
        grid(
            ["Three-operator chain", "ms"],
            ([way, f"{ms:.2f}"] for way, ms in run["chain_ms"].items()),
        ),
        *(["Calls and transfers, on a discrete GPU's path:"] if device["host"] else []),
        *map(table, device["host"].values()),
        *([table(device["growth"])] if device["growth"] else []),
        *(f"{row['id']}: {note}." for row in rows + run["photos"] for note in row["notes"]),
    ]


def markdown(results: dict[str, Any]) -> str:
    peers = ", ".join(f"{name} {version}" for name, version in results["peers"].items())
    versions = next(iter(results["devices"].values()))["vulkan"]["versions"]
    parts = [
        "# Benchmark results",
        "`make bench` writes this page; [Performance](../docs/performance.md) has the method.",
        f"{results['processor']}; {versions}; {peers}. Speed-ups are geometric means.",
    ]
    for name, device in results["devices"].items():
        parts += _section(name, device)
    for chip, tables in results["ceiling"].items():
        parts += [f"## The host's ceiling, on {chip}", _judged(ceiling_verdicts(tables))]
        parts += map(table, tables.values())
    parts += [
        "## A discrete GPU's kernels, counted",
        "These are counts on lavapipe and from Mesa's compilers, and not speeds.",
        _judged(count_verdicts(results)),
        "### Memory traffic",
        "Lines loaded, sectors stored and both, over the operands' bytes. A copy scores 1.",
        table(results["traffic"]),
        "### Instructions for each output",
        "Planar float32. `direct` kernels use no shared memory, and a GPU gets the `staged` ones."
        " AMD's figure is the length of the kernel on RDNA 3.",
        table(results["arithmetic"]),
    ]
    parts.append("## Real compilers")
    parts.append(
        "Each workload's largest kernel, of any type and layout, with a discrete GPU's tiles."
    )
    for chip, rows in results["compilers"].items():
        parts += [f"### {chip}", table(rows)]
    return "\n\n".join(parts) + "\n"
