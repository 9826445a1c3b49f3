"""The host's ceiling: what calls cost on a real driver whose GPU takes no time at all.

Run it under `tools/null_gpu.sh`. No kernel runs there, so vkops' results cannot be checked, and
its times are not speeds. Each peer's result is checked against the reference.
"""

from __future__ import annotations

import itertools
import json
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

import vkops
from vkops import vision
from vkops.diagnostics.bench import measure, photos, timing
from vkops.dtypes import Array

REPEATS = 15
_RNG = np.random.default_rng(0)
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_TIMM = vision.from_timm({"input_size": (3, 224, 224)}, like="torch")


class Job(NamedTuple):
    name: str
    inputs: Callable[[], Iterator[Any]]  # Each gives the argument of one call.
    ours: Callable[[Any, Any], Any]  # Given vkops or its reference, and an argument.
    peer_name: str
    peer: Callable[[Any], Any]
    target: float


def _small_photos() -> Iterator[list[Array]]:
    return (images for images, _ in photos.PhotoJob("", 64, (400, 450), {}, spread=100).calls())


def _timm(ops: Any, images: list[Array]) -> Any:
    steps = {"filter": "bicubic", "like": "torch", "mean": _MEAN, "std": _STD}
    if ops is vkops:
        return _TIMM(images)
    return ops.vision.preprocess(images, 224, fit="crop", short_side=256, **steps)


def _timm_in_torch(images: list[Array]) -> Any:
    batch = torch.empty(len(images), 3, 224, 224)
    for image, slot in zip(images, batch, strict=True):
        _, (top, left), size = vision.placement(image.shape, 224, fit="crop", short_side=256)
        x = torch.from_numpy(image).permute(2, 0, 1)[None]
        x = torch.nn.functional.interpolate(x, size, mode="bicubic", antialias=True)
        slot.copy_(x[0, :, -top : 224 - top, -left : 224 - left])
    mean, std = (255 * torch.tensor(x).view(3, 1, 1) for x in (_MEAN, _STD))
    return batch.sub_(mean).div_(std)


def _frames() -> Iterator[Array]:
    return itertools.repeat(_RNG.integers(0, 256, (1080, 1920, 3), np.uint8))


def _letterbox_in_opencv(frame: Array) -> Array:
    resized = cv2.resize(frame, (640, 360))
    boxed = cv2.copyMakeBorder(resized, 140, 140, 0, 0, cv2.BORDER_CONSTANT, value=(114,) * 3)
    return cv2.dnn.blobFromImage(boxed, 1 / 255)


def _detections() -> Iterator[tuple[Array, Array]]:
    calls = photos.PhotoJob("", 1, (1080, 1920), {}, boxes=100).calls()
    return ((images[0], options["boxes"]) for images, options in calls)


def _crops(ops: Any, given: tuple[Array, Array]) -> Any:
    options = {"like": "opencv", "dtype": "uint8", "layout": "channels_last"}
    return ops.vision.preprocess(given[0], (256, 128), boxes=given[1], **options)


def _crops_in_opencv(given: tuple[Array, Array]) -> Array:
    (frame, boxes), batch = given, np.empty((len(given[1]), 256, 128, 3), np.uint8)
    for (x1, y1, x2, y2), slot in zip(boxes.tolist(), batch, strict=True):
        cv2.resize(frame[y1:y2, x1:x2], (128, 256), slot)
    return batch.transpose(0, 3, 1, 2)


JOBS = (
    Job(
        "timm's steps on 64 small photographs of new sizes",
        _small_photos,
        _timm,
        "PyTorch",
        _timm_in_torch,
        6,
    ),
    Job(
        "A 1080p frame to a 640 letterbox",
        _frames,
        lambda ops, frame: ops.vision.preprocess(frame, 640, like="opencv", fit="letterbox"),
        "OpenCV",
        _letterbox_in_opencv,
        1.5,
    ),
    Job("100 new boxes, as bytes", _detections, _crops, "OpenCV", _crops_in_opencv, 3),
    Job(
        "Nearest x2 of 5 MB",
        lambda: itertools.repeat(_RNG.random((1, 200, 80, 80), np.float32)),
        lambda ops, x: ops.upsample_nearest2d(x, scale_factors=2),
        "PyTorch",
        lambda x: torch.nn.functional.interpolate(torch.from_numpy(x), scale_factor=2),
        3,
    ),
)


def _copier(given: Any) -> Callable[[], Any]:
    """Return a function that copies as many bytes as `given` holds, into warm memory."""
    arrays = given if isinstance(given, (list, tuple)) else [given]
    source = np.ones(sum(array.nbytes for array in arrays), np.uint8)
    return partial(np.copyto, source.copy(), source)


def _endless(inputs: Iterator[Any], call: Callable[[Any], Any]) -> Callable[[], Any]:
    return lambda: call(next(inputs))


