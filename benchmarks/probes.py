"""The measurements beside `vkops bench`. Each checks its results, and gives ratios by name."""

from __future__ import annotations

import compileall
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import vkops
from benchmarks import algorithms, last_release, scans, self_tuning, whole_jobs
from vkops.calls.device_array import storage_of
from vkops.cli.levels import halved
from vkops.device import engine_of
from vkops.diagnostics.bench import measure, peers, timing, workloads
from vkops.diagnostics.bench.copies import copier
from vkops.diagnostics.check.cases import Case

REPEATS = 15
Ratios = dict[str, float]
WORKLOADS = {workload.id: workload for workload in workloads.load()}
CORE = [workload for workload in WORKLOADS.values() if workload.set == "core"]


def _resident(case: Case, device: vkops.Device) -> Callable[[], Any]:
    call = partial(case.function(vkops), *(vkops.tensor(x, device=device) for x in case.operands))
    measure.verify(str(case), call(), case.expected, exact=case.is_exact)
    return call


def _device_ratio(device: vkops.Device, call: Callable[[], Any], other: Callable[[], Any]) -> float:
    watches = timing.stopwatch(device, call), timing.stopwatch(device, other)
    ours, theirs = zip(*((watches[0](), watches[1]()) for _ in range(REPEATS)), strict=True)
    return statistics.median(ours) / statistics.median(theirs)


def against_copy(which: str) -> Ratios:
    device, ratios = vkops.Device(which, runtime="vulkan"), {}
    for name in ("vgg-pool", "densenet-transition", "yolo-neck", "unet3d-down"):
        case = WORKLOADS[name].case()
        copy, expected = copier(device, case.operands[0].nbytes + case.expected.nbytes)
        measure.verify("the copy", copy(), expected, exact=True)
        ratios[name] = _device_ratio(device, _resident(case, device), copy)
    return ratios


