"""Whole jobs: chains of calls that `compile` makes one dispatch."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import vkops
from vkops.device import Device
from vkops.diagnostics.bench import measure, timing
from vkops.dtypes import Array, Shape


class BenchJob(NamedTuple):
    id: str
    shapes: tuple[Shape, ...]
    chain: Callable[..., Any]  # Takes a namespace of operators, and then the operands.


def _labels(ops: Any, logits: Any) -> Any:
    best = ops.argmax(ops.interpolate(logits, (720, 1280), mode="bilinear"), 1)
    return best.astype("uint8") if hasattr(best, "astype") else best.byte()


JOBS = (
    BenchJob("labels-720p", ((1, 21, 90, 160),), _labels),
    BenchJob(
        "fpn-merge",
        ((1, 256, 100, 100), (1, 256, 50, 50)),
        lambda ops, lateral, top: lateral + ops.interpolate(top, scale_factor=2),
    ),
    BenchJob(
        "heatmap-peaks",
        ((1, 80, 128, 128),),
        lambda ops, h: ops.where(ops.max_pool2d(h, 3, 1, 1) == h, h, 0.0),
    ),
    BenchJob(
        "crop-pool-scale",
        ((1, 32, 264, 328),),
        lambda ops, x: ops.avg_pool2d(x[:, :, 4:-4, 6:-2], 2) * 2 - 1,
    ),
)


class _PyTorch:
    def __getattr__(self, name: str) -> Any:
        torch = importlib.import_module("torch")
        return getattr(torch.nn.functional, name, None) or getattr(torch, name)


def _verify(name: str, found: Any, expected: Array) -> None:
    if expected.dtype.kind == "f":
        measure.verify(name, found, expected, exact=False)
    elif (wrong := np.mean(np.asarray(found) != expected)) > 1e-4:  # A last bit can decide a tie.
        raise vkops.DeviceError(f"{name} gave a wrong result: {wrong:.2%} of its labels differ")


def measure_job(
    job: BenchJob, device: Device, repeats: int, modules: Sequence[str]
) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape, np.float32) for shape in job.shapes]
    expected, eager = job.chain(vkops.reference, *arrays), partial(job.chain, vkops)
    compiled = vkops.compile(eager)
    hosted = {"vkops": partial(compiled, *arrays)}
    if "torch" in modules:
        torch = importlib.import_module("torch")
        for name, order in ("cpu", torch.contiguous_format), ("cpu-nhwc", torch.channels_last):
            operands = [torch.from_numpy(x).contiguous(memory_format=order) for x in arrays]
            hosted[f"torch-{name}"] = partial(job.chain, _PyTorch(), *operands)
    with device:
        device.empty_cache()
        hosted["vkops"]()
        peak = device.memory().peak
        tensors = list(map(vkops.tensor, arrays))
        resident = {
            "compiled": measure.waited(device, compiled, *tensors),
            "eager": measure.waited(device, eager, *tensors),
        }
        for name, call in (hosted | resident).items():
            _verify(f"{job.id} ({name})", call(), expected)
        return {
            "id": job.id,
            "array_ms": timing.alternate(hosted, repeats),
            "resident_ms": timing.alternate(resident, repeats),
            "peak_bytes": peak,
            "input_bytes": sum(x.nbytes for x in arrays),
            "result_bytes": expected.nbytes,
        }
