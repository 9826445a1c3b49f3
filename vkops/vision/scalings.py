"""The size that each library resizes an image to, in its own arithmetic.

Each function takes its settings, and then the image's height and width.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from vkops.errors import ArgumentError

Pair = tuple[int, int]
Scaling = Callable[[int, int], Pair]
_LONGEST_ASPECT = 200  # Qwen2-VL refuses a longer ratio of sides.


def unchanged(height: int, width: int) -> Pair:
    return height, width


def stretched(size: Pair, height: int, width: int) -> Pair:
    return size


def with_short_side(short_side: int, height: int, width: int) -> Pair:
    """Return the size with this short side. The long side is rounded down."""
    shorter = min(height, width)
    return short_side * height // shorter, short_side * width // shorter


def covering(size: Pair, height: int, width: int) -> Pair:
    """Return the smallest size of the image's proportions that covers `size`."""
    rows, columns = size
    if rows * width >= columns * height:
        return rows, rows * width // height
    return columns * height // width, columns


def letterboxed(size: Pair, height: int, width: int) -> Pair:
    """Return the size that fits in `size`, as Ultralytics' letterbox rounds it."""
    ratio = min(size[0] / height, size[1] / width)
    return max(round(height * ratio), 1), max(round(width * ratio), 1)


def within(size: Pair, height: int, width: int) -> Pair:
    """Return the size that transformers gives for `max_height` and `max_width`."""
    ratio = min(size[0] / height, size[1] / width)
    return int(height * ratio), int(width * ratio)


def keeping_ratio(size: Pair, pick: Callable[..., float], height: int, width: int) -> Pair:
    """Return the size that keeps an image's proportions, rounded as timm does.

    If `pick` is `max` the image fits in `size`, and if `min` it covers it.
    """
    ratio = pick(height / size[0], width / size[1])
    return round(height / ratio), round(width / ratio)


def between_edges(shortest: int, longest: int, height: int, width: int) -> Pair:
    """Return DETR's size. An image whose short side comes out as it was is left alone."""
    short, long = sorted((height, width))
    exact = longest * short / long if long / short * shortest > longest else shortest
    if round(exact) == short:
        return height, width
    sides = round(exact), int(exact * long / short)
    return sides if height <= width else sides[::-1]


def in_patches(patch: int, most: int, height: int, width: int) -> Pair:
    """Return SigLIP 2's size: the largest grid of at most `most` patches, found by bisection."""

    def grid(scale: float) -> list[int]:
        return [max(math.ceil(side * scale / patch), 1) for side in (height, width)]

    low, high = 1e-5 / 10, 100.0
    while high - low >= 1e-5:
        middle = (low + high) / 2
        low, high = (middle, high) if math.prod(grid(middle)) <= most else (low, middle)
    rows, columns = grid(low)
    return rows * patch, columns * patch


def between_areas(unit: int, least: int, most: int, height: int, width: int) -> Pair:
    """Return Qwen2-VL's size, whose sides are whole units and whose area is within the bounds."""
    if max(height, width) > _LONGEST_ASPECT * min(height, width):
        raise ArgumentError(
            f"it is {height} by {width}, past this model's limit of {_LONGEST_ASPECT} to 1",
            fix="crop it",
        )
    units = [round(side / unit) for side in (height, width)]
    if (area := math.prod(units) * unit**2) > most:
        shrink = math.sqrt(height * width / most)
        units = [max(math.floor(side / shrink / unit), 1) for side in (height, width)]
    elif area < least:
        grow = math.sqrt(least / (height * width))
        units = [math.ceil(side * grow / unit) for side in (height, width)]
    return units[0] * unit, units[1] * unit


def with_long_side(long_side: int, height: int, width: int) -> Pair:
    """Return SAM's size, which has this long side."""
    scale = long_side / max(height, width)
    return int(height * scale + 0.5), int(width * scale + 0.5)


def in_multiples(size: Pair, unit: int, keeps_ratio: bool, height: int, width: int) -> Pair:
    """Return DPT's size. To keep the ratio, both axes take whichever scale is nearer to 1."""
    down, across = size[0] / height, size[1] / width
    if keeps_ratio:
        down = across = across if abs(1 - across) < abs(1 - down) else down
    return round(down * height / unit) * unit, round(across * width / unit) * unit
