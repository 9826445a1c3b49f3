"""How a picture's values are shown, and the tags that travel with it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from vkops.dtypes import Array

Colour = Literal["grey", "inverted", "palette", "rgb", "cmyk", "lab"]
DESCRIPTION, SOFTWARE, DATE, EXIF = 270, 305, 306, 34665  # TIFF and EXIF share these tags.
_XMP_ORIENTATION = re.compile(rb"""(tiff:Orientation(?:\s*=\s*["']|>))\d""")


@dataclass(frozen=True)
class Look:
    colour: Colour = "grey"  # More bands may follow those of the colour.
    alpha: Literal["straight", "premultiplied"] | None = None  # It is the last band.
    palette: Array | None = None  # It has a row of RGB for each value.
    key: Any = None  # It is the clear colour, or each palette entry's opacity, as in Pillow.
    maximum: int | None = None  # It is given only if it is less than the type's.
    profile: bytes | None = None


@dataclass(frozen=True)
class Tags:
    exif: dict[int, Any] = field(default_factory=dict)
    xmp: bytes | None = None
    chunks: tuple[tuple[bytes, bytes], ...] = ()  # These are PNG's, on colour and text.
    segments: bytes = b""  # These are JPEG's, with comments and IPTC captions.
    is_compressed: bool = True


def upright(pixels: Array, tags: Tags, orientation: Any) -> tuple[Array, Tags]:
    """Turn pixels as EXIF's number says. The tags then no longer ask for the turn."""
    if orientation is None:
        return pixels, tags
    turn = orientation - 1 if orientation in range(1, 9) else 0
    pixels = pixels.swapaxes(0, 1) if turn > 3 else pixels
    down, across = (-1 if turn in flipped else 1 for flipped in ((2, 3, 6, 7), (1, 2, 5, 6)))
    xmp = tags.xmp and _XMP_ORIENTATION.sub(rb"\g<1>1", tags.xmp)
    return pixels[::down, ::across], replace(tags, xmp=xmp)


def tint_of(palette: Array) -> str | None:
    """Return the colour as RRGGBB, if a palette only runs evenly from black to that colour."""
    table = palette if palette.dtype == np.uint8 else palette >> 8
    ramp = np.linspace(0, table[-1], len(table))
    is_ramp = len(table) >= 256 and table[-1].any() and abs(table - ramp).max() <= 1
    return bytes(table[-1].tolist()).hex().upper() if is_ramp else None


def in_colours(pixels: Array, look: Look) -> tuple[Array, Look]:
    """Turn a palette into RGB and a colour key into alpha, since neither survives blending."""
    key, stored = look.key, pixels
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    if look.palette is None:
        opacity = None if key is None else (pixels != key).any(2) * np.uint8(255)
        look = replace(look, key=None)
    else:
        table = np.full(max(len(look.palette), 256), 255, np.uint8)
        if isinstance(key, bytes):
            table[: len(key)] = list(key)
        elif key is not None:
            table[key] = 0
        labels = stored[..., 0].astype(np.uint16)
        opacity = None if key is None else table[labels]
        pixels = np.dstack([look.palette.take(labels, 0, mode="clip"), pixels[..., 1:]])
        look = replace(look, colour="rgb", palette=None, key=None, maximum=None)
    if opacity is None:
        return pixels, look
    if pixels.dtype == np.uint16:
        opacity = opacity * np.uint16(257)
    return np.dstack([pixels, opacity]), replace(look, alpha="straight")
