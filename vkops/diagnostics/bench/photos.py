"""The jobs that take photographs to a model's input."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import vkops
from vkops.device import Device
from vkops.diagnostics.bench import measure, photo_peers, timing
from vkops.diagnostics.bench.photo_peers import Options
from vkops.dtypes import Array
from vkops.vision import YUV

_NORMALISED = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_IMAGENET = {"size": (224, 224), "filter": "bicubic", "fit": "crop", "short_side": 256}
_OPENCV = {"filter": "bilinear", "like": "opencv"}
_LETTERBOX = {"size": (640, 640), "fit": "letterbox", **_OPENCV}
_FRAME = 1080, 1920
_PEER_ERROR = 0.02  # Mean, of a value's range. Peers are only checked for doing the same job.


def _as_frame(image: Array) -> YUV:
    """Return half of an image's bytes as an I420 frame."""
    height, width, _ = image.shape
    stacked = image.reshape(-1, width)[: height * 3 // 2]
    return YUV(stacked[:height], *stacked[height:].reshape(2, height // 2, width // 2))


def _planes(images: list[Any]) -> list[Array]:
    return [p for x in images for p in ((x.y, x.u, x.v) if isinstance(x, YUV) else (x,))]


def _on_device(images: list[Any]) -> list[Any]:
    held = ([vkops.tensor(x, layout="planar") for x in _planes([image])] for image in images)
    return [YUV(*planes) if len(planes) > 1 else planes[0] for planes in held]


class PhotoJob(NamedTuple):
    id: str
    images: int
    shape: tuple[int, int]
    options: Options
    spread: int = 0  # How far a side may be from the shape's.
    boxes: int = 0
    is_yuv: bool = False

    def calls(self) -> Iterator[tuple[list[Any], Options]]:
        """Yield each call's images and options. Mixed sizes and boxes are new every time."""
        rng, largest = np.random.default_rng(0), np.add(self.shape, self.spread)
        pixels = rng.integers(0, 256, (self.images, largest.prod() * 3), np.uint8)
        while True:
            sizes = largest - rng.integers(0, 2 * self.spread + 1, (self.images, 2))
            images: list[Any] = [
                x[: h * w * 3].reshape(h, w, 3) for x, (h, w) in zip(pixels, sizes, strict=True)
            ]
            images = list(map(_as_frame, images)) if self.is_yuv else images
            extents = rng.integers((40, 100), (160, 400), (self.boxes, 2))
            corners = rng.integers(0, largest[::-1] - extents)
            boxes = {"boxes": np.hstack([corners, corners + extents])} if self.boxes else {}
            yield images, self.options | boxes


JOBS = (
    PhotoJob("imagenet-32", 32, (400, 500), _IMAGENET | _NORMALISED, spread=100),
    PhotoJob("imagenet-1080p", 4, _FRAME, _IMAGENET | _NORMALISED),
    PhotoJob("letterbox-640", 1, _FRAME, _LETTERBOX),
    PhotoJob("letterbox-640-yuv", 1, _FRAME, _LETTERBOX, is_yuv=True),
    PhotoJob("boxes-100", 1, _FRAME, {"size": (128, 64), **_OPENCV, **_NORMALISED}, boxes=100),
    PhotoJob(
        "boxes-100-bytes",
        1,
        _FRAME,
        {"size": (128, 64), **_OPENCV, "dtype": "uint8", "layout": "channels_last"},
        boxes=100,
    ),
)


def _ours(images: Any, options: Options) -> Any:
    return vkops.vision.preprocess(images, **options)


def _endless(job: PhotoJob, call: Callable[[list[Array], Options], Any]) -> Callable[[], Any]:
    calls = job.calls()
    return lambda: call(*next(calls))


def _host_ms(job: PhotoJob, device: Device, repeats: int) -> float:
    """Return this thread's milliseconds per image to queue a call, less one copy of the pixels."""
    samples = []
    for _, (images, options) in zip(range(repeats), job.calls(), strict=False):
        start = time.thread_time()
        _ours(images, options | {"layout": "packed"})
        queued = time.thread_time()
        np.concatenate([plane.ravel() for plane in _planes(images)])
        samples.append(2 * queued - start - time.thread_time())
        device.synchronize()
    return 1e3 * statistics.median(samples) / (job.boxes or job.images)


def measure_job(job: PhotoJob, device: Device, repeats: int, has_peers: bool) -> dict[str, Any]:
    images, options = next(job.calls())
    calls, notes = {"vkops": _endless(job, _ours)}, []
    with device:
        expected = vkops.reference.vision.preprocess(images, **options)
        measure.verify(job.id, _ours(images, options), expected, exact=True)
        peers = list(photo_peers.installed(device)) if has_peers else []
        if job.is_yuv:  # Only OpenCV converts frames.
            calls["vkops-rgb"] = _endless(job._replace(is_yuv=False), _ours)
            peers = [peer for peer in peers if peer.name == "opencv"]
        for name, like, call in peers:
            wanted = _ours(images, options | {"like": like}).astype(np.float32)
            if np.abs(call(images, options) - wanted).mean() <= _PEER_ERROR * np.ptp(wanted):
                calls[name] = _endless(job, call)
            else:
                notes.append(f"{name} gave another result, and is left out")
        row: dict[str, Any] = {
            "id": job.id,
            "array_ms": timing.alternate(calls, repeats),
            "notes": notes,
        }
        held = _on_device(images) if job.spread or job.is_yuv else vkops.tensor(np.stack(images))
        measure.verify(job.id, _ours(held, options), expected, exact=True)
        device_ms = timing.device_time(device, lambda: _ours(held, options), repeats)
        nbytes = sum(plane.nbytes for plane in _planes(images)) + expected.nbytes
        row |= {"device_ms": device_ms, "gb_per_s": nbytes / device_ms / 1e6}
        return row | {"host_ms": _host_ms(job, device, repeats)}
