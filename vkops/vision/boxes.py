"""Accepts boxes as a detector gives them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from vkops import dtypes
from vkops.dtypes import Array
from vkops.errors import Argument, ArgumentError
from vkops.operators.common.host_numbers import numbers_of
from vkops.vision.images import Image


class Cutouts(NamedTuple):
    """Each result's image and its box there, as (y, x). An empty box has a pixel in its place."""

    images: Array
    corners: Array
    sizes: Array
    are_empty: Array


def _is_nested(boxes: Any) -> bool:
    """Return whether there is an array of boxes for each image, and not one array of all."""
    if not isinstance(boxes, (list, tuple)) or not boxes:
        return getattr(boxes, "ndim", 0) == 3
    first = boxes[0] if hasattr(boxes[0], "shape") else numbers_of("boxes[0]", boxes[0])
    return len(first.shape) == 2 or first.shape == (0,)


def count_of(boxes: Any) -> int:
    """Return how many boxes there are, without reading their values.

    Anything that is not rows counts as 0, and `cut_out` deals with it later.
    """
    if getattr(boxes, "ndim", 0) == 3:
        return boxes.shape[0] * boxes.shape[1]
    try:
        return sum(map(len, boxes)) if _is_nested(boxes) else len(boxes)
    except TypeError:
        return 0


def _check_in_pixels(boxes: Array, shapes: Array) -> None:
    """Refuse shares of an image's size, which a detector may let stray a little past 0 and 1."""
    largest = abs(boxes).max(initial=0)
    are_shares = 0 < largest <= 1 or (largest < 2 and (boxes % 1).any())
    if are_shares and shapes.min() > 1:
        raise ArgumentError(
            Argument("boxes"),
            f" all lie within 0 to 1, as {boxes[0].tolist()} does, so they are not in pixels",
            fix="multiply them by the image's (width, height, width, height)",
        )


def _rows(name: str, given: Any) -> Array:
    boxes = numbers_of(name, given)
    boxes = boxes.reshape(-1, 4) if boxes.shape in ((4,), (0,)) else boxes
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise ArgumentError(
            Argument(name), f" has shape {boxes.shape}", fix="give rows of (x1, y1, x2, y2)"
        )
    for n in np.flatnonzero(np.isnan(boxes).any(1))[:1]:
        raise ArgumentError(f"{name}[{n}]={boxes[n].tolist()} holds NaN", fix="give numbers")
    return boxes


def _boxes(given: Any, shapes: Array) -> tuple[Array, Array]:
    """Return which image each box is in, and the boxes in whole pixels, clipped to that image.

    `shapes` has each image's height and width.
    """
    if _is_nested(given):
        lists = [_rows(f"boxes[{n}]", some) for n, some in enumerate(given)]
        if len(lists) != len(shapes):
            raise ArgumentError(
                Argument("boxes"),
                f" has {len(lists)} arrays for {len(shapes)} images",
                fix="give one for each image",
            )
        owners = np.repeat(dtypes.arange(len(lists)), [len(some) for some in lists])
        boxes = np.concatenate([np.empty((0, 4)), *lists])
    else:
        boxes = _rows("boxes", given)
        if len(shapes) not in (1, len(boxes)):
            raise ArgumentError(
                Argument("boxes"),
                f" has shape {boxes.shape} for {len(shapes)} images",
                fix="give one box for each image, or a list with an array of boxes for each",
            )
        owners = dtypes.arange(len(boxes)) * (len(shapes) > 1)
    _check_in_pixels(boxes, shapes)
    return owners, boxes.clip(0, np.tile(shapes[owners, ::-1], 2)).astype(np.int64)


def cut_out(images: list[Image], boxes: Any) -> Cutouts:
    """Check the boxes, and return each result's cutout. With no boxes, each is a whole image."""
    shapes = np.array([image.shape[:2] for image in images], np.int64).reshape(-1, 2)
    if boxes is None:
        count = len(images)
        return Cutouts(dtypes.arange(count), np.zeros_like(shapes), shapes, np.zeros(count, bool))
    owners, boxes = _boxes(boxes, shapes)
    corners = boxes[:, [1, 0]]
    sizes = boxes[:, [3, 2]] - corners
    are_empty = (sizes <= 0).any(1)
    sizes[are_empty] = 1
    return Cutouts(owners, np.minimum(corners, shapes[owners] - 1), sizes, are_empty)
