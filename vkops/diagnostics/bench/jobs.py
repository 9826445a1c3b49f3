"""Whole jobs: chains of calls that `compile` fuses."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import vkops
from vkops.device import Device
from vkops.diagnostics.bench import measure, timing
from vkops.diagnostics.check.compare import as_arrays
from vkops.dtypes import Array, Shape


class BenchJob(NamedTuple):
    id: str
    shapes: tuple[Shape, ...]
    chain: Callable[..., Any]  # Takes a namespace of operators, and then the operands.
    others: Callable[[], tuple[Array, ...]] = tuple  # Operands after those of `shapes`.


def _labels(ops: Any, logits: Any) -> Any:
    best = ops.argmax(ops.interpolate(logits, (720, 1280), mode="bilinear"), 1)
    return best.astype("uint8") if hasattr(best, "astype") else best.byte()


def _coloured(ops: Any, logits: Any, palette: Any) -> Any:
    best = ops.argmax(ops.interpolate(logits, (720, 1280), mode="bilinear"), 1)
    return palette[best.astype("int32") if hasattr(best, "astype") else best]


def _best_peaks(ops: Any, logits: Any) -> Any:
    heat = ops.sigmoid(logits)
    peaks = ops.where(ops.max_pool2d(heat, 3, 1, 1) == heat, heat, 0.0)
    return ops.topk(peaks.reshape(len(peaks), -1), 100)


def _instance_masks(ops: Any, logits: Any, boxes: Any, ys: Any, xs: Any) -> Any:
    x1, y1, x2, y2 = (boxes[:, side, None, None] for side in range(4))
    rows, columns = (ys >= y1) & (ys < y2), (xs >= x1) & (xs < x2)
    return (ops.interpolate(logits, (720, 1280), mode="bilinear")[:, 0] > 0) & rows & columns


def _palette() -> tuple[Array]:
    return (np.random.default_rng(0).integers(0, 256, (21, 3), np.uint8),)


def _boxes_and_grid() -> tuple[Array, ...]:
    corners = np.sort(np.random.default_rng(0).random((20, 2, 2)) * (1280, 720), 1)
    return tuple(x.astype(np.float32) for x in (corners.reshape(-1, 4), *np.ogrid[:720, :1280]))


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
    BenchJob("coloured-labels", ((1, 21, 90, 160),), _coloured, _palette),
    BenchJob("best-100-peaks", ((1, 80, 128, 128),), _best_peaks),
    BenchJob("instance-masks", ((20, 1, 90, 160),), _instance_masks, _boxes_and_grid),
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
    arrays = [rng.standard_normal(shape, np.float32) for shape in job.shapes] + [*job.others()]
    expected, eager = job.chain(vkops.reference, *arrays), partial(job.chain, vkops)
    compiled = vkops.compile(eager)
    hosted = {"vkops": partial(compiled, *arrays)}
    if "torch" in modules:
        torch = importlib.import_module("torch")
        for name, order in ("cpu", torch.contiguous_format), ("cpu-nhwc", torch.channels_last):
            operands = [
                x.contiguous(memory_format=order) if x.ndim == 4 else x
                for x in map(torch.from_numpy, arrays)
            ]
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
            for found, wanted in zip(as_arrays(call()), as_arrays(expected), strict=True):
                _verify(f"{job.id} ({name})", found, wanted)
        return {
            "id": job.id,
            "array_ms": timing.alternate(hosted, repeats),
            "resident_ms": timing.alternate(resident, repeats),
            "peak_bytes": peak,
            "input_bytes": sum(x.nbytes for x in arrays),
            "result_bytes": sum(x.nbytes for x in as_arrays(expected)),
        }
