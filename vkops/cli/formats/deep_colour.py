"""Colour images of 16 bits a channel, which Pillow would cut to 8 and cannot write."""

from __future__ import annotations

import struct
import sys
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin

from vkops.dtypes import Array
from vkops.errors import ArgumentError

_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_PNG_COLOUR_TYPES = {2: 4, 3: 2, 4: 6}  # By the number of channels.


def _raw_mode(tile: Any) -> str:
    return str(tile[3][0] if isinstance(tile[3], tuple) else tile[3])


def is_deep(image: Any) -> bool:
    """Asked before the image is loaded."""
    if (
        image.format == "PPM"
        and image.mode == "RGB"
        and image.tile[0][0] != "raw"
        and image.tile[0][3][-1] > 255
    ):
        raise ArgumentError("Pillow would cut this PPM's 16 bits to 8; convert it to PNG or TIFF")
    coloured = image.format in ("PNG", "TIFF") and image.mode in ("RGB", "RGBA", "CMYK")
    return coloured and ";16" in _raw_mode(image.tile[0])


def _decode(path: Path, rename: Any) -> Array:
    with path.open("rb") as file, Image.open(file) as image:
        tiles: Any = image.tile
        for position, tile in enumerate(tiles):
            mode = rename(_raw_mode(tile))
            tiles[position] = tile._replace(
                args=(mode, *tile[3][1:]) if isinstance(tile[3], tuple) else mode
            )
        return np.asarray(ImageOps.exif_transpose(image))


def read(path: Path) -> Array:
    """Pillow keeps each sample's high byte. Told the other byte order, it keeps the low one."""
    with path.open("rb") as file, Image.open(file) as image:
        is_grey = _raw_mode(image.tile[0]) == "LA;16B"
    if is_grey:
        return _decode(path, lambda _: "RGBA").view(">u2")
    low = _decode(path, lambda mode: mode[:-1] + _OTHER_ORDER[mode[-1]])
    return _decode(path, str).astype(np.uint16) << 8 | low


def _png(pixels: Array, profile: bytes | None) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    height, width, channels = pixels.shape
    header = struct.pack(">2I5B", width, height, 16, _PNG_COLOUR_TYPES[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.tobytes() for row in pixels.astype(">u2"))
    chunks = [chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")]
    if profile:
        chunks.insert(1, chunk(b"iCCP", b"ICC\0\0" + zlib.compress(profile)))
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def _tiff(pixels: Array, is_cmyk: bool, profile: bytes | None) -> bytes:
    height, width, channels = pixels.shape
    names, tags = TiffImagePlugin, TiffImagePlugin.ImageFileDirectory_v2(prefix=b"II")
    tags[names.IMAGEWIDTH], tags[names.IMAGELENGTH], tags[names.ROWSPERSTRIP] = (
        width,
        height,
        height,
    )
    tags[names.SAMPLESPERPIXEL], tags[names.BITSPERSAMPLE] = channels, (16,) * channels
    tags[names.PHOTOMETRIC_INTERPRETATION] = 5 if is_cmyk else 1 if channels == 2 else 2
    # Pillow counts a strip's offset from the end of the directory.
    tags[names.STRIPOFFSETS], tags[names.STRIPBYTECOUNTS] = 0, pixels.nbytes
    if channels != 3 and not is_cmyk:
        tags[names.EXTRASAMPLES] = 2  # Alpha, not premultiplied.
    if profile:
        tags[names.ICCPROFILE] = profile
    return b"II*\0" + struct.pack("<I", 8) + tags.tobytes(8) + pixels.astype("<u2").tobytes()


def write(pixels: Array, like: Image.Image, path: Path, kind: str) -> None:
    profile, is_cmyk = like.info.get("icc_profile"), like.mode == "CMYK"
    if kind != "TIFF" and (kind != "PNG" or is_cmyk):
        raise ArgumentError(f"{kind} cannot hold its 16-bit {like.mode}; write a .tif")
    path.write_bytes(_png(pixels, profile) if kind == "PNG" else _tiff(pixels, is_cmyk, profile))
