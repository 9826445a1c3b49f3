"""A TIFF stack, or a measured plane, as a volume."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from vkops.cli.formats import tiff_metadata as metadata, units
from vkops.cli.formats.tiff import tag_options, tags_of
from vkops.cli.formats.tiff_file import opened, options_for, series_of
from vkops.cli.formats.tiff_metadata import COLOURS, colour_of
from vkops.cli.formats.volume import SPACE, MappedFile, Spacing, Volume
from vkops.dtypes import Array, DType, Shape
from vkops.engine.sliced import chunks_of
from vkops.errors import ArgumentError

_PAGE_BYTES = 32 << 20  # A smaller page is decoded whole, and not strip by strip.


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
        is_measured = file.is_svs or (
            is_plane and (file.is_ome or file.is_imagej or metadata.own_keys(file))
        )
        return bool(is_measured and metadata.spacing_of(file, page))


def _look(file: Any, page: Any) -> dict[str, Any]:
    """ImageJ's palette only tints intensities for display."""
    colour = "grey" if file.is_imagej and colour_of(page) == "palette" else colour_of(page)
    return tag_options(tags_of(page)) | {
        "photometric": next(code for code, name in COLOURS.items() if name == colour),
        "colormap": page.colormap if colour == "palette" else None,
        "extrasamples": page.extrasamples,
        "iccprofile": page.iccprofile,
    }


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
        page = (series := series_of(file)).keyframe
        unnamed = set(series.axes) - set("TCS" + SPACE)
        axes = series.axes.replace(unnamed.pop(), "Z") if unnamed else series.axes  # A plain stack.
        array, dropped = _array(path, file, series), metadata.dropped(file, page)
        is_tinted = file.is_imagej and colour_of(page) == "palette"
        return Volume(
            _Signed(array) if metadata.is_signed(file, page) else array,
            axes if not unnamed and len(set(axes)) == len(axes) else None,
            metadata.spacing_of(file, page),
            _look(file, page),
            metadata.channels_of(file),
            dropped=(*dict.fromkeys((*dropped, *["ImageJ's display colours"] * is_tinted)),),
        )


def lost(like: Volume) -> list[str]:
    unmeasured = (
        a for a, s in like.spacing.items() if s != Spacing() and s.unit not in units.SYMBOLS
    )
    found = [f"the scale of {axis}, whose unit is not known" for axis in unmeasured]
    found += ["the origin of T"] * bool(like.spacing.get("T", Spacing()).origin)
    found += ["its channels' display settings"] * ("omero" in like.ome)
    return found + ["its description as labels"] * bool(like.labels)


def create(path: Path, shape: Shape, dtype: DType, like: Volume) -> MappedFile:
    """An uncompressed OME-TIFF."""
    axes = like.axes or ""
    if not axes.removesuffix("S").endswith("YX") or dtype.kind == "b":
        raise ArgumentError(
            f"a TIFF cannot hold {dtype} on the axes {axes}; write a .zarr or a .npy"
        )
    options: dict[str, Any] = {"photometric": "minisblack"} | like.tiff
    spacing = {axis: found for axis, found in like.spacing.items() if axis in "T" + SPACE}
    options |= {
        "description": None,
        "metadata": metadata.describe(axes, shape, spacing, like.channels),
    }
    options["planarconfig"] = (
        "contig" if axes.endswith("S") else "separate" if "SYX" in axes else None
    )
    is_large = math.prod(shape) * dtype.itemsize > 1 << 31
    is_ome = dtype.name not in ("float16", "int64", "uint64")  # OME has none of those.
    mapped = tifffile.memmap(
        path, shape=shape, dtype=dtype, ome=is_ome, bigtiff=is_large, **options
    )
    return MappedFile(path, mapped.offset, shape, dtype).reserve()
