"""Writes a picture as a plain TIFF, and a stack or a microscope's image as an OME-TIFF."""

from __future__ import annotations

import math
import numbers
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE

from vkops.errors import ArgumentError
from vkops.io import units
from vkops.io.arrays import MappedFile
from vkops.io.look import DESCRIPTION, EXIF, SOFTWARE
from vkops.io.raster import Raster, Spacing, present
from vkops.io.tiff import geo, metadata

_IN_MEMORY = 256 << 20  # A larger picture is streamed, and so is not compressed.
_HELD = "spacing place names tints nodata palette inverted bands alpha key profile exif xmp"


def _is_plain(raster: Raster) -> bool:
    return raster.is_picture and not raster.is_calibrated


def lost(raster: Raster, name: str) -> list[str]:
    axes, spacing = raster.axes or "", {} if raster.place else raster.spacing
    if not axes.removesuffix("S").endswith("YX") or (
        raster.dtype == bool and not raster.is_picture
    ):
        raise ArgumentError(
            f"a TIFF cannot hold {raster.dtype} on the axes {axes}", fix="write a .zarr or a .npy"
        )
    said = {
        f"the scale of {axis}, whose unit is not known": own.unit not in units.SYMBOLS
        for axis, own in spacing.items()
        if own != Spacing() and axis != "C"
    }
    said["the scale of C"] = spacing.get("C", Spacing()) != Spacing()
    said["the origin of T"] = spacing.get("T", Spacing()).origin != 0
    said["its description"] = DESCRIPTION in raster.tags.exif and not _is_plain(raster)
    return [*present(said), *raster.meanings(beyond=_HELD)]


def _tag_options(raster: Raster) -> dict[str, Any]:
    """Return tifffile's options for the tags.

    The camera's settings join the main directory, as in TIFF/EP.
    """
    exif, extra = raster.tags.exif, geo.tags_for(raster)
    for code, value in (exif.get(EXIF, {}) | exif).items():
        if isinstance(value, str) and code not in (DESCRIPTION, SOFTWARE):
            extra.append((code, "s", 0, value.encode()))
        elif code in exif.get(EXIF, ()) and isinstance(value, int) and 0 <= value < 1 << 16:
            extra.append((code, "H", 1, value))
        elif code in exif.get(EXIF, ()) and isinstance(value, numbers.Real):
            extra.append((code, "d", 1, float(value)))
    if xmp := raster.tags.xmp:
        extra.append((metadata.XMP, "B", len(xmp), xmp))
    names = {"description": DESCRIPTION, "software": SOFTWARE}
    text = {name: str(exif[code]).encode() for name, code in names.items() if code in exif}
    return {"extratags": [(*tag, True) for tag in extra], **text}


def _look_options(raster: Raster) -> dict[str, Any]:
    look, palette, bands = raster.look, raster.look.palette, raster.sizes.get("S", 1)
    colour_bands = {"rgb": 3, "lab": 3, "cmyk": 4}.get(look.colour, 1)
    extras: list[int] = [EXTRASAMPLE.UNSPECIFIED] * (bands - colour_bands)
    if look.alpha:
        (extras[-1],) = (code for code, name in metadata.ALPHAS.items() if name == look.alpha)
    if palette is not None:
        palette = palette.astype(np.uint16) * (257 if palette.dtype == np.uint8 else 1)
        palette = np.pad(palette, [(0, (1 << 8 * raster.dtype.itemsize) - len(palette)), (0, 0)]).T
    is_last = (raster.axes or "").endswith("S")
    return {
        "photometric": metadata.PHOTOMETRICS[look.colour],
        "planarconfig": None if bands == 1 else "contig" if is_last else "separate",
        "extrasamples": extras,
        "colormap": palette,
        "iccprofile": look.profile,
    }


def _description_options(raster: Raster) -> dict[str, Any]:
    if not _is_plain(raster):
        is_ome = raster.dtype.name not in ("float16", "int64", "uint64")  # OME has none of those.
        return {"description": None, "metadata": metadata.describe(raster), "ome": is_ome}
    sides = [raster.spacing.get(axis, Spacing()) for axis in "XY"]
    sizes = [side.step * (units.ratio(side.unit, "centimeter") or 0) for side in sides]
    dots = {"resolution": [1 / x for x in sizes], "resolutionunit": 3} if all(sizes) else {}
    return {"metadata": None, "ome": False, **dots}


def _options(raster: Raster) -> dict[str, Any]:
    return _tag_options(raster) | _look_options(raster) | _description_options(raster)


def _write_from_memory(raster: Raster, path: Path) -> None:
    raster = raster.in_memory()
    raster = raster if raster.look.key is None else raster.in_colours()
    maximum = raster.look.maximum or 0
    bits = maximum.bit_length()
    is_packed = raster.look.palette is None and bits % 8 and maximum == 2**bits - 1
    is_packed = is_packed and _is_plain(raster)
    tifffile.imwrite(
        path,
        raster.values,
        bitspersample=bits if is_packed else None,
        compression="zlib" if raster.tags.is_compressed and not is_packed else None,
        **_options(raster),
    )


def write(raster: Raster, path: Path) -> None:
    shape, dtype = raster.shape, raster.dtype
    nbytes, is_mappable = (
        math.prod(shape) * dtype.itemsize,
        dtype.kind != "b" and raster.look.key is None,
    )
    if raster.is_picture and (nbytes <= _IN_MEMORY or not is_mappable):
        _write_from_memory(raster, path)
        return
    options: Any = _options(raster) | {"bigtiff": nbytes > 1 << 31}
    offset = tifffile.memmap(path, shape=shape, dtype=dtype, **options).offset
    values = MappedFile(path, offset, shape, dtype).reserved()
    raster.store(replace(raster, values=values, path=path))
