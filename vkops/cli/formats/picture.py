"""One image as its file holds it, whatever the format."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from vkops.dtypes import Array

Colour = Literal["grey", "inverted", "palette", "rgb", "cmyk", "lab"]


@dataclass(frozen=True)
class Picture:
    pixels: Array  # H x W x C. Bands may follow those of the colour.
    colour: Colour
    alpha: Literal["straight", "premultiplied"] | None = None  # The last band.
    palette: Array | None = None  # A row of RGB for each value.
    key: Any = None  # The clear colour, or each palette entry's opacity, as Pillow gives them.
    maximum: int | None = None  # If that is less than its type's.
    profile: bytes | None = None
    exif: dict[int, Any] = field(default_factory=dict)
    chunks: list[tuple[bytes, bytes]] = field(default_factory=list)  # PNG's, on colour and text.
    is_compressed: bool = True
    dropped: tuple[str, ...] = ()  # What the file says that no picture can.

    def upright(self, orientation: Any) -> Picture:
        """Given EXIF's number."""
        turn = orientation - 1 if orientation in range(1, 9) else 0
        pixels = self.pixels.swapaxes(0, 1) if turn > 3 else self.pixels
        down, across = (-1 if turn in flipped else 1 for flipped in ((2, 3, 6, 7), (1, 2, 5, 6)))
        return replace(self, pixels=pixels[::down, ::across])

    def in_colours(self) -> Picture:
        """Labels and colour keys do not survive blending."""
        pixels, key = self.pixels, self.key
        if pixels.dtype == bool:
            pixels = pixels * np.uint8(255)
        if self.palette is None:
            opacity = None if key is None else (pixels != key).any(2) * np.uint8(255)
            shown = replace(self, pixels=pixels, key=None)
        else:
            table = np.full(max(len(self.palette), 256), 255, np.uint8)
            if isinstance(key, bytes):
                table[: len(key)] = list(key)
            elif key is not None:
                table[key] = 0
            labels = self.pixels[..., 0].astype(np.uint16)
            opacity = None if key is None else table[labels]
            pixels = np.dstack([self.palette.take(labels, 0, mode="clip"), pixels[..., 1:]])
            shown = replace(self, pixels=pixels, colour="rgb", palette=None, key=None, maximum=None)
        if opacity is None:
            return shown
        return replace(shown, pixels=np.dstack([pixels, opacity]), alpha="straight")
