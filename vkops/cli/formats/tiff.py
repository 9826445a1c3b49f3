"""A TIFF of one page, as a picture."""

from __future__ import annotations

import numbers
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE

from vkops.cli.formats import tiff_metadata as metadata
from vkops.cli.formats.picture import Picture
from vkops.cli.formats.tiff_file import DESCRIPTION, opened, series_of
from vkops.cli.formats.tiff_metadata import PHOTOMETRICS, colour_of
from vkops.cli.formats.volume import present
from vkops.dtypes import Array

_ALPHAS: dict[int, Any] = {
    EXTRASAMPLE.ASSOCALPHA: "premultiplied",
    EXTRASAMPLE.UNASSALPHA: "straight",
}
_SOFTWARE, _EXIF = 305, 34665


def pixel_count(path: Path) -> int:
    with opened(path) as file:
        return int(series_of(file).nbytes // 4)


def tags_of(page: Any) -> dict[int, Any]:
    """Its text, and the camera's settings."""
    tags = {
        tag.code: tag.value for tag in page.tags if tag.dtype == 2 and isinstance(tag.value, str)
    }
    if page.is_shaped or page.is_imagej or page.is_ome or page.is_svs:
        tags.pop(DESCRIPTION, None)  # It gives the old size.
    camera = {}
    for name, value in page.tags.valueof(_EXIF, {}).items():
        if code := tifffile.TIFF.EXIF_TAGS.get(name, None):
            is_fraction = np.shape(value) == (2,)
            camera[code] = value[0] / (value[1] or 1) if is_fraction else value
    return tags | ({_EXIF: camera} if camera else {})


def _palette(page: Any) -> Array:
    """In bytes, if that is all that it holds."""
    table = page.colormap.T
    is_bytes = np.all((table % 256 == 0) | (table % 257 == 0))
    return (table >> 8).astype(np.uint8) if is_bytes else table


def read(path: Path) -> Picture:
    with opened(path) as file:
        page = series_of(file).keyframe
        pixels, bits, colour = np.atleast_3d(page.asarray()), page.bitspersample, colour_of(page)
        if metadata.is_signed(file, page):
            pixels = (pixels ^ 0x8000).view(np.int16)
        is_packed = pixels.dtype.kind == "u" and np.ndim(bits) == 0 and bits % 8
        said = {
            "its pixels' size": metadata.spacing_of(file, page),
            "its channel's name": metadata.channels_of(file),
        }
        return Picture(
            np.moveaxis(pixels, 0, 2) if page.axes == "SYX" else pixels,
            colour,
            _ALPHAS.get(page.extrasamples[-1]) if page.extrasamples else None,
            _palette(page) if colour == "palette" else None,
            maximum=2**bits - 1 if is_packed else None,
            profile=page.iccprofile,
            exif=tags_of(page),
            dropped=(*present(said), *metadata.dropped(file, page)),
            is_compressed=page.compression != 1,
        ).upright(page.tags.valueof("Orientation"))


def tag_options(exif: dict[int, Any]) -> dict[str, Any]:
    """The camera's settings join the main directory, as in TIFF/EP."""
    extra: list[tuple[Any, ...]] = []
    for code, value in (exif.get(_EXIF, {}) | exif).items():
        if isinstance(value, str) and code not in (DESCRIPTION, _SOFTWARE):
            extra.append((code, "s", 0, value.encode()))
        elif code in exif.get(_EXIF, ()) and isinstance(value, int) and 0 <= value < 1 << 16:
            extra.append((code, "H", 1, value))
        elif code in exif.get(_EXIF, ()) and isinstance(value, numbers.Real):
            extra.append((code, "d", 1, float(value)))
    text = {
        name: str(exif[code]).encode()
        for name, code in (("description", DESCRIPTION), ("software", _SOFTWARE))
        if code in exif
    }
    return {"extratags": [(*tag, True) for tag in extra], **text}


def write(picture: Picture, path: Path) -> None:
    picture = picture if picture.key is None else picture.in_colours()
    pixels, palette = picture.pixels, picture.palette
    bands, bits = pixels.shape[2], (picture.maximum or 0).bit_length()
    colour_bands = {"rgb": 3, "lab": 3, "cmyk": 4}.get(picture.colour, 1)
    extras: list[int] = [EXTRASAMPLE.UNSPECIFIED] * (bands - colour_bands)
    if picture.alpha:
        (extras[-1],) = (code for code, name in _ALPHAS.items() if name == picture.alpha)
    if palette is not None:
        palette = palette.astype(np.uint16) * (257 if palette.dtype == np.uint8 else 1)
        palette = np.pad(palette, [(0, (1 << 8 * pixels.itemsize) - len(palette)), (0, 0)]).T
    is_packed = palette is None and bits % 8 and picture.maximum == 2**bits - 1
    tifffile.imwrite(
        path,
        pixels[..., 0] if bands == 1 else pixels,
        photometric=PHOTOMETRICS[picture.colour],
        planarconfig="contig" if bands > 1 else None,
        extrasamples=extras,
        colormap=palette,
        bitspersample=bits if is_packed else None,
        compression="zlib" if picture.is_compressed and not is_packed else None,
        iccprofile=picture.profile,
        metadata=None,
        **tag_options(picture.exif),
    )
