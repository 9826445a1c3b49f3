"""The project's speed targets, and what a run measured for each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean, geometric_mean
from typing import Any, NamedTuple

from benchmarks import algorithms
from vkops.diagnostics.bench import photos, workloads

VULKAN_PEERS = ("ncnn", "torchvulkan")


class Verdict(NamedTuple):
    measure: str
    target: str
    found: str
    met: bool


def speedups(rows: list[Any], key: str, names: tuple[str, ...]) -> dict[str, float]:
    """Return the speed-up over the fastest of these peers, for each workload that one ran."""
    fastest = {row["id"]: [row[key][name] for name in names if name in row[key]] for row in rows}
    return {
        row["id"]: min(fastest[row["id"]]) / row[key]["vkops"] for row in rows if fastest[row["id"]]
    }


def _at_least(
    measure: str, ratios: dict[str, float], mean: float, floor: float
) -> Iterator[Verdict]:
    if ratios:
        found, worst = geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
        yield Verdict(
            measure,
            f"{mean}x, none under {floor}x",
            f"{found:.2f}x, least {ratios[worst]:.2f}x ({worst})",
            found >= mean and ratios[worst] >= floor,
        )


def _at_most(measure: str, ratios: dict[str, float], most: float) -> Verdict:
    low, worst = min(ratios.values()), max(ratios, key=ratios.__getitem__)
    found = f"{low:.2f}x to {ratios[worst]:.2f}x ({worst})" if len(ratios) > 1 else f"{low:.2f}x"
    return Verdict(measure, f"at most {most}x", found, ratios[worst] <= most)


def _job_verdicts(jobs: dict[str, Any]) -> Iterator[Verdict]:
    labels = jobs["labels-720p"]
    ratios = speedups([labels], "array_ms", ("torch-cpu",))
    yield from _at_least("Labels at 720p, array to array, over PyTorch's CPU", ratios, 4, 4)
    allowed = labels["input_bytes"] + 2 * labels["result_bytes"]
    yield _at_most(
        "Their device memory, over the input and twice the mask",
        {"": labels["peak_bytes"] / allowed},
        1,
    )
    gains = {
        name: job["resident_ms"]["eager"] / job["resident_ms"]["compiled"]
        for name, job in jobs.items()
    }
    yield from _at_least("`jobs`, on the device, compiled over eager", gains, 1.5, 1.5)


def _photo_verdicts(rows: list[Any]) -> Iterator[Verdict]:
    ratios = speedups([row for row in rows if "imagenet" in row["id"]], "array_ms", ("pillow",))
    yield from _at_least(
        "ImageNet's steps, array to array, over Pillow with NumPy", ratios, 2.5, 2.5
    )
    ratios = speedups([row for row in rows if "boxes" in row["id"]], "array_ms", ("opencv",))
    yield _at_most("100 new boxes: time over OpenCV's", {k: 1 / v for k, v in ratios.items()}, 3)
    ratios = speedups(rows, "array_ms", ("vkops-rgb",))
    yield _at_most(
        "A YUV frame's time, over an RGB one's", {k: 1 / v for k, v in ratios.items()}, 1.5
    )
    host = max(row["host_ms"] for row in rows if row["id"] in ("imagenet-32", "boxes-100"))
    yield Verdict(
        "The host's time for an image of a new size", "0.1 ms", f"{host:.2f} ms", host <= 0.1
    )


def _host_verdicts(host: dict[str, Any]) -> Iterator[Verdict]:
    for row, most in zip(host["calls"], (4, 6, 20), strict=True):
        measure = f"{row['call']}: the calling thread's time, over PyTorch's smallest call"
        yield _at_most(measure, {"": row["PyTorch calls"]}, most)
    shares = {f"{row['MiB']} MiB": row["pinned: thread over a copy"] for row in host["transfers"]}
    yield _at_most("Both ends pinned: the calling thread's time, over one copy's", shares, 0.25)


def _warp_verdicts(rows: list[Any]) -> Iterator[Verdict]:
    ratios = speedups(rows, "array_ms", ("torchvulkan",))
    yield from _at_least("`warp`, array to array, over torchvulkan", ratios, 3, 1)
    forward = {name: ratio for name, ratio in ratios.items() if "backward" not in name}
    yield from _at_least("Its forward passes alone", forward, 1, 1)
    ratios = speedups(rows, "array_ms", ("onnxruntime",))
    yield _at_most(
        "`roi_align`: time over ONNX Runtime's", {k: 1 / v for k, v in ratios.items()}, 3
    )


def count_verdicts(results: dict[str, Any]) -> Iterator[Verdict]:
    """Yield the verdicts that rest on counts and not on times, and so need no GPU."""
    for group in dict.fromkeys(row["group"] for row in results["traffic"]):
        counts = {row["call"]: row["both"] for row in results["traffic"] if row["group"] == group}
        mean, worst = geometric_mean(counts.values()), max(counts, key=counts.__getitem__)
        found = f"{mean:.2f}, most {counts[worst]:.2f} ({worst})"
        yield Verdict(
            f"Traffic, {group}", "2, none over 4", found, mean <= 2 and counts[worst] <= 4
        )
    conflicts = defaultdict[str, list[float]](list)
    for row in results["traffic"]:
        conflicts[f"{' and '.join(row['kernels'])}, {row['call'].split()[-1]}"].append(
            row["conflict"]
        )
    means = {name: fmean(some) for name, some in conflicts.items()}
    yield _at_most("Bank conflicts: each kernel's mean, in each type", means, 2)
    common = {workload.id for workload in workloads.load() if workload.set == "core"}
    common |= {"deeplab-logits", *(job.id for job in photos.JOBS)}
    for chip, rows in results["compilers"].items():
        spills = sum(row["spills"] for row in rows)
        yield Verdict(f"Spills on {chip}", "none", str(spills), not spills)
        if chip in ("rdna3", "adreno750"):
            least = min(row["occupancy"] for row in rows if row["workload"] in common)
            yield Verdict(
                f"Waves of common kernels on {chip}", "half", f"{least:.0%}", least >= 0.5
            )
    (labels,) = (
        x["registers"] for x in results["compilers"]["ampere"] if x["workload"] == "labels-720p"
    )
    yield Verdict(
        "Registers of bilinear with `argmax` on ampere", "at most 128", str(labels), labels <= 128
    )


def ceiling_verdicts(tables: dict[str, Any]) -> Iterator[Verdict]:
    for row in tables["jobs"]:
        found, target = row["ceiling over the peer"], row["target"]
        yield Verdict(
            f"{row['call']}, over {row['peer']}", f"{target}x", f"{found:.1f}x", found >= target
        )
    for row in tables["shapes"]:
        yield _at_most(
            f"A new shape, in warm calls: {row['call']}", {"": row["in warm calls"]}, row["target"]
        )


def _scan_verdicts(speedups: dict[str, float], growth: dict[str, float]) -> Iterator[Verdict]:
    least = {"resize at order 3, over scikit-image": 8, "rotate": 3, "map_co": 3, "16³": 1 / 3}
    for name, speedup in speedups.items():
        for target in (target for start, target in least.items() if name.startswith(start)):
            yield Verdict(name, f"at least {target:.2g}x", f"{speedup:.2f}x", speedup >= target)
    for (name, ratio), most in zip(growth.items(), (13, 1.5), strict=True):
        yield _at_most(name, {"": ratio}, most)


def verdicts(name: str, device: Any) -> Iterator[Verdict]:
    rows, probes = device["vulkan"]["workloads"], device["probes"]
    warp, rows = ([row for row in rows if (row["set"] == "warp") == side] for side in (True, False))
    core = [row for row in rows if row["set"] == "core"]
    if device["kind"] == "software":
        mean = 12 if "SwiftShader" in name else 9 if "Mesa 22" in name else 5
        yield from _at_least(
            "`core`, array to array, over the faster Vulkan peer",
            speedups(core, "array_ms", VULKAN_PEERS),
            mean,
            2,
        )
        yield from _at_least(
            "The same on nearby, odd shapes", probes["near_shapes"], 12 if mean == 12 else 5, 2
        )
        yield _at_most("Array to array: time over the last release's", probes["last_release"], 1.1)
        if "SwiftShader" in name:
            on_kompute = speedups(device["kompute"]["workloads"], "array_ms", VULKAN_PEERS)
            yield from _at_least(
                "`core`, array to array, Kompute runtime over ncnn", on_kompute, 4, 1.5
            )
    else:
        shares = {row["id"]: row["gb_per_s"] / device["vulkan"]["copy_gb_per_s"] for row in core}
        yield from _at_least("`core`, bandwidth over a copy shader's", shares, 0.85, 0.85)
        ratios = speedups(warp, "resident_ms", ("torch-cuda",))
        for way, least in ("forward", 1), ("backward", 0.5):
            own = {k: v for k, v in ratios.items() if ("backward" in k) == (way == "backward")}
            yield from _at_least(
                f"`warp` {way}, on the device, over PyTorch CUDA", own, least, least
            )
        (photo,) = (row for row in device["vulkan"]["photos"] if row["id"] == "imagenet-1080p")
        share = {photo["id"]: photo["gb_per_s"] / device["vulkan"]["copy_gb_per_s"]}
        yield from _at_least("Resizing 1080p, bandwidth over a copy shader's", share, 0.4, 0.4)
        for peer, title in ("torch-cuda", "PyTorch CUDA"), ("torch-compile", "`torch.compile`"):
            ratios = speedups(rows, "resident_ms", (peer,))
            yield from _at_least(f"On the device, over {title}", ratios, 1, 1)
    yield from _at_least(
        "All workloads, on the device, over torchvulkan",
        speedups(rows, "resident_ms", ("torchvulkan",)),
        5,
        1.5,
    )
    yield _at_most(
        "Non-overlapping windows and whole-number nearest: time over a copy shader's",
        probes["against_copy"],
        1.25,
    )
    yield _at_most("Max pooling at stride 1: window 13 over window 5", probes["wide_window"], 2)
    yield _at_most("`core`, on the device: Kompute over `vulkan`", probes["kompute"], 1.25)
    if "lavapipe" in name:
        yield _at_most("The same with `texel_reads` off", probes["kompute_same_shaders"], 1.25)
        yield from _job_verdicts({job["id"]: job for job in device["vulkan"]["jobs"]})
        yield from _at_least("A pyramid of 1 GiB, over each peer", probes["pyramid"], 2, 2)
        spline = probes["spline"]
        yield from _at_least(
            "A CT's cubic spline, over SciPy", {"zoom": spline["over SciPy"]}, 5, 5
        )
        yield _at_most("Ten times that scan", {"": spline["at 10x"]}, 11)
        yield from _scan_verdicts(probes["scans"], probes["scan_growth"])
        yield _at_most("120 JPEGs: `run resize`'s time over a Pillow loop's", probes["folder"], 1)
        if "Mesa 22" in name:
            family = speedups(
                [row for row in rows if row not in core], "array_ms", ("torchvulkan",)
            )
            yield from _at_least("`family`, array to array, over torchvulkan", family, 8, 4)
        yield _at_most("Backward over forward", probes["backward"], 3)
        growth = {row["call"]: row["time at 10x"] for row in device["growth"]}
        for word, most in ("Window: max_pool", 6), ("Window: grad", 15), ("Unpooling", 20):
            yield _at_most(
                f"Ten times the size: {word.lower()}",
                {k: v for k, v in growth.items() if word in k},
                most,
            )
        for call, most in algorithms.TARGETS.items():
            yield _at_most(call, {"": probes["algorithms"][call]}, most)
        for words, limit in ("after 30 s", 2.0), ("in the next process", 2.0), ("share", 0.05):
            tuned = {k: v for k, v in probes["self_tuning"].items() if words in k}
            yield _at_most(
                f"A stand-in that tunes itself, over the driver's own: {words}", tuned, limit
            )
        yield from _warp_verdicts(warp)
        yield from _photo_verdicts(device["vulkan"]["photos"])
    if device["host"]:
        yield from _host_verdicts(device["host"])
    yield _at_most("1,000 queued calls over a bare loop", probes["queued_calls"], 2)
    yield _at_most("Import and first result, over `import torch`", probes["start_up"], 0.25)
    yield _at_most("Device memory over input, output and a separable pass", probes["memory"], 1.1)
