"""Where an image lands in the result."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

from vkops.errors import ArgumentError
from vkops.operators.common import arguments as check
from vkops.operators.vision import scalings
from vkops.operators.vision.scalings import Pair, Scaling

Fit = Literal["stretch", "crop", "letterbox"]
LONGEST_SIDE = 1 << 20
BLANK = -1  # In place of a fill's byte: 0 in the result, whatever the mean.

# From the margin along an axis, which is negative for a crop, to the image's offset.
ALIGNMENTS: dict[str, Callable[[int], int]] = {
    "corner": lambda margin: 0,
    "floor": lambda margin: margin // 2,
    "ceil": lambda margin: -(-margin // 2),
    "trunc": lambda margin: int(margin / 2),
    "torchvision": lambda margin: margin // 2 if margin > 0 else round(margin / 2),
}


class Placement(NamedTuple):
    """A point at (y, x) in the image is at `(y, x) * scale + offset` in the result."""

    scale: tuple[float, float]
    offset: tuple[int, int]
    resized: tuple[int, int]  # The image's height and width, before any crop or margin.


def size_of(name: str, given: Any) -> Pair:
    rows, columns = (
        check.integer(name, n, 1, LONGEST_SIDE) for n in check.per_axis(name, given, 2)
    )
    return rows, columns


class Frame(NamedTuple):
    """How images are fitted to the result."""

    scaling: Scaling
    size: Pair | None = None  # By default, the largest that an image is resized to.
    alignment: str = "corner"
    margin: int | tuple[int, ...] | None = None  # Its bytes, if they are not the call's `fill`.
    stride: int | None = None

    @classmethod
    def checked(cls, size: Any, fit: Fit, short_side: Any = None, stride: Any = None) -> Frame:
        """A crop follows torchvision, and a letterbox follows Ultralytics."""
        check.choice("fit", fit, Fit)
        short_side = _only_for("crop", fit, "short_side", short_side)
        stride, size = _only_for("letterbox", fit, "stride", stride), size_of("size", size)
        if fit == "stretch":
            return cls(partial(scalings.stretched, size), size)
        if fit == "letterbox":
            return cls(partial(scalings.letterboxed, size), size, "floor", stride=stride)
        if short_side is None:
            return cls(partial(scalings.covering, size), size, "torchvision")
        return cls(partial(scalings.with_short_side, short_side), size, "torchvision", 0)

    def extent(self, resized: Pair) -> Pair:
        """The result's size, for one image alone."""
        if not (self.size and self.stride):
            return self.size or resized
        rows, columns = (n + (m - n) % self.stride for n, m in zip(resized, self.size, strict=True))
        return rows, columns

    def place(self, height: int, width: int) -> Placement:
        rows, columns = resized = self.scaling(height, width)
        if not (rows and columns):
            raise ArgumentError(
                f"it is {height} by {width}, and would be resized to {rows} by {columns}; crop it"
            )
        (high, wide), offset = self.extent(resized), ALIGNMENTS[self.alignment]
        offsets = offset(high - rows), offset(wide - columns)
        return Placement((rows / height, columns / width), offsets, resized)


def _only_for(wanted: Fit, fit: Fit, name: str, given: Any) -> int | None:
    if given is None:
        return None
    value = check.integer(name, given, 1, LONGEST_SIDE)
    if fit != wanted:
        raise ArgumentError(f"{name}={value} does not apply to fit={fit!r}; give fit={wanted!r}")
    return value
