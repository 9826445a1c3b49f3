"""Time layers of well-known networks, beside each peer that is installed.

The `jobs` set has whole chains of calls and batches of photographs, at their own type and size.
Every result is checked first. Peers are ncnn, torchvulkan, Pillow, OpenCV, ONNX Runtime, and
PyTorch on the CPU and on CUDA.

examples:
  vkops bench --set core
  vkops bench --scale auto --json > results.json
"""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict
from typing import Any

import numpy as np

from vkops.cli import display, flags
from vkops.compiler.descs import LAYOUTS
from vkops.diagnostics import facts
from vkops.diagnostics.bench import jobs, measure, peers, photos, workloads
from vkops.diagnostics.bench.copies import copy_gb_per_s

_PAST_ANY_CACHE = 512 << 20


def _scale(text: str) -> int | None:
    return None if text == "auto" else flags.positive(text)


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_device(parser)
    add = parser.add_argument
    add(
        "--set",
        choices=("core", "family", "warp", "jobs", "all"),
        default="all",
        help="default: all",
    )
    add(
        "--only",
        metavar="ID",
        nargs="+",
        choices=[w.id for w in workloads.load()] + [job.id for job in (*jobs.JOBS, *photos.JOBS)],
        help="these workloads",
    )
    add("--layout", choices=LAYOUTS, help="for data on the device; default: the fastest")
    add(
        "--dtype",
        choices=("float32", "float16", "uint8"),
        default="float32",
        help="default: float32",
    )
    add("--scale", type=_scale, default=1, help="multiply the batch; `auto` passes any GPU's cache")
    add("--repeats", type=flags.positive, default=15, help="default: 15")
    add("--no-peers", action="store_true", help="time vkops alone")
    add("--json", action="store_true", help="print JSON instead of tables")


def _times(rows: list[Any], key: str, title: str) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row[key]))
    times = [(r["id"], *(f"{r[key][n]:.2f}" if n in r[key] else "-" for n in names)) for r in rows]
    return display.table([(title, *names), *times])


def _show(row: dict[str, Any]) -> dict[str, Any]:
    """Say a row's times as soon as they are known, and return the row."""
    times = ", ".join(f"{name} {ms:.2f}" for name, ms in row["array_ms"].items())
    display.say(f"{row['id']}, array to array, in ms: {times}")
    return row


def _tables(results: dict[str, Any]) -> str:
    rows, parts = results["workloads"], []
    own = [(r["id"], r["layout"], f"{r['device_ms']:.3f}", f"{r['gb_per_s']:.1f}") for r in rows]
    heading = ("workload", "layout", "kernels, ms", "GB/s")
    parts.append(
        display.table([heading, *own])
        + f"\nA copy shader moves {results['copy_gb_per_s']:.1f} GB/s."
        + "\nThese are by the device's clock. On the device, below, adds the call and the wait."
    )
    for key, title in (("array_ms", "array to array, ms"), ("resident_ms", "on the device, ms")):
        parts += [_times(some, key, title) for some in (rows, results["jobs"]) if some]
    if results["photos"]:
        parts.append(_times(results["photos"], "array_ms", "array to array, ms"))
    if chain := results["chain_ms"]:
        parts.append(
            display.table(
                [("three-operator chain", "ms"), *((k, f"{v:.2f}") for k, v in chain.items())]
            )
        )
    notes = [f"{row['id']}: {note}" for row in rows + results["photos"] for note in row["notes"]]
    return "\n\n".join([results["summary"], *parts, *notes])


def execute(options: argparse.Namespace) -> int:
    device, dtype = flags.open_device(options), np.dtype(options.dtype)
    chosen = [w for w in workloads.load() if options.set in ("all", w.set) and w.takes(dtype)]
    chosen = [w for w in chosen if w.id in (options.only or [w.id])]
    modules = [] if options.no_peers else peers.installed()
    whole = [job for job in (*jobs.JOBS, *photos.JOBS) if options.set in ("all", "jobs")]
    whole = [job for job in whole if job.id in (options.only or [job.id])]
    display.say(f"timing {len(chosen) + len(whole)} rows on {facts.summary(device)}")
    rows: list[dict[str, Any]] = []
    shared = {"layout": options.layout, "repeats": options.repeats}
    size = {"scale": options.scale} if options.scale else {"least_bytes": _PAST_ANY_CACHE}
    with display.Progress(len(chosen) + len(whole) + 1) as progress:
        for done, workload in enumerate(chosen):
            progress.show(done, workload.id)
            case = workload.case(dtype)
            row = measure.measure(workload.id, case, device, modules=modules, **size, **shared)
            rows.append(_show(asdict(row) | {"set": workload.set, "gb_per_s": row.gb_per_s}))
        job_rows, photo_rows = [], []
        for done, job in enumerate(whole, len(chosen)):
            progress.show(done, job.id)
            if isinstance(job, photos.PhotoJob):
                photo_rows.append(
                    _show(photos.measure_job(job, device, options.repeats, bool(modules)))
                )
            else:
                job_rows.append(_show(jobs.measure_job(job, device, options.repeats, modules)))
        progress.show(len(chosen) + len(whole), "chain")
        chain = (
            measure.measure_chain(device, dtype, options.scale or 64, **shared)
            if dtype.kind == "f"
            else {}
        )
    largest = max((row["nbytes"] for row in rows), default=1 << 20)
    results = {
        "summary": f"{facts.summary(device)}; {dtype}; median of {options.repeats}",
        "versions": facts.versions(),
        "workloads": rows,
        "jobs": job_rows,
        "photos": photo_rows,
        "copy_gb_per_s": copy_gb_per_s(device, largest, options.repeats),
        "chain_ms": chain,
    }
    print(json.dumps(results, indent=1) if options.json else _tables(results))
    return 0
