"""Writes a run's results as Markdown: one screen of speed-ups, and a page of the missed targets."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from statistics import geometric_mean
from typing import Any

from benchmarks.targets import (
    VULKAN_PEERS,
    Verdict,
    ceiling_verdicts,
    count_verdicts,
    speedups,
    verdicts,
)
from vkops.diagnostics.markdown import grid

_PYTORCH = "torch-cpu", "torch-cpu-nhwc"
# Each has the start of the names of some of `benchmarks/scans.py`'s rows, and their peer.
_SCAN_ROWS = {
    "A CT's cubic `resize`": ("resize at order 3", ("scikit-image", "volresample")),
    "A CT's linear `resize`": ("resize at order 1", ("scikit-image", "volresample")),
    "`rotate`, at orders 1 and 3": ("rotate", ("SciPy",)),
    "`affine_transform`, at orders 1 and 3": ("affine_transform", ("SciPy",)),
    "`map_coordinates`, at orders 1 and 3": ("map_coordinates", ("SciPy",)),
    "`gaussian_filter`": ("gaussian_filter", ("SciPy",)),
    "16³ patches under new matrices": ("16³", ("SciPy",)),
}


def _headlines(device: Any) -> Iterator[tuple[str, str, Iterable[float]]]:
    """Yield each job that a user would ask about, its peer, and vkops' speed-ups over that."""
    run, probes = device["vulkan"], device["probes"]

    def over(rows: list[Any], word: str, *peers: str) -> Iterable[float]:
        chosen = [row for row in rows if word == row.get("set") or word in row["id"]]
        return speedups(chosen, "array_ms", peers).values()

    layers = "Seven pooling and upsampling layers"
    yield (
        layers,
        "The faster of ncnn and torchvulkan",
        over(run["workloads"], "core", *VULKAN_PEERS),
    )
    yield layers, "PyTorch on the CPU, planar", over(run["workloads"], "core", "torch-cpu")
    yield layers, "PyTorch on the CPU, at its best", over(run["workloads"], "core", *_PYTORCH)
    yield layers, "PyTorch on CUDA", over(run["workloads"], "core", "torch-cuda")
    yield (
        "Logits to 720p labels",
        "PyTorch on the CPU, at its best",
        over(run["jobs"], "labels-720p", *_PYTORCH),
    )
    yield (
        "Photographs to ImageNet's input",
        "Pillow with NumPy",
        over(run["photos"], "imagenet", "pillow"),
    )
    yield "100 crops of a frame", "OpenCV", over(run["photos"], "boxes", "opencv")
    if "scans" not in probes:
        return
    yield "A CT's cubic `zoom`", "SciPy", [probes["spline"]["over SciPy"]]
    for job, (start, peers) in _SCAN_ROWS.items():
        for peer in peers:
            found = probes["scans"].items()
            yield (
                job,
                peer,
                [x for name, x in found if name.startswith(start) and name.endswith(peer)],
            )
    yield (
        "A pyramid of 1 GiB",
        "The faster of Dask and scikit-image",
        [min(probes["pyramid"].values())],
    )


def _summary(devices: dict[str, Any]) -> str:
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for name, device in devices.items():
        for job, peer, ratios in _headlines(device):
            if found := list(ratios):
                rows.setdefault((job, peer), {})[name] = f"{geometric_mean(found):.2f}x"
    cells = ([*key, *(row.get(name, "") for name in devices)] for key, row in rows.items())
    return grid(["Job", "Beside", *(name.partition(" (")[0] for name in devices)], cells)


def _missed(title: str, found: Iterable[Verdict]) -> list[str]:
    judged = list(found)
    missed = [verdict[:3] for verdict in judged if not verdict.met]
    parts = [f"## {title}", f"{len(judged) - len(missed)} of {len(judged)} targets are met."]
    return parts + [grid(["Missed", "Target", "Measured"], missed)] * bool(missed)


def speedups_page(results: dict[str, Any]) -> str:
    peers = ", ".join(f"{name} {version}" for name, version in results["peers"].items())
    devices = results["devices"]
    versions = next(iter(devices.values()))["vulkan"]["versions"]
    has_gpu = any(device["kind"] != "software" for device in devices.values())
    parts = [
        "# Benchmark results",
        "Each figure is how many times as fast vkops is, from an array to an array. Under 1x, it is"
        " slower." + " These drivers run on the CPU: **no GPU has been measured**." * (not has_gpu),
        _summary(devices),
        f"{results['processor']}; {versions}; {peers}. Several cases give their geometric mean."
        " `make bench` writes this page, and every time and count to `benchmarks/results.json`."
        " [Performance](../docs/performance.md) has the method, and [Targets](targets.md) the"
        " project's own targets that this run missed.",
    ]
    return "\n\n".join(parts) + "\n"


def targets_page(results: dict[str, Any]) -> str:
    parts = [
        "# Targets",
        "These are the project's own targets, judged on the run in [the results](results.md)."
        " [Performance](../docs/performance.md#missed-targets) says why each is missed.",
    ]
    for name, device in results["devices"].items():
        parts += _missed(name, verdicts(name, device))
    for chip, tables in results["ceiling"].items():
        parts += _missed(f"The host's ceiling, on {chip}", ceiling_verdicts(tables))
    parts += _missed("A discrete GPU's kernels, counted", count_verdicts(results))
    return "\n\n".join(parts) + "\n"
