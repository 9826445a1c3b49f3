"""Reads a TIFF's one image, which is a picture if it has one page."""

from __future__ import annotations

import importlib
import importlib.util
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from vkops.dtypes import Array
from vkops.engine.sliced import chunks_of
from vkops.io.arrays import SPACE, MappedFile
from vkops.io.look import DESCRIPTION, EXIF, Look, Tags, tint_of, upright
from vkops.io.raster import LEVELS, Channel, Raster, Survey, present
from vkops.io.tiff import geo, metadata
from vkops.io.tiff.file import check_unmasked, files_of, opened, options_for, series_of

_PAGE_BYTES = 32 << 20  # A smaller page is decoded whole, and not strip by strip.
_NOT_IN_SPACE = {"A": "angles", "E": "wavelengths", "H": "lifetimes", "P": "phases", "R": "tiles"}


class _Signed:
    """The signed 16-bit values that ImageJ stores as unsigned ones."""

    dtype = np.dtype(np.int16)

    def __init__(self, stored: Any) -> None:
        self._stored, self.shape, self.chunks = stored, stored.shape, chunks_of(stored)

    def __getitem__(self, key: Any) -> Array:
        return (self._stored[key] ^ np.uint16(0x8000)).view(self.dtype)


def _is_plane(series: Any) -> bool:
    return series.size == series.keyframe.size and "Z" not in series.keyframe.axes


def survey(path: Path) -> Survey:
    with opened(path) as file:
        series = series_of(file)
        return Survey(series.nbytes // 4 if _is_plane(series) else None, files_of(file))


def _tags(page: Any) -> Tags:
    """Return a page's text, the camera's settings and its XMP."""
    text = {x.code: x.value for x in page.tags if x.dtype == 2 and isinstance(x.value, str)}
    if page.is_shaped or page.is_imagej or page.is_ome or page.is_svs:
        text.pop(DESCRIPTION, None)  # It gives the old size.
    camera = {}
    for name, value in page.tags.valueof(EXIF, {}).items():
        if code := tifffile.TIFF.EXIF_TAGS.get(name, None):
            is_fraction = np.shape(value) == (2,)
            camera[code] = value[0] / (value[1] or 1) if is_fraction else value
    xmp = page.tags.valueof(metadata.XMP)
    text.pop(metadata.XMP, None)
    return Tags(
        geo.portable(text) | ({EXIF: camera} if camera else {}),
        xmp.encode() if isinstance(xmp, str) else xmp and bytes(xmp),
        is_compressed=page.compression != 1,
    )


def _look(page: Any) -> Look:
    colour, bits, palette = metadata.colour_of(page), page.bitspersample, None
    if colour == "palette":
        palette = page.colormap.T
        if np.all((palette % 256 == 0) | (palette % 257 == 0)):
            palette = (palette >> 8).astype(np.uint8)
    is_packed = page.dtype.kind == "u" and np.ndim(bits) == 0 and bits % 8
    alpha = metadata.ALPHAS.get(page.extrasamples[-1]) if page.extrasamples else None
    return Look(colour, alpha, palette, None, 2**bits - 1 if is_packed else None, page.iccprofile)


def _axes(given: str) -> str | None:
    """Translate tifffile's letters. A plain stack is taken to lie along Z."""
    unnamed = [axis for axis in given if axis not in "TCS" + SPACE]
    if len(unnamed) == 1:
        given = given.replace(unnamed[0], "C" if unnamed[0] in _NOT_IN_SPACE else "Z")
    return given if len(unnamed) < 2 and len(set(given)) == len(given) else None


def _values(path: Path, file: Any, series: Any) -> Any:
    """Return a small plane's values, or an array that reads those of a larger image on demand."""
    page = series.keyframe
    if page.compression not in (1, 8, 32773, 32946, 34925):  # tifffile decodes these by itself.
        importlib.import_module("imagecodecs")
    if _is_plane(series) and page.nbytes <= _PAGE_BYTES:
        return series.asarray()
    if series.dataoffset is not None and not series.is_multifile:
        dtype = series.dtype.newbyteorder(file.byteorder)
        return MappedFile(path, series.dataoffset, series.shape, dtype).checked(path.stat().st_size)
    if _is_plane(series) and not importlib.util.find_spec("zarr"):
        return series.asarray()
    import zarr

    mode = "page" if not page.is_tiled and page.nbytes <= _PAGE_BYTES else None
    options = {"series": file.series.index(series), "level": 0, "chunkmode": mode}
    return zarr.open(tifffile.imread(path, aszarr=True, **options, **options_for(path)), mode="r")


def _untinted(raster: Raster) -> Raster:
    """Take away ImageJ's palette, which only tints a measured image's intensities for display."""
    assert raster.look.palette is not None
    look, tint = replace(raster.look, colour="grey", palette=None), tint_of(raster.look.palette)
    if tint and raster.sizes.get("C", 1) == 1:
        return replace(raster, look=look, channels=(Channel(colour=tint),))
    dropped = dict.fromkeys((*raster.dropped, "ImageJ's display colours"))
    return replace(raster, look=look, dropped=tuple(dropped))


def _upright(raster: Raster, orientation: int) -> Raster:
    if not raster.is_picture or raster.is_calibrated or raster.place:
        return replace(raster, dropped=(*raster.dropped, "its orientation tag"))
    pixels, tags = upright(raster.pixels, raster.tags, orientation)
    turned = {"X": "Y", "Y": "X"} if orientation > 4 else {}
    spacing = {turned.get(axis, axis): own for axis, own in raster.spacing.items()}
    return replace(raster.with_pixels(pixels), tags=tags, spacing=spacing)


def read(path: Path, near: Path | None) -> Raster:
    with opened(path) as file:
        series = series_of(file)
        check_unmasked(file)
        page, values, axes = series.keyframe, _values(path, file, series), _axes(series.axes)
        place, channels = geo.place_of(page), metadata.channels_of(file)
        spacing = place.spacing() if place else metadata.spacing_of(file, page)
        is_described = file.is_ome or file.is_imagej or file.is_svs or metadata.own_keys(file)
        said = {f"that an axis is of {x}": axis in series.axes for axis, x in _NOT_IN_SPACE.items()}
        said[LEVELS] = len(series.levels) > 1
        said["its world file"] = path.with_suffix(".tfw").exists() and not place
        is_picture = _is_plane(series) and axes in ("YX", "YXS", "SYX")
        raster = Raster(
            _Signed(values) if metadata.is_signed(file, page) else values,
            axes,
            spacing,
            place,
            channels,
            geo.nodata_of(page),
            look=_look(page),
            tags=_tags(page),
            is_picture=is_picture,
            is_calibrated=bool(is_described and (spacing or channels)),
            dropped=(*metadata.dropped(file, page), *present(said)),
        )
        is_tinted = file.is_imagej and (raster.is_calibrated or not is_picture)
        if is_tinted and raster.look.palette is not None:
            raster = _untinted(raster)
        orientation = page.tags.valueof("Orientation", 1)
        return raster if orientation == 1 else _upright(raster, orientation)
