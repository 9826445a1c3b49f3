"""Checks the arguments of `vision`'s functions into a `Batch`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from vkops.compiler.descs import LAYOUTS
from vkops.dtypes import UINT8, Array, DType, arange
from vkops.errors import ArgumentError, ArgumentTypeError
from vkops.operators.common import arguments as check
from vkops.operators.vision import tables
from vkops.operators.vision.batches import Batch
from vkops.operators.vision.geometry import Frame
from vkops.operators.vision.images import Image, boxes_of
from vkops.operators.vision.passes import Resize, Settings
from vkops.operators.vision.tables import Crops
from vkops.operators.vision.taps import RULES, Rule

_WIDEST_WINDOW = 1 << 14  # See the note on lavapipe's loops in `compiler/grids.py`.
_TYPES = ("float32", "float16", "uint8")


@contextmanager
def named(name: str) -> Iterator[None]:
    try:
        yield
    except (ArgumentError, ArgumentTypeError) as error:
        raise type(error)(f"{name}: {error}") from None


def rule_of(filter: Any, like: Any) -> Rule:
    if not isinstance(like, str) or like not in RULES:
        raise ArgumentError(f"like={like!r} is unknown; give one of {', '.join(RULES)}")
    if not isinstance(filter, str) or filter not in RULES[like]:
        raise ArgumentError(
            f"like={like!r} has no filter={filter!r}; give one of {', '.join(RULES[like])}"
        )
    return RULES[like][filter]


def _type_of(dtype: Any) -> DType:
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    if name not in _TYPES:
        raise ArgumentTypeError(f"dtype={dtype!r}; give one of {', '.join(_TYPES)}")
    return np.dtype(name)


def _each(name: str, value: Any, count: int, what: str) -> Array:
    try:
        values = np.asarray(value, np.float64).ravel()
    except (TypeError, ValueError):
        raise ArgumentTypeError(f"{name}={value!r}; give a number, or one for each") from None
    if values.size not in (1, count) or not np.isfinite(values).all():
        raise ArgumentError(
            f"{name}={value!r} for {count} {what}; give one finite value, or one for each"
        )
    return np.broadcast_to(values, count)


def _header(channels: int, dtype: DType, mean: Any, std: Any, fill: Any) -> Array:
    if dtype == UINT8 and (mean is not None or std is not None):
        raise ArgumentError("mean and std do not apply to dtype='uint8'; leave them out")
    floats, header = np.array([[0] * 4, [1] * 4], np.float32), np.zeros((3, 4), np.int32)
    for row, (name, given) in enumerate((("mean", mean), ("std", std))):
        if given is not None:
            floats[row, :channels] = _each(name, given, channels, "channels")
    if not np.all(floats[1]):
        raise ArgumentError(f"std={std!r} holds 0; give numbers to divide by")
    fills = _each("fill", fill, channels, "channels")
    if (fills != np.clip(np.rint(fills), 0, 255)).any():
        raise ArgumentError(f"fill={fill!r}; give whole numbers from 0 to 255")
    header[:2], header[2, :channels] = floats.view(np.int32), fills
    return header


def _crops(images: list[Image], frame: Frame, rule: Rule, boxes: Any, flip: Any) -> Crops:
    sizes = np.array([image.shape[:2] for image in images], np.int64).reshape(-1, 2)
    owners, corners = arange(len(images)), np.zeros_like(sizes)
    if boxes is not None:
        owners, boxes = boxes_of(boxes, sizes)
        corners, sizes = boxes[:, 1::-1], boxes[:, :1:-1] - boxes[:, 1::-1]
    placed = []
    for owner, size in zip(owners.tolist(), sizes.tolist(), strict=True):
        try:
            placed.append(frame.place(*size)[1:])
        except ArgumentError as error:
            raise ArgumentError(f"images[{owner}]: {error}") from None
    offsets, resized = np.array(placed, np.int64).reshape(-1, 2, 2).swapaxes(0, 1)
    for n in np.flatnonzero((tables.widths(rule, sizes, resized) > _WIDEST_WINDOW).any(1))[:1]:
        raise ArgumentError(
            f"images[{owners[n]}] shrinks from {sizes[n].tolist()} to {resized[n].tolist()}, past"
            f" the limit of {_WIDEST_WINDOW} pixels under the filter; shrink it in two steps"
        )
    return Crops(
        owners, corners, sizes, resized, offsets, _each("flip", flip, len(owners), "results") != 0
    )


def checked(
    operator: Resize,
    images: list[Image],
    channels: int | None,
    size: Any,
    *,
    filter: Any = "bilinear",
    like: Any = "pillow",
    fit: Any = "stretch",
    short_side: Any = None,
    boxes: Any = None,
    flip: Any = False,
    fill: Any = 114,
    swap_rb: Any = False,
    mean: Any = None,
    std: Any = None,
    dtype: Any = "float32",
    layout: Any = None,
    image_axes: int = 0,
) -> Batch:
    rule, frame, dtype = (
        rule_of(filter, like),
        Frame.checked(size, fit, short_side),
        _type_of(dtype),
    )
    if layout is not None and (not isinstance(layout, str) or layout not in LAYOUTS):
        raise ArgumentError(f"layout={layout!r} is unknown; give one of {', '.join(LAYOUTS)}")
    channels = channels or (len(mean) if check.is_sequence(mean) and 0 < len(mean) <= 4 else 3)
    header, crops = (
        _header(channels, dtype, mean, std, fill),
        _crops(images, frame, rule, boxes, flip),
    )
    settings = Settings(
        (len(crops.images), channels, frame.height, frame.width),
        dtype,
        layout or "planar",
        image_axes,
        rule.is_wide,
        rule.truncates,
        rule.direct_taps,
        check.flag("swap_rb", swap_rb) and channels > 2,
        None,
    )
    return Batch(operator, images, crops, rule, like, header, settings)
