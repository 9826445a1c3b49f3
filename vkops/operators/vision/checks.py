"""Checks the arguments of `vision`'s functions into a `Batch`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from vkops.compiler.descs import Layout
from vkops.dtypes import UINT8, Array, DType, arange
from vkops.errors import ArgumentError, ArgumentTypeError
from vkops.operators.common import arguments as check
from vkops.operators.sampling.coordinates import Mode
from vkops.operators.vision import tables, warping
from vkops.operators.vision.assembly import ImageOperator, Settings
from vkops.operators.vision.geometry import Frame
from vkops.operators.vision.images import Image, boxes_of
from vkops.operators.vision.resizing import Resizing
from vkops.operators.vision.tables import Crops
from vkops.operators.vision.taps import RULES, Rule
from vkops.operators.vision.warping import Edges, Warping

_WIDEST_WINDOW = 1 << 14  # See the note on lavapipe's loops in `schedules/grid.py`.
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


def _cut_out(images: list[Image], boxes: Any) -> tuple[Array, Array, Array]:
    """Each result's image, and the corner and the size of its box."""
    sizes = np.array([image.shape[:2] for image in images], np.int64).reshape(-1, 2)
    owners, corners = arange(len(images)), np.zeros_like(sizes)
    if boxes is not None:
        owners, boxes = boxes_of(boxes, sizes)
        corners, sizes = boxes[:, 1::-1], boxes[:, :1:-1] - boxes[:, 1::-1]
    return owners, corners, sizes


def _crops(images: list[Image], frame: Frame, rule: Rule, boxes: Any, flip: Any) -> Crops:
    (owners, corners, sizes), placed = _cut_out(images, boxes), []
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


def _result(
    count: int,
    channels: int | None,
    frame: Frame,
    *,
    fill: Any = 114,
    swap_rb: Any = False,
    mean: Any = None,
    std: Any = None,
    dtype: Any = "float32",
    layout: Any = None,
    image_axes: int = 0,
) -> tuple[Array, Settings]:
    dtype, layout = (
        _type_of(dtype),
        check.choice("layout", "planar" if layout is None else layout, Layout),
    )
    channels = channels or (len(mean) if check.is_sequence(mean) and 0 < len(mean) <= 4 else 3)
    swaps = check.flag("swap_rb", swap_rb) and channels > 2
    settings = Settings((count, channels, *frame[:2]), dtype, layout, image_axes, swaps)
    return _header(channels, dtype, mean, std, fill), settings


def checked(
    operator: ImageOperator,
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
    **options: Any,
) -> Resizing:
    rule, frame = rule_of(filter, like), Frame.checked(size, fit, short_side)
    crops = _crops(images, frame, rule, boxes, flip)
    result = _result(len(crops.images), channels, frame, **options)
    return Resizing(operator, images, *result, crops, rule, like)


def checked_warp(
    operator: ImageOperator,
    images: list[Image],
    channels: int | None,
    given: Any,
    size: Any,
    *,
    filter: Any,
    edges: Any,
    boxes: Any,
    flip: Any,
    **options: Any,
) -> Warping:
    modes = check.choice("filter", filter, Mode), check.choice("edges", edges, Edges)
    frame, matrices = Frame.checked(size, "stretch", None), warping.matrices_of(given)
    cut = _cut_out(images, boxes)
    count = len(matrices) if len(cut[0]) == 1 else len(cut[0])
    if len(matrices) not in (1, count):
        raise ArgumentError(f"there are {len(matrices)} matrices for {count} images; give one each")
    owners, corners, sizes, matrices = (
        np.resize(x, (count, *x.shape[1:])) for x in (*cut, matrices)
    )
    inverses = warping.inverted(matrices, _each("flip", flip, count, "results") != 0, *frame[:2])
    result = _result(count, channels, frame, **options)
    return Warping(operator, images, *result, owners, corners, sizes, inverses, *modes)