def whole_job(job: Job) -> dict[str, Any]:
    first = next(job.inputs())
    measure.verify(job.peer_name, job.peer(first), job.ours(vkops.reference, first), exact=False)
    calls = {
        "host": _endless(job.inputs(), partial(job.ours, vkops)),
        "copy": _copier(first),
        "peer": _endless(job.inputs(), job.peer),
    }
    ms = timing.alternate(calls, REPEATS)
    return {
        "call": job.name,
        "the host, ms": ms["host"],
        "one copy of the input, ms": ms["copy"],
        "peer": job.peer_name,
        "the peer, ms": ms["peer"],
        "ceiling over the peer": ms["peer"] / ms["host"],
        "target": job.target,
    }


def _labels(x: Any) -> Any:
    return vkops.argmax(vkops.interpolate(x, scale_factor=4, mode="bilinear"), 1)


# Each has the most warm calls that a new shape should cost.
RESIZED: dict[str, tuple[Callable[[Any], Any], int]] = {
    "max_pool2d": (lambda x: vkops.max_pool2d(x, 3, 2, 1), 12),
    "avg_pool2d": (lambda x: vkops.avg_pool2d(x, 2), 12),
    "upsample_nearest2d": (lambda x: vkops.upsample_nearest2d(x, scale_factors=2), 12),
    "bilinear": (lambda x: vkops.interpolate(x, scale_factor=2, mode="bilinear"), 25),
    "compiled bilinear with argmax": (vkops.compile(_labels), 40),
}


def _seconds(call: Callable[[Any], Any], x: Any) -> float:
    start = time.perf_counter()
    call(x)
    return time.perf_counter() - start


def new_shape(name: str) -> dict[str, Any]:
    """Time 200 shapes that were never met, after 60 others have built the pipelines."""
    call, target = RESIZED[name]
    sizes = _RNG.permutation(np.mgrid[60:200, 60:200].reshape(2, -1).T)[:260].tolist()
    tensors = [vkops.tensor(np.zeros((1, 16, *size), np.float32)) for size in sizes]
    new = statistics.median([_seconds(call, x) for x in tensors][60:])
    warm = statistics.median(_seconds(call, tensors[-1]) for _ in range(300))
    return {
        "call": name,
        "a warm shape, µs": 1e6 * warm,
        "a new shape, µs": 1e6 * new,
        "in warm calls": new / warm,
        "target": target,
    }


def _interfaces(side: int) -> dict[str, Callable[[], Any]]:
    """Return each way in, and each family of calls, on about 32 * side**2 bytes."""
    x, photo = np.ones((1, 8, side, side), np.float32), np.ones((3 * side, 3 * side, 3), np.uint8)
    held, pinned, small = (
        vkops.tensor(x),
        vkops.pinned(x.shape, x.dtype),
        vkops.pinned(x[..., ::2, ::2].shape, x.dtype),
    )
    plain, trained = torch.from_numpy(x), torch.from_numpy(x).requires_grad_()
    grid, pool = np.ones((1, side, side, 2), np.float32), partial(vkops.avg_pool2d, kernel_size=2)
    compiled, model = vkops.compile(pool), torch.nn.Sequential(torch.nn.AvgPool2d(2))
    vkops.torch.convert(model)
    return {
        "one copy": _copier(x),
        "avg_pool2d of an array": partial(pool, x),
        "from pinned to pinned": partial(pool, pinned, out=small),
        "of a Tensor": partial(pool, held),
        "of a torch tensor": partial(pool, plain),
        "with its gradient": lambda: torch.autograd.grad(y := pool(trained), trained, y),
        "in a converted model": partial(model, plain),
        "compiled": partial(compiled, x),
        "vkops.tensor": partial(vkops.tensor, x),
        "Tensor.numpy": held.numpy,
        "max_pool2d with indices": partial(vkops.max_pool2d, x, 2, return_indices=True),
        "grad.avg_pool2d": partial(vkops.grad.avg_pool2d, small.copy(), x.shape, 2),
        "interpolate": partial(vkops.interpolate, x, scale_factor=0.7, mode="bicubic"),
        "grid_sample": partial(vkops.grid_sample, x, grid),
        "topk": partial(vkops.topk, x, 4),
        "ndimage.zoom": partial(vkops.ndimage.zoom, x[0], 0.7),
        "ndimage.affine_transform": partial(vkops.ndimage.affine_transform, x[0], np.eye(3) + 0.1),
        "vision.resize": partial(vision.resize, photo, side),
        "vision.warp": partial(vision.warp, photo, np.eye(3), side),
        "a preset": partial(_TIMM, photo),
    }


def interfaces() -> list[dict[str, Any]]:
    small, large = (timing.alternate(_interfaces(side), 5) for side in (16, 1024))
    return [{"call": name, "8 KiB, ms": small[name], "32 MiB, ms": large[name]} for name in small]


if __name__ == "__main__":
    with vkops.Device(runtime="vulkan") as device:
        tables = {
            "jobs": [whole_job(job) for job in JOBS],
            "shapes": [new_shape(name) for name in RESIZED],
            "interfaces": interfaces(),
        }
    print(json.dumps(tables))
