"""Accepting images and their boxes. An error names the image's place in the batch."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from vkops import dtypes
from vkops.calls import arrays
from vkops.calls.device_array import DeviceArray
from vkops.dtypes import UINT8, Array, Shape
from vkops.errors import ArgumentError, ArgumentTypeError
from vkops.operators.tensor.cat import cat
from vkops.operators.tensor.methods import Methods
from vkops.operators.vision.geometry import LONGEST_SIDE


class Image(NamedTuple):
    source: Any  # An array or a Tensor.
    place: int | None = None  # In `source`, if that is a whole batch on a device.

    @property
    def shape(self) -> Shape:
        """Height, width and channels."""
        return (*self.source.shape[self.place is not None :], 1)[:3]

    @property
    def is_resident(self) -> bool:
        return isinstance(self.source, Methods)


def _is_pillow(value: Any) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(value, module.Image)


def _held(name: str, value: Any) -> Any:
    if _is_pillow(value):
        return np.asarray(value if value.mode in ("L", "RGB") else value.convert("RGB"))
    return value if isinstance(value, Methods) else arrays.as_array(name, value)


def _check(name: str, shape: Shape, dtype: dtypes.DType) -> None:
    if dtype != UINT8:
        raise ArgumentTypeError(
            f"{name} has type {dtypes.name_of(dtype)}; give uint8, or use vkops.interpolate"
        )
    if len(shape) == 3 and shape[0] <= 4 < shape[2]:
        raise ArgumentError(
            f"{name} has shape {shape}, which looks channels-first;"
            " move its channels last, as .transpose(1, 2, 0) or .permute(1, 2, 0) does"
        )
    if len(shape) not in (2, 3) or not all(shape) or shape[2:] > (4,) or max(shape) > LONGEST_SIDE:
        raise ArgumentError(
            f"{name} has shape {shape};"
            " give (H, W) or (H, W, C), with sides of 1 to 2**20 and 1 to 4 channels"
        )


def one_image(name: str, value: Any) -> Image:
    held = _held(name, value)
    _check(name, held.shape, held.dtype)
    return Image(held)


def batch_of(given: Any) -> tuple[list[Image], int | None]:
    """The images, and their number of channels if anything says what that is."""
    if _is_pillow(given) or arrays.is_array_like(given):
        held = _held("images", given)
        if held.ndim != 4:
            return [image := one_image("images[0]", held)], image.shape[2]
        _check("images[0]", held.shape[1:], held.dtype)
        is_resident = isinstance(held, Methods)
        return [
            Image(held, n) if is_resident else Image(held[n]) for n in range(len(held))
        ], held.shape[3]
    if isinstance(given, (str, bytes, dict)) or not isinstance(given, Iterable):
        raise ArgumentTypeError(
            f"images is a {type(given).__name__}; give a list of images, or an array"
        )
    images = [one_image(f"images[{n}]", value) for n, value in enumerate(given)]
    channels = max((image.shape[2] for image in images), default=None)
    for n, image in enumerate(images):
        if image.shape[2] != channels and (image.shape[2], channels) != (1, 3):
            raise ArgumentError(
                f"images[{n}] has {image.shape[2]} channels, and another has {channels};"
                " give them all the same number"
            )
        if image.shape[2] != channels:
            grey = image.source if image.source.ndim == 3 else image.source[..., None]
            repeated = (
                cat([grey] * 3, 2)
                if image.is_resident
                else np.broadcast_to(grey, (*grey.shape[:2], 3))
            )
            images[n] = Image(repeated)
    return images, channels


def numbers_of(name: str, given: Any) -> Array:
    """Boxes and matrices are read on the host."""
    if isinstance(given, Methods) and not isinstance(given, DeviceArray):
        raise ArgumentTypeError(f"{name} has no values inside compile; give a list, or capture it")
    try:
        return np.asarray(arrays.as_array(name, given) if arrays.is_torch(given) else given, float)
    except (TypeError, ValueError):
        raise ArgumentTypeError(
            f"{name} is not all numbers in rows of one length; give an array"
        ) from None


def boxes_of(given: Any, shapes: Array) -> tuple[Array, Array]:
    """Which image each box is in, and the boxes. `shapes` has each image's height and width."""
    boxes = numbers_of("boxes", given)
    boxes = boxes.reshape(-1, 4) if boxes.shape in ((4,), (0,)) else boxes
    if boxes.ndim != 2 or boxes.shape[1] != 4 or len(shapes) not in (1, len(boxes)):
        raise ArgumentError(
            f"boxes has shape {boxes.shape} for {len(shapes)} images;"
            " give (x1, y1, x2, y2) for each image, or any number of them for one image"
        )
    owners = dtypes.arange(len(boxes)) * (len(shapes) > 1)
    low, high = boxes[:, :2], boxes[:, 2:]
    for faulty, fault, fix in (
        (boxes != np.floor(boxes), "is not whole pixels", "round it"),
        (high <= low, "is empty", "give x1 < x2 and y1 < y2"),
        ((low < 0) | (high > shapes[owners, ::-1]), "is not inside", "clip it"),
    ):
        for n in np.flatnonzero(faulty.any(1))[:1]:
            box, (height, width) = ", ".join(f"{x:g}" for x in boxes[n]), shapes[owners[n]]
            raise ArgumentError(
                f"boxes[{n}]=({box}) of images[{owners[n]}],"
                f" which is {width} wide and {height} high, {fault}; {fix}"
            )
    return owners, boxes.astype(np.int64)
