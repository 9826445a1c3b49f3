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
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from vkops import dtypes
from vkops.dtypes import BOOL, Array
from vkops.errors import ArgumentError
from vkops.io.look import Colour, Look, Tags, upright
from vkops.io.raster import Raster, Survey, present

_DECODERS = {"PNG": "png_decode", "AVIF": "avif_decode", "JPEG2000": "jpeg2k_decode"}
_COLOURS: dict[str, Colour] = {"P": "palette", "CMYK": "cmyk"}
_KEPT_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"tEXt", b"zTXt", b"iTXt")
_TAG = ExifTags.Base
_STALE_TAGS = (_TAG.Orientation, _TAG.XResolution, _TAG.YResolution, _TAG.ResolutionUnit)
_QUALITY, _BAND_ROWS, _PNG_HEADER = 95, 256, 33
_SMALL = 4 << 20  # A picture of up to this many pixels is decoded in one piece.
_KEPT_SEGMENTS = {"COM": 0xFFFE, "APP13": 0xFFED}
_XMP_CHUNK = b"XML:com.adobe.xmp\0"
_XMP_IN_JPEG = 65504  # One segment holds no more.
_DEEP = {"PNG": ("uint16",), "JPEG2000": ("uint16", "int16", "int8"), "PPM": ("uint16",)}

Image.MAX_IMAGE_PIXELS = None  # These are the user's own files, and large ones are the point.


def _codecs() -> Any:
    return importlib.import_module("imagecodecs")


def survey(path: Path) -> Survey:
    with Image.open(path) as image:
        return Survey(image.width * image.height)


def _by_pillow(image: Image.Image) -> Array:
    """Decode a large image in bands, since Pillow makes two copies on the way to an array."""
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
    """Return the pixels, and what their decoder says of them."""
    key = image.info.get("transparency")
    if image.format == "PPM" and image.mode not in ("1", "F"):
        import netpbmfile

        with netpbmfile.NetpbmFile(path) as file:
            return file.asarray(), {"maximum": file.maxval}
    if image.format == "SGI" and path.read_bytes()[3] > 1:
        raise ArgumentError("no library here reads SGI's 16 bits whole", fix="convert it to TIFF")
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
    # The decoder does not report the depth, so the first channel's is read here.
    bits = data[data.index(b"pixi") + 9] if image.format == "AVIF" else 0
    decode = getattr(_codecs(), _DECODERS[image.format])
    return decode(data), {"maximum": 2**bits - 1 if bits > 8 else None}


def _tags(path: Path, image: Any, exif: Image.Exif) -> Tags:
    nested = {tag: exif.get_ifd(tag) for tag in (_TAG.ExifOffset, _TAG.GPSInfo) if tag in exif}
    chunks = _png_chunks(path) if image.format == "PNG" else []
    segments = (
        struct.pack(">2H", _KEPT_SEGMENTS[name], len(data) + 2) + data
        for name, data in getattr(image, "applist", ())
        if name in _KEPT_SEGMENTS
    )
    xmp = image.info.get("xmp")
    return Tags(
        {tag: value for tag, value in exif.items() if tag not in _STALE_TAGS} | nested,
        xmp,
        tuple(chunk for chunk in chunks if not (xmp and chunk[1].startswith(_XMP_CHUNK))),
        b"".join(segments),
    )


def read(path: Path, near: Path | None) -> Raster:
    with Image.open(path) as image:
        # MPO is a JPEG and its preview.
        if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:
            raise ArgumentError("it has several frames", fix="save them apart, or as a TIFF stack")
        exif = Image.Image.getexif(image)  # PNG's own method would decode the pixels.
        pixels, details = _decode(path, image)
        pixels = np.atleast_3d(pixels).astype(dtypes.native(pixels.dtype), copy=False)
        colour = _COLOURS.get(image.mode, "rgb" if pixels.shape[2] > 2 else "grey")
        alpha: Any = "straight" if pixels.shape[2] in (2, 4) and colour != "cmyk" else None
        look = Look(colour, alpha, profile=image.info.get("icc_profile"), **details)
        pixels, tags = upright(pixels, _tags(path, image, exif), exif.get(_TAG.Orientation))
    return Raster(pixels, look=look, tags=tags, is_picture=True).with_pixels(pixels)


def _exif(tags: dict[int, Any]) -> bytes:
    """Encode the tags, leaving out any whose value is not of its type."""
    kept = Image.Exif()
    for tag, value in tags.items():
        with suppress(TypeError, ValueError, AttributeError, struct.error):
            (alone := Image.Exif())[tag] = value
            alone.tobytes()
            kept[tag] = value
    return kept.tobytes() if kept else b""


def _write_png(picture: Raster, pixels: Array, path: Path) -> None:
    look, tags, chunks = picture.look, picture.tags, [*picture.tags.chunks]
    chunks += [(b"iCCP", b"ICC\0\0" + zlib.compress(look.profile))] if look.profile else []
    chunks += [(b"eXIf", _exif(tags.exif)[6:])] if tags.exif else []
    chunks += [(b"iTXt", _XMP_CHUNK + bytes(4) + tags.xmp)] if tags.xmp else []
    if pixels.itemsize > 1 and pixels.ndim > 2:
        data = _codecs().png_encode(pixels)
    else:
        _as_pillow(look, pixels).save(saved := io.BytesIO(), "PNG", transparency=look.key)
        data = saved.getvalue()
    with path.open("wb") as file:
        file.write(data[:_PNG_HEADER])
        for chunk in chunks:
            PngImagePlugin.putchunk(file, *chunk)
        file.write(memoryview(data)[_PNG_HEADER:])