def wide_window(which: str) -> Ratios:
    device, ratios = vkops.Device(which, runtime="vulkan"), {}
    for shape in ((1, 512, 20, 20), (1, 32, 128, 128)):
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        wide, narrow = (
            _resident(
                Case("max_pool2d", (x,), {"kernel_size": k, "stride": 1, "padding": k // 2}), device
            )
            for k in (13, 5)
        )
        ratios[str(shape)] = _device_ratio(device, wide, narrow)
    return ratios


def kompute(which: str, **limits: int) -> Ratios:
    devices = [vkops.Device(which, runtime=name, limits=limits) for name in ("kompute", "vulkan")]
    ratios = {}
    for workload in CORE:
        case = workload.case()
        times = timing.alternate(
            {d.runtime: measure.waited(d, _resident(case, d)) for d in devices}, REPEATS
        )
        ratios[workload.id] = times["kompute"] / times["vulkan"]
    return ratios


def queued_calls(which: str) -> Ratios:
    from benchmarks.bare_loop import bare_loop  # This loads the Vulkan loader.

    device, other = (vkops.Device(which, runtime="vulkan") for _ in range(2))
    case = Case(
        "max_pool2d", (np.arange(256, dtype=np.float32).reshape(1, 4, 8, 8),), {"kernel_size": 2}
    )
    x, call = vkops.tensor(*case.operands, device=device), _resident(case, other)
    with engine_of(other).captured() as commands:
        bare_result = call()

    def queued() -> vkops.Tensor:
        for _ in range(1000):
            y = vkops.max_pool2d(x, 2)
        device.synchronize()
        return y

    times = timing.alternate(
        {"vkops": queued, "bare": bare_loop(other, commands[0], 1000)}, REPEATS
    )
    for result in (queued(), bare_result):
        measure.verify("a queued call", result, case.expected, exact=True)
    return {"1,000 calls": times["vkops"] / times["bare"]}


def start_up(which: str) -> Ratios:
    compileall.compile_dir(vkops.__path__[0], quiet=1)  # As pip does, and did for PyTorch.
    first_result = (
        "import numpy, vkops; x = numpy.arange(64, dtype='float32').reshape(1, 1, 8, 8);"
        "assert vkops.max_pool2d(x, 2)[0, 0, 0, 0] == 9"
    )
    environment = os.environ | {"VKOPS_DEVICE": which, "VKOPS_RUNTIME": "vulkan"}
    runs = {
        name: partial(subprocess.run, [sys.executable, "-c", code], env=environment, check=True)
        for name, code in (("vkops", first_result), ("torch", "import torch"))
    }
    times = timing.alternate(runs, 5)
    return {"whole processes": times["vkops"] / times["torch"]}


def memory(which: str) -> Ratios:
    """Return each workload's peak memory over what it is allowed.

    It is allowed its Tensors' own sizes, and one intermediate for a separable pass.
    """
    device, ratios = vkops.Device(which, runtime="vulkan"), {}
    for workload in (w for w in WORKLOADS.values() if w.set != "warp"):
        case = workload.case()
        tensors = [vkops.tensor(x, device=device) for x in case.operands]
        device.empty_cache()
        measured = case.function(vkops)(*tensors)
        peak = device.memory().peak
        measure.verify(workload.id, measured, case.expected, exact=case.is_exact)
        source, results = tensors[0], measured if isinstance(measured, tuple) else (measured,)
        allowed = sum(storage_of(tensor).desc.nbytes for tensor in (*tensors, *results))
        if workload.id in ("photo-to-224", "deeplab-logits-backward"):
            allowed += storage_of(source).desc.nbytes // source.shape[-1] * results[0].shape[-1]
        ratios[workload.id] = peak / allowed
        del tensors, measured, source, results
    return ratios


def near_shapes(which: str) -> Ratios:
    """Return the speed-ups over the faster Vulkan peer, on `core` with odd channels and sizes.

    The calls are timed array to array.
    """
    device, ratios = vkops.Device(which, runtime="vulkan"), {}
    modules = [module for module in peers.installed() if module != "torch"]
    for workload in CORE:
        batch, channels, height, width = workload.shape
        near = replace(workload, shape=[batch, channels - 3, height + 3, width - 1])
        times = measure.measure(near.id, near.case(), device, modules=modules).array_ms
        ours = times.pop("vkops")
        if times:
            ratios[near.id] = min(times.values()) / ours
    return ratios


def backward(which: str) -> Ratios:
    """Return the time of each backward workload of `family` over its forward pass's.

    Both are timed array to array.
    """
    ratios = {}
    for workload in (w for w in WORKLOADS.values() if w.backward and w.set == "family"):
        cases = {"backward": workload.case(), "forward": replace(workload, backward=False).case()}
        calls = {way: partial(case.function(vkops), *case.operands) for way, case in cases.items()}
        with vkops.Device(which, runtime="vulkan"):
            for way, case in cases.items():
                measure.verify(workload.id, calls[way](), case.expected, exact=case.is_exact)
            times = timing.alternate(calls, REPEATS)
        ratios[workload.id] = times["backward"] / times["forward"]
    return ratios


def pyramid(which: str) -> Ratios:
    """Return the speed-up over each peer, for three levels below 1 GiB of uint16.

    Every level is rounded to uint16.
    """
    import dask.array as da
    from skimage.transform import downscale_local_mean

    def levels(halve: Callable[[Any], Any], level: Any) -> list[Any]:
        return [level := halve(level) for _ in range(3)]

    def rounded(means: Any) -> Any:
        return np.rint(means).astype(np.uint16)

    x = np.random.default_rng(0).integers(0, 4096, (512, 1024, 1024), np.uint16)
    coarsen = partial(da.coarsen, np.mean, axes=dict.fromkeys(range(3), 2))
    chunked = da.from_array(x, (128, 256, 256), name=False)
    calls: dict[str, Callable[[], Any]] = {
        "vkops": lambda: levels(lambda v: halved(v, (2, 2, 2), False), x),
        "dask.array.coarsen": lambda: da.compute(*levels(lambda v: rounded(coarsen(v)), chunked)),
        "scikit-image": lambda: levels(lambda v: rounded(downscale_local_mean(v, 2)), x),
    }
    last: dict[str, Any] = {}

    def keep(name: str) -> None:
        last[name] = calls[name]()

    with vkops.Device(which, runtime="vulkan"):
        times = timing.alternate({name: partial(keep, name) for name in calls}, 3)
    for name, found in last.items():
        measure.verify(name, tuple(found), tuple(last["scikit-image"]), exact=True)
    return {name: ms / times["vkops"] for name, ms in times.items() if name != "vkops"}


PROBES: dict[str, Callable[[str], Ratios]] = {
    "against_copy": against_copy,
    "wide_window": wide_window,
    "kompute": kompute,
    "kompute_same_shaders": partial(kompute, texel_reads=False),
    "queued_calls": queued_calls,
    "start_up": start_up,
    "memory": memory,
    "near_shapes": near_shapes,
    "backward": backward,
    "last_release": last_release.ratios,
    "self_tuning": self_tuning.ratios,
    "algorithms": algorithms.ratios,
    "pyramid": pyramid,
    "spline": whole_jobs.spline,
    "scans": scans.speedups,
    "scan_growth": scans.growth,
    "folder": whole_jobs.folder,
}
# These are left out on SwiftShader.
SLOW = ("self_tuning", "pyramid", "spline", "scans", "scan_growth", "folder")

if __name__ == "__main__":
    print(json.dumps(PROBES[sys.argv[1]](sys.argv[2])))
