"""Where an image lands in the result."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from vkops.errors import ArgumentError
from vkops.operators.common import arguments as check

Fit = Literal["stretch", "crop", "letterbox"]
LONGEST_SIDE = 1 << 20


class Placement(NamedTuple):
    """A point at (y, x) in the image is at `(y, x) * scale + offset` in the result."""

    scale: tuple[float, float]
    offset: tuple[int, int]
    resized: tuple[int, int]  # The image's height and width, before any crop or margin.


class Frame(NamedTuple):
    """The result's size, and how images are fitted to it."""

    height: int
    width: int
    fit: Fit
    short_side: int | None

    @classmethod
    def checked(cls, size: Any, fit: Fit, short_side: int | None) -> Frame:
        check.choice("fit", fit, Fit)
        if short_side is not None:
            short_side = check.integer("short_side", short_side, 1, LONGEST_SIDE)
            if fit != "crop":
                raise ArgumentError(
                    f"short_side={short_side} does not apply to fit={fit!r}; give fit='crop'"
                )
        height, width = (
            check.integer("size", n, 1, LONGEST_SIDE) for n in check.per_axis("size", size, 2)
        )
        return cls(height, width, fit, short_side)

    def place(self, height: int, width: int) -> Placement:
        """A crop follows torchvision, and a letterbox follows Ultralytics."""
        rows, columns, top, left = self.height, self.width, 0, 0
        if self.fit == "letterbox":
            ratio = min(rows / height, columns / width)
            rows, columns = max(round(height * ratio), 1), max(round(width * ratio), 1)
            top, left = (self.height - rows) // 2, (self.width - columns) // 2
        elif self.fit == "crop":
            rows, columns = self._covering(height, width)
            top, left = -round((rows - self.height) / 2), -round((columns - self.width) / 2)
        return Placement((rows / height, columns / width), (top, left), (rows, columns))

    def _covering(self, height: int, width: int) -> tuple[int, int]:
        if self.short_side is None:
            if self.height * width >= self.width * height:
                return self.height, self.height * width // height
            return self.width * height // width, self.width
        rows, columns = with_short_side(height, width, self.short_side)
        if rows < self.height or columns < self.width:
            raise ArgumentError(
                f"short_side={self.short_side} makes it {(rows, columns)}, which is smaller than"
                f" size={self[:2]}; give a longer short_side"
            )
        return rows, columns


def with_short_side(height: int, width: int, short_side: int) -> tuple[int, int]:
    shorter = min(height, width)
    return short_side * height // shorter, short_side * width // shorter
