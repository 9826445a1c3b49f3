"""Photographs to a model's input, as each library's users write it."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vkops.device import Device
from vkops.diagnostics.bench import peers
from vkops.dtypes import Array
from vkops.vision import YUV, placement

Options = dict[str, Any]  # These are keyword arguments for `vision.preprocess`.


class Peer(NamedTuple):
    name: str
    like: str  # Whose bytes it should give.
    call: Callable[[list[Array], Options], Array]


def _each(
    images: list[Array], options: Options, resize: Callable[[Any, tuple[int, int]], Any]
) -> Array:
    """Make a model's batch, one image at a time. `resize` gives H x W x C bytes."""
    height, width = size = options["size"]
    if "boxes" in options:
        images = [images[0][y1:y2, x1:x2] for x1, y1, x2, y2 in options["boxes"].tolist()]
    batch, fit = np.empty((len(images), *size, 3), np.uint8), options.get("fit", "stretch")
    for image, slot in zip(images, batch, strict=True):
        if fit == "stretch":
            slot[...] = resize(image, size)
            continue
        place = placement(image.shape, size, fit=fit, short_side=options.get("short_side"))
        resized, (top, left) = resize(image, place.resized), place.offset
        if fit == "crop":
            slot[...] = resized[-top : height - top, -left : width - left]
        else:
            slot[...] = 114
            slot[top : top + place.resized[0], left : left + place.resized[1]] = resized
    if options.get("dtype") == "uint8":
        return batch.transpose(0, 3, 1, 2)
    result = batch.transpose(0, 3, 1, 2).astype(np.float32, order="C")
    result /= 255
    if "mean" in options:
        result -= np.float32(options["mean"]).reshape(3, 1, 1)
        result /= np.float32(options["std"]).reshape(3, 1, 1)
    return result


def _pillow(images: list[Array], options: Options) -> Array:
    from PIL import Image

    method = Image.Resampling[options["filter"].upper()]
    return _each(
        images, options, lambda x, size: np.asarray(Image.fromarray(x).resize(size[::-1], method))
    )


def _opencv(images: list[Any], options: Options) -> Array:
    import cv2

    def converted(frame: YUV) -> Array:
        """Convert a frame to RGB.

        Its planes lie one after another, as OpenCV wants them, so stacking them copies nothing.
        """
        height, width, _ = frame.shape
        stacked = np.lib.stride_tricks.as_strided(frame.y, (height * 3 // 2, width))
        return cv2.cvtColor(stacked, cv2.COLOR_YUV2RGB_I420)

    images = [converted(x) if isinstance(x, YUV) else x for x in images]
    method = {"bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}[options["filter"]]
    return _each(images, options, lambda x, size: cv2.resize(x, size[::-1], interpolation=method))


def _torch(where: str, images: list[Array], options: Options) -> Array:
    import torch

    def resize(image: Array, size: tuple[int, int]) -> Array:
        x = torch.from_numpy(image).permute(2, 0, 1)[None]
        x = x if where == "cpu" else x.contiguous().to(where).float()
        y = torch.nn.functional.interpolate(x, size, mode=options["filter"], antialias=True)
        y = y if where == "cpu" else y.cpu().round_().clamp_(0, 255)
        return y[0].permute(1, 2, 0).numpy()

    return _each(images, options, resize)


def installed(device: Device) -> Iterator[Peer]:
    for module, peer in (
        ("PIL", Peer("pillow", "pillow", _pillow)),
        ("cv2", Peer("opencv", "opencv", _opencv)),
        ("torch", Peer("torch-cpu", "torch", partial(_torch, "cpu"))),
    ):
        if importlib.util.find_spec(module):
            yield peer
    if "torchvulkan" in peers.installed() and (where := peers.torchvulkan_name(device)):
        yield Peer("torchvulkan", "torch", partial(_torch, where))
