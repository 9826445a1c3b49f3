"""Image files other than TIFF.

Pillow names the format and reads its metadata. It would cut deep pixels to 8 bits and rescale
Netpbm's, so those have decoders of their own, which are imported when they are first needed.
"""

from __future__ import annotations

import importlib
import io
import struct
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from vkops import dtypes
from vkops.cli.formats.picture import Colour, Picture
from vkops.cli.formats.volume import present
from vkops.dtypes import BOOL, Array
from vkops.errors import ArgumentError

_DECODERS = {"PNG": "png_decode", "AVIF": "avif_decode", "JPEG2000": "jpeg2k_decode"}
_COLOURS: dict[str, Colour] = {"P": "palette", "CMYK": "cmyk"}
_KEPT_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"tEXt", b"zTXt", b"iTXt")
_TAG = ExifTags.Base
_STALE_TAGS = (_TAG.Orientation, _TAG.XResolution, _TAG.YResolution, _TAG.ResolutionUnit)
_QUALITY, _BAND_ROWS, _PNG_HEADER = 95, 256, 33
_SMALL = 4 << 20  # Pixels.

Image.MAX_IMAGE_PIXELS = None  # These are the user's own files, and large ones are the point.


def _codecs() -> Any:
    return importlib.import_module("imagecodecs")


def pixel_count(path: Path) -> int:
    with Image.open(path) as image:
        return image.width * image.height


def _by_pillow(image: Image.Image) -> Array:
    """In bands, since Pillow makes two copies on the way to an array."""
    if image.width * image.height <= _SMALL and image.mode != "1":
        return np.asarray(image)
    row = np.asarray(Image.new(image.mode, (image.width, 1)))
    pixels = np.empty((image.height, *row.shape[1:]), dtypes.native(row.dtype))
    if image.format == "PNG" and image.mode in ("L", "RGBA"):
        # Pillow lays these out as NumPy does, so it can decode into the array and hold no copy.
        image.im = Image.frombuffer(image.mode, image.size, pixels, "raw", image.mode, 0, 1).im
    for top in range(0, image.height, _BAND_ROWS):
        band = image.crop((0, top, image.width, min(top + _BAND_ROWS, image.height)))
        pixels[top : top + _BAND_ROWS] = np.asarray(band) != 0 if image.mode == "1" else band
    return pixels


def _png_chunks(path: Path) -> list[tuple[bytes, bytes]]:
    found = []
    with path.open("rb") as file:
        file.seek(_PNG_HEADER)
        stream = PngImagePlugin.ChunkStream(file)
        while (chunk := stream.read())[0] != b"IEND":
            if chunk[0] in _KEPT_CHUNKS:
                found.append((chunk[0], file.read(chunk[2])))
            file.seek(chunk[1] + chunk[2] + 4)
    return found


def _decode(path: Path, image: Any) -> tuple[Array, dict[str, Any]]:
    """The pixels, and what their decoder says of them."""
    key = image.info.get("transparency")
    if image.format == "PPM" and image.mode not in ("1", "F"):
        import netpbmfile

        with netpbmfile.NetpbmFile(path) as file:
            return file.asarray(), {"maximum": file.maxval}
    if image.format == "SGI" and path.read_bytes()[3] > 1:
        raise ArgumentError("no library here reads SGI's 16 bits whole; convert it to TIFF")
    has_labels = image.mode in ("P", "1") or (key is not None and image.tile[0].args == image.mode)
    # Of a PNG, Pillow keeps all but 16-bit colour, and a key of another depth than its own.
    is_whole = (
        image.format == "PNG"
        and key is None
        and (image.mode == "I;16" or ";16" not in image.tile[0].args)
    )
    if image.format not in _DECODERS or has_labels or is_whole:
        table = image.getpalette() if image.mode == "P" else None
        palette = table and np.array(table, np.uint8).reshape(-1, 3)
        return _by_pillow(image), {"palette": palette, "key": key}
    data = path.read_bytes()
    # The first channel's depth, which the decoder does not report.
    bits = data[data.index(b"pixi") + 9] if image.format == "AVIF" else 0
    decode = getattr(_codecs(), _DECODERS[image.format])
    return decode(data), {"maximum": 2**bits - 1 if bits > 8 else None}


def read(path: Path) -> Picture:
    with Image.open(path) as image:
        # MPO is a JPEG and its preview.
        if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:
            raise ArgumentError("it has several frames; save them apart, or as a TIFF stack")
        exif = Image.Image.getexif(image)  # PNG's own would decode the pixels.
        pixels, details = _decode(path, image)
        pixels = np.atleast_3d(pixels).astype(dtypes.native(pixels.dtype), copy=False)
        colour = _COLOURS.get(image.mode, "rgb" if pixels.shape[2] > 2 else "grey")
        nested = {tag: exif.get_ifd(tag) for tag in (_TAG.ExifOffset, _TAG.GPSInfo) if tag in exif}
        return Picture(
            pixels,
            colour,
            "straight" if pixels.shape[2] in (2, 4) and colour != "cmyk" else None,
            profile=image.info.get("icc_profile"),
            exif={tag: value for tag, value in exif.items() if tag not in _STALE_TAGS} | nested,
            chunks=_png_chunks(path) if image.format == "PNG" else [],
            **details,
        ).upright(exif.get(_TAG.Orientation))