def _as_pillow(look: Look, pixels: Array) -> Image.Image:
    if look.colour == "cmyk":
        return Image.frombytes("CMYK", pixels.shape[1::-1], pixels.tobytes())
    image = Image.fromarray(pixels)
    if look.palette is not None:
        image.putpalette(look.palette.tobytes())
    return image


def _kind(name: str) -> str:
    # Pillow imports all its formats to list them, and has the common ones already.
    suffix = Path(name).suffix.lower()
    return Image.EXTENSION.get(suffix) or Image.registered_extensions().get(suffix, "PNG")


def _holds(kind: str, picture: Raster) -> bool:
    look, deep = picture.look, _DEEP.get(kind, ())
    bands = picture.sizes.get("S", 1) - bool(look.alpha)
    if kind == "AVIF" and (look.maximum or 1 << 16) < 1 << 12:
        deep = ("uint16",)
    if picture.dtype not in ("uint8", "bool", *deep) or look.alpha == "premultiplied":
        return False
    if look.colour == "cmyk":
        return kind == "JPEG" and bands == 4
    if look.palette is not None:
        return look.palette.dtype == np.uint8 and not look.alpha
    has_room = not (look.alpha and kind in ("PPM", "BMP", "GIF", "JPEG"))
    return has_room and bands == {"grey": 1, "inverted": 1, "rgb": 3}.get(look.colour)


def _refusal(kind: str, picture: Raster) -> ArgumentError:
    return ArgumentError(
        f"{kind} cannot hold its {picture.sizes.get('S', 1)} bands of {picture.dtype}",
        fix="write a .png or a .tif" if _holds("PNG", picture) else "write a .tif",
    )


def _needs_colours(kind: str, picture: Raster) -> bool:
    """Return whether the format has no room for the picture's palette, key or single bits."""
    key = picture.look.key
    keeps_key = kind == "PNG" or key is None or (kind == "GIF" and isinstance(key, int))
    is_indexed = picture.look.palette is not None and kind not in ("PNG", "GIF", "BMP")
    return is_indexed or not keeps_key or (picture.dtype == BOOL and kind in ("JPEG2000", "AVIF"))


def _is_raw_avif(kind: str, picture: Raster) -> bool:
    """Pillow writes no deep or lossless AVIF, and the encoder that does writes no tags."""
    return kind == "AVIF" and (not picture.is_blended or picture.dtype == np.uint16)


def _fits_xmp(kind: str, picture: Raster) -> bool:
    return kind != "JPEG" or len(picture.tags.xmp or b"") <= _XMP_IN_JPEG


def lost(picture: Raster, name: str) -> list[str]:
    if not picture.is_picture:
        raise ArgumentError(f"{name} cannot hold a volume", fix="write a .tif, a .zarr or a .npy")
    kind = _kind(name)
    is_tagged = kind in ("PNG", "JPEG", "WEBP", "AVIF") and not _is_raw_avif(kind, picture)
    held = {
        "palette inverted bands alpha key": True,  # These are converted, or refused.
        "profile exif": is_tagged,
        "xmp": is_tagged and _fits_xmp(kind, picture),
        "chunks": kind == "PNG",
        "segments": kind == "JPEG",
    }
    return picture.meanings(beyond=" ".join(present(held)))


def write(picture: Raster, path: Path) -> None:
    kind, picture = _kind(path.name), picture.in_memory()
    picture = picture.in_colours() if _needs_colours(kind, picture) else picture
    if not _holds(kind, picture):
        raise _refusal(kind, picture)
    look, tags, dtype = picture.look, picture.tags, picture.dtype
    pixels = np.ascontiguousarray(~picture.values if look.colour == "inverted" else picture.values)
    if kind == "PNG":
        _write_png(picture, pixels, path)
    elif kind == "PPM" and dtype != BOOL:
        import netpbmfile

        most = look.maximum or np.iinfo(dtype).max
        netpbmfile.imwrite(path, pixels, magicnumber="P6" if pixels.ndim > 2 else "P5", maxval=most)
    elif kind == "JPEG2000":
        container = "j2k" if path.suffix.lower() in (".j2k", ".j2c") else "jp2"
        path.write_bytes(_codecs().jpeg2k_encode(pixels, 0, codecformat=container))
    elif _is_raw_avif(kind, picture):
        level, bits = _QUALITY if picture.is_blended else 100, (look.maximum or 255).bit_length()
        path.write_bytes(_codecs().avif_encode(pixels, level, bitspersample=max(bits, 8)))
    else:
        details = {"icc_profile": look.profile, "exif": _exif(tags.exif), "extra": tags.segments}
        details |= {"xmp": tags.xmp} if tags.xmp and _fits_xmp(kind, picture) else {}
        details |= {"transparency": look.key} if look.key is not None else {}
        # Optimising a GIF would renumber its palette.
        options = {"quality": _QUALITY, "exact": True, "optimize": False}
        try:
            image = _as_pillow(look, pixels)
            image.save(path, kind, lossless=not picture.is_blended, **details, **options)
        except OSError as error:
            raise _refusal(kind, picture) if "cannot write mode" in str(error) else error from None
