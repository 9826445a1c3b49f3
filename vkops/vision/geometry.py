"""Works out where an image lands in the result."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from vkops.calls import arrays
from vkops.dtypes import Array
from vkops.errors import Argument, ArgumentError
from vkops.operators.common import arguments as check
from vkops.operators.common.host_numbers import numbers_of
from vkops.vision import scalings
from vkops.vision.scalings import Pair, Scaling

Fit = Literal["stretch", "crop", "letterbox"]
LONGEST_SIDE = 1 << 20
BLANK = -1  # As a fill, this gives 0 in the result, whatever the mean is.

# Each of these takes the margin along an axis, which is negative for a crop, and returns the
# image's offset.
ALIGNMENTS: dict[str, Callable[[int], int]] = {
    "corner": lambda margin: 0,
    "floor": lambda margin: margin // 2,
    "ceil": lambda margin: -(-margin // 2),
    "trunc": lambda margin: int(margin / 2),
    "torchvision": lambda margin: margin // 2 if margin > 0 else round(margin / 2),
}


class Placement(NamedTuple):
    """Where an image lands in the result, as `placement` returns it.

    A point at (y, x) in the image is at `(y, x) * scale + offset` in the result. `resized` is the
    image's height and width after resizing, and before any crop or margin.
    """

    scale: tuple[float, float]
    offset: tuple[int, int]
    resized: tuple[int, int]

    def to_result(self, boxes: Any) -> Any:
        """Return where (x1, y1, x2, y2) boxes or (x, y) points of the image lie in the result.

        >>> place = vkops.vision.placement((1080, 1920), 640, fit="letterbox")
        >>> place.to_result([960, 540]).tolist()
        [320.0, 320.0]
        """
        return self._moved(boxes, lambda x, scale, offset: x * scale + offset)

    def to_source(self, boxes: Any) -> Any:
        """Return where boxes or points of the result lie in the image. They are not clipped.

        This is the inverse of `to_result`, and takes the same (x1, y1, x2, y2) boxes or (x, y)
        points.
        """
        return self._moved(boxes, lambda x, scale, offset: (x - offset) / scale)

    def _moved(self, boxes: Any, move: Callable[[Array, Array, Array], Array]) -> Any:
        given = numbers_of("placement: boxes", boxes)
        given = given.reshape(0, 4) if given.shape == (0,) else given
        if given.shape[-1:] not in ((2,), (4,)):
            raise ArgumentError(
                Argument("placement: boxes"),
                f" has shape {given.shape}",
                fix="give rows of (x1, y1, x2, y2), or of (x, y)",
            )
        scale, offset = (np.resize(yx[::-1], given.shape[-1]) for yx in (self.scale, self.offset))
        moved = move(given, scale, offset)
        is_single = str(getattr(boxes, "dtype", "")).endswith("float32")
        return arrays.in_kind_of(boxes, moved.astype(np.float32) if is_single else moved)


Placement.__module__ = "vkops.vision"  # Pickles then hold its public name.


def size_of(name: str, given: Any) -> Pair:
    """Check a size, which is one number or two, and return it as (height, width)."""
    rows, columns = (
        check.integer(name, n, 1, LONGEST_SIDE) for n in check.per_axis(name, given, 2)
    )
    return rows, columns


class Fitting(NamedTuple):
    """The rule by which images are fitted to the result: a scaling, a size and an alignment."""

    scaling: Scaling
    size: Pair | None = None  # By default, it is the largest size that any image is resized to.
    alignment: str = "corner"
    # These are the margin's bytes. None leaves them to the call's `fill`.
    margin: int | tuple[int, ...] | None = None
    stride: int | None = None

    @classmethod
    def checked(cls, size: Any, fit: Fit, short_side: Any = None, stride: Any = None) -> Fitting:
        """Check the options of `preprocess`, and return the fitting that they ask for.

        A crop follows torchvision, and a letterbox follows Ultralytics.
        """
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

    @property
    def is_stretched(self) -> bool:
        """Whether every image is resized to the result's own size."""
        return getattr(self.scaling, "func", None) is scalings.stretched and (
            self.scaling(1, 1) == self.size
        )

    def extent(self, resized: Pair) -> Pair:
        """Return the size that the result would have if this resized image were its only one."""
        if not (self.size and self.stride):
            return self.size or resized
        rows, columns = (n + (m - n) % self.stride for n, m in zip(resized, self.size, strict=True))
        return rows, columns

    def place(self, height: int, width: int) -> Placement:
        """Return where an image of this size lands in the result."""
        rows, columns = resized = self.scaling(height, width)
        if not (rows and columns):
            raise ArgumentError(
                f"it is {height} by {width}, and would be resized to {rows} by {columns}",
                fix="crop it",
            )
        (high, wide), offset = self.extent(resized), ALIGNMENTS[self.alignment]
        offsets = offset(high - rows), offset(wide - columns)
        return Placement((rows / height, columns / width), offsets, resized)


def _only_for(wanted: Fit, fit: Fit, name: str, given: Any) -> int | None:
    """Check an integer option that applies only when `fit` is `wanted`, and return it."""
    if given is None:
        return None
    value = check.integer(name, given, 1, LONGEST_SIDE)
    if fit != wanted:
        raise ArgumentError(
            Argument(name, value),
            " does not apply to ",
            Argument("fit", fit),
            fix=("give ", Argument("fit", wanted)),
        )
    return value