def _exif(tags: dict[int, Any]) -> bytes:
    """Without any tag whose value is not of its type."""
    kept = Image.Exif()
    for tag, value in tags.items():
        with suppress(TypeError, ValueError, AttributeError, struct.error):
            (alone := Image.Exif())[tag] = value
            alone.tobytes()
            kept[tag] = value
    return kept.tobytes() if kept else b""


def _write_png(picture: Picture, pixels: Array, path: Path) -> None:
    chunks = [*picture.chunks]
    chunks += [(b"iCCP", b"ICC\0\0" + zlib.compress(picture.profile))] if picture.profile else []
    chunks += [(b"eXIf", _exif(picture.exif)[6:])] if picture.exif else []
    if pixels.itemsize > 1 and pixels.ndim > 2:
        data = _codecs().png_encode(pixels)
    else:
        _as_pillow(picture, pixels).save(saved := io.BytesIO(), "PNG", transparency=picture.key)
        data = saved.getvalue()
    with path.open("wb") as file:
        file.write(data[:_PNG_HEADER])
        for chunk in chunks:
            PngImagePlugin.putchunk(file, *chunk)
        file.write(memoryview(data)[_PNG_HEADER:])


def _as_pillow(picture: Picture, pixels: Array) -> Image.Image:
    if picture.colour == "cmyk":
        return Image.frombytes("CMYK", pixels.shape[1::-1], pixels.tobytes())
    image = Image.fromarray(pixels)
    if picture.palette is not None:
        image.putpalette(picture.palette.tobytes())
    return image


def _holds(kind: str, picture: Picture) -> bool:
    dtype, bands = picture.pixels.dtype, picture.pixels.shape[2] - bool(picture.alpha)
    deep = {"PNG": ("uint16",), "JPEG2000": ("uint16", "int16", "int8"), "PPM": ("uint16",)}
    deep["AVIF"] = ("uint16",) if (picture.maximum or 1 << 16) < 1 << 12 else ()
    if dtype not in ("uint8", "bool", *deep.get(kind, ())) or picture.alpha == "premultiplied":
        return False
    if picture.colour == "cmyk":
        return kind == "JPEG" and bands == 4
    if picture.palette is not None:
        return picture.palette.dtype == np.uint8 and not picture.alpha
    has_room = not (picture.alpha and kind in ("PPM", "BMP", "GIF"))
    return has_room and bands == {"grey": 1, "inverted": 1, "rgb": 3}.get(picture.colour)


def write(picture: Picture, path: Path, suffix: str, is_lossless: bool) -> list[str]:
    """Returns what the format cannot say of the values."""
    # Pillow imports all its formats to list them, and has the common ones already.
    kind = Image.EXTENSION.get(suffix) or Image.registered_extensions().get(suffix, "PNG")
    has_table, key = picture.palette is not None, picture.key
    keeps_key = kind == "PNG" or key is None or (kind == "GIF" and isinstance(key, int))
    is_indexed = has_table and kind not in ("PNG", "GIF", "BMP")
    if (
        is_indexed
        or not keeps_key
        or (picture.pixels.dtype == BOOL and kind in ("JPEG2000", "AVIF"))
    ):
        picture = picture.in_colours()
    bands, dtype = picture.pixels.shape[2], picture.pixels.dtype
    fix = "a .png or a .tif" if _holds("PNG", picture) else "a .tif"
    refusal = ArgumentError(f"{kind} cannot hold its {bands} bands of {dtype}; write {fix}")
    if not _holds(kind, picture):
        raise refusal
    if picture.colour == "inverted":
        picture = replace(picture, pixels=~picture.pixels)
    pixels = np.ascontiguousarray(picture.pixels[..., 0] if bands == 1 else picture.pixels)
    keeps_profile = kind in ("PNG", "JPEG", "WEBP", "AVIF")
    if kind == "PNG":
        _write_png(picture, pixels, path)
    elif kind == "PPM" and dtype != BOOL:
        import netpbmfile

        most = picture.maximum or np.iinfo(dtype).max
        netpbmfile.imwrite(path, pixels, magicnumber="P5" if bands == 1 else "P6", maxval=most)
    elif kind == "JPEG2000":
        container = "j2k" if suffix in (".j2k", ".j2c") else "jp2"
        path.write_bytes(_codecs().jpeg2k_encode(pixels, 0, codecformat=container))
    elif kind == "AVIF" and (is_lossless or dtype != np.uint8):
        level, bits = 100 if is_lossless else _QUALITY, (picture.maximum or 255).bit_length()
        path.write_bytes(_codecs().avif_encode(pixels, level, bitspersample=max(bits, 8)))
        keeps_profile = False
    else:
        details = {"icc_profile": picture.profile, "exif": _exif(picture.exif)}
        details |= {"transparency": picture.key} if picture.key is not None else {}
        # Optimising a GIF would renumber its palette.
        options = {"quality": _QUALITY, "lossless": is_lossless, "exact": True, "optimize": False}
        try:
            _as_pillow(picture, pixels).save(path, kind, **details, **options)
        except OSError as error:
            raise refusal if "cannot write mode" in str(error) else error from None
    return present({"its ICC profile": picture.profile and not keeps_profile})
