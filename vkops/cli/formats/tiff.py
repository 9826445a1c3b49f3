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
from vkops.cli.formats.tiff_metadata import COLOURS, colour_of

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
    if (
        page.is_shaped or page.is_imagej or page.is_ome or page.is_svs
    ):  # The description gives the old size.
        tags.pop(DESCRIPTION, None)
    settings = page.tags.valueof(_EXIF, {}).items()
    known = {tifffile.TIFF.EXIF_TAGS.get(name, None): value for name, value in settings}
    camera = {
        code: v[0] / (v[1] or 1) if np.shape(v) == (2,) else v for code, v in known.items() if code
    }
    return tags | ({_EXIF: camera} if camera else {})


def read(path: Path) -> Picture:
    with opened(path) as file:
        page = series_of(file).keyframe
        pixels, bits, colour = np.atleast_3d(page.asarray()), page.bitspersample, colour_of(page)
        pixels = (pixels ^ 0x8000).view(np.int16) if metadata.is_signed(file, page) else pixels
        is_calibrated = (file.is_ome or file.is_imagej or file.is_svs) and metadata.spacing_of(
            file, page
        )
        lost = ["its pixels' size"] * bool(is_calibrated) + ["its channel's name"] * bool(
            metadata.channels_of(file)
        )
        palette = page.colormap.T if colour == "palette" else None
        if palette is not None and np.all((palette % 256 == 0) | (palette % 257 == 0)):
            palette = (palette >> 8).astype(np.uint8)
        return Picture(
            np.moveaxis(pixels, 0, 2) if page.axes == "SYX" else pixels,
            colour,
            _ALPHAS.get(page.extrasamples[-1]) if page.extrasamples else None,
            palette,
            maximum=2**bits - 1
            if pixels.dtype.kind == "u" and np.ndim(bits) == 0 and bits % 8
            else None,
            profile=page.iccprofile,
            exif=tags_of(page),
            dropped=(*lost, *metadata.dropped(file, page)),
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
    extras: list[int] = [EXTRASAMPLE.UNSPECIFIED] * (
        bands - {"rgb": 3, "lab": 3, "cmyk": 4}.get(picture.colour, 1)
    )
    if picture.alpha:
        (extras[-1],) = (code for code, name in _ALPHAS.items() if name == picture.alpha)
    if palette is not None:
        palette = palette.astype(np.uint16) * (257 if palette.dtype == np.uint8 else 1)
        palette = np.pad(palette, [(0, (1 << 8 * pixels.itemsize) - len(palette)), (0, 0)]).T
    is_packed = palette is None and bits % 8 and picture.maximum == 2**bits - 1
    tifffile.imwrite(
        path,
        pixels[..., 0] if bands == 1 else pixels,
        photometric=next(code for code, name in COLOURS.items() if name == picture.colour),
        planarconfig="contig" if bands > 1 else None,
        extrasamples=extras,
        colormap=palette,
        bitspersample=bits if is_packed else None,
        compression="zlib" if picture.is_compressed and not is_packed else None,
        iccprofile=picture.profile,
        metadata=None,
        **tag_options(picture.exif),
    )
