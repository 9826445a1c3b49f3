"""A TIFF stack, or a measured plane, as a volume."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from vkops.cli.formats import tiff_metadata as metadata, units
from vkops.cli.formats.picture import Colour
from vkops.cli.formats.tiff import tag_options, tags_of
from vkops.cli.formats.tiff_file import opened, options_for, series_of
from vkops.cli.formats.tiff_metadata import PHOTOMETRICS, colour_of
from vkops.cli.formats.volume import SPACE, MappedFile, Spacing, Volume, present
from vkops.dtypes import Array, DType, Shape
from vkops.engine.sliced import chunks_of
from vkops.errors import ArgumentError

_PAGE_BYTES = 32 << 20  # A smaller page is decoded whole, and not strip by strip.
_NOT_IN_SPACE = {"A": "angles", "E": "wavelengths", "H": "lifetimes", "P": "phases", "R": "tiles"}


class _Signed:
    """ImageJ's signed 16 bits."""

    dtype = np.dtype(np.int16)

    def __init__(self, stored: Any) -> None:
        self._stored, self.shape, self.chunks = stored, stored.shape, chunks_of(stored)

    def __getitem__(self, key: Any) -> Array:
        return (self._stored[key] ^ np.uint16(0x8000)).view(self.dtype)


def is_stack(path: Path) -> bool:
    with opened(path) as file:
        series = series_of(file)
        return bool(series.size > series.keyframe.size)


def is_measured(path: Path) -> bool:
    """Whether it is a slide, or a microscope's plane of one band, whose pixels have a size."""
    with opened(path) as file:
        page = series_of(file).keyframe
        is_plane = page.ndim == 2 and colour_of(page) == "grey"
        is_described = file.is_ome or file.is_imagej or metadata.own_keys(file)
        may_be = file.is_svs or (is_plane and is_described)
        return bool(may_be and metadata.spacing_of(file, page))


def _look(page: Any, colour: Colour) -> dict[str, Any]:
    return tag_options(tags_of(page)) | {
        "photometric": PHOTOMETRICS[colour],
        "colormap": page.colormap if colour == "palette" else None,
        "extrasamples": page.extrasamples,
        "iccprofile": page.iccprofile,
    }


def _look_in_words(page: Any, colour: Colour) -> list[str]:
    said = {
        "its palette": colour == "palette",
        "that 0 is white": colour == "inverted",
        f"that its bands are {colour.upper()}": colour in ("cmyk", "lab"),
        "that a band is alpha": any(page.extrasamples),
        "its ICC profile": page.iccprofile,
    }
    return present(said)


def _axes(given: str) -> str | None:
    """From tifffile's letters. A plain stack is taken to lie along Z."""
    unnamed = [axis for axis in given if axis not in "TCS" + SPACE]
    if len(unnamed) == 1:
        given = given.replace(unnamed[0], "C" if unnamed[0] in _NOT_IN_SPACE else "Z")
    return given if len(unnamed) < 2 and len(set(given)) == len(given) else None


def _array(path: Path, file: Any, series: Any) -> Any:
    if series.dataoffset is not None and not series.is_multifile:
        dtype = series.dtype.newbyteorder(file.byteorder)
        return MappedFile(path, series.dataoffset, series.shape, dtype).checked()
    import zarr

    page, number = series.keyframe, file.series.index(series)
    mode = "page" if not page.is_tiled and page.nbytes <= _PAGE_BYTES else None
    options = {"series": number, "level": 0, "chunkmode": mode} | options_for(path)
    return zarr.open(tifffile.imread(path, aszarr=True, **options), mode="r")


def read(path: Path) -> Volume:
    with opened(path) as file:
        series = series_of(file)
        page, array = series.keyframe, _array(path, file, series)
        # ImageJ's palette only tints intensities for display.
        is_tinted = file.is_imagej and colour_of(page) == "palette"
        colour = "grey" if is_tinted else colour_of(page)
        said = dict.fromkeys(metadata.dropped(file, page), True)
        if is_tinted:
            said["ImageJ's display colours"] = True
        said["its orientation tag"] = page.tags.valueof("Orientation", 1) != 1
        for axis, name in _NOT_IN_SPACE.items():
            said[f"that an axis is of {name}"] = axis in series.axes
        return Volume(
            _Signed(array) if metadata.is_signed(file, page) else array,
            _axes(series.axes),
            metadata.spacing_of(file, page),
            _look(page, colour),
            metadata.channels_of(file),
            only_in_tiff=tuple(_look_in_words(page, colour)),
            dropped=tuple(present(said)),
        )


def lost(like: Volume) -> list[str]:
    said = {
        f"the scale of {axis}, whose unit is not known": spacing.unit not in units.SYMBOLS
        for axis, spacing in like.spacing.items()
        if spacing != Spacing() and axis != "C"
    }
    said |= {
        "the scale of C": like.spacing.get("C", Spacing()) != Spacing(),
        "the origin of T": like.spacing.get("T", Spacing()).origin != 0,
        "its channels' display settings": bool(like.omero),
        "its description as labels": like.labels is not None,
    }
    return present(said)


def create(path: Path, shape: Shape, dtype: DType, like: Volume) -> MappedFile:
    """An uncompressed OME-TIFF."""
    axes = like.axes or ""
    if not axes.removesuffix("S").endswith("YX") or dtype.kind == "b":
        raise ArgumentError(
            f"a TIFF cannot hold {dtype} on the axes {axes}; write a .zarr or a .npy"
        )
    options: dict[str, Any] = {"photometric": "minisblack"} | like.tiff
    options["description"] = None
    options["metadata"] = metadata.describe(axes, shape, like.spacing, like.channels)
    if axes.endswith(("S", "SYX")):
        options["planarconfig"] = "contig" if axes.endswith("S") else "separate"
    is_large = math.prod(shape) * dtype.itemsize > 1 << 31
    is_ome = dtype.name not in ("float16", "int64", "uint64")  # OME has none of those.
    mapped = tifffile.memmap(
        path, shape=shape, dtype=dtype, ome=is_ome, bigtiff=is_large, **options
    )
    return MappedFile(path, mapped.offset, shape, dtype).reserve()
