"""TIFF files: one page is a picture, and a stack is a volume."""

from __future__ import annotations

import math
import numbers
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from vkops.cli.formats.picture import Colour, Picture
from vkops.cli.formats.volume import SPACE, MappedFile, Spacing, Volume
from vkops.dtypes import DType, Shape
from vkops.errors import ArgumentError

_COLOURS: dict[int, Colour] = {
    PHOTOMETRIC.MINISBLACK: "grey",
    PHOTOMETRIC.MINISWHITE: "inverted",
    PHOTOMETRIC.PALETTE: "palette",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.SEPARATED: "cmyk",
    PHOTOMETRIC.CIELAB: "lab",
}
_ALPHAS: dict[int, Any] = {
    EXTRASAMPLE.ASSOCALPHA: "premultiplied",
    EXTRASAMPLE.UNASSALPHA: "straight",
}
_UNITS = {
    "nm": "nanometer",
    "µm": "micrometer",
    "mm": "millimeter",
    "cm": "centimeter",
    "m": "meter",
}
_UNITS |= {"Å": "angstrom", "s": "second", "ms": "millisecond", "min": "minute"}
_UNITS |= {"h": "hour"}
_SPELLINGS = _UNITS | {"sec": "second", "msec": "millisecond", "hr": "hour"}
_SPELLINGS |= dict.fromkeys(("um", "μm", "micron", "microns", "\\u00B5m"), "micrometer")
_DESCRIPTION, _SOFTWARE, _EXIF = 270, 305, 34665
_PAGE_BYTES = 32 << 20  # A smaller page is decoded whole, and not strip by strip.


def _open(path: Path) -> tifffile.TiffFile:
    """tifffile takes each page of a stack that it wrote page by page for an image apart."""
    file = tifffile.TiffFile(path)
    if file.is_shaped and len(file.series) > 1:
        file.close()
        return tifffile.TiffFile(path, is_shaped=False)
    return file


def _series(file: tifffile.TiffFile) -> Any:
    found = [series for series in file.series if not series.keyframe.is_reduced]
    if len(found) != 1:
        raise ArgumentError(
            f"it holds {len(found)} separate images; save each as a file of its own"
        )
    return found[0]


def is_stack(path: Path) -> bool:
    with _open(path) as file:
        series = _series(file)
        return bool(series.size > series.keyframe.size)


def is_measured(path: Path) -> bool:
    """Whether it is a microscope's plane of one band, whose pixels have a size."""
    with _open(path) as file:
        page = _series(file).keyframe
        is_plane = page.ndim == 2 and page.photometric == PHOTOMETRIC.MINISBLACK
        return bool(is_plane and (file.is_ome or file.is_imagej) and _spacing(file, page))


def pixel_count(path: Path) -> int:
    with _open(path) as file:
        return int(_series(file).nbytes // 4)


def _colour(page: Any) -> Colour:
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression in (6, 7):  # JPEG gives RGB.
        return "rgb"
    if page.photometric not in _COLOURS:
        name = getattr(page.photometric, "name", page.photometric)
        raise ArgumentError(f"its colours are {name}; convert them to RGB or grey")
    return _COLOURS[page.photometric]


def _tags(page: Any) -> dict[int, Any]:
    """Its text, and the camera's settings."""
    tags = {
        tag.code: tag.value for tag in page.tags if tag.dtype == 2 and isinstance(tag.value, str)
    }
    if page.is_shaped or page.is_imagej or page.is_ome:  # The description gives the old size.
        del tags[_DESCRIPTION]
    settings = page.tags.valueof(_EXIF, {}).items()
    known = {tifffile.TIFF.EXIF_TAGS.get(name, None): value for name, value in settings}
    camera = {
        code: v[0] / (v[1] or 1) if np.shape(v) == (2,) else v for code, v in known.items() if code
    }
    return tags | ({_EXIF: camera} if camera else {})


def read_picture(path: Path) -> Picture:
    with _open(path) as file:
        page = _series(file).keyframe
        pixels, bits, colour = np.atleast_3d(page.asarray()), page.bitspersample, _colour(page)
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
            exif=_tags(page),
            is_compressed=page.compression != 1,
        ).upright(page.tags.valueof("Orientation"))


def _tag_options(exif: dict[int, Any]) -> dict[str, Any]:
    """The camera's settings join the main directory, as in TIFF/EP."""
    extra: list[tuple[Any, ...]] = []
    for code, value in (exif.get(_EXIF, {}) | exif).items():
        if isinstance(value, str) and code not in (_DESCRIPTION, _SOFTWARE):
            extra.append((code, "s", 0, value.encode()))
        elif code in exif.get(_EXIF, ()) and isinstance(value, int) and 0 <= value < 1 << 16:
            extra.append((code, "H", 1, value))
        elif code in exif.get(_EXIF, ()) and isinstance(value, numbers.Real):
            extra.append((code, "d", 1, float(value)))
    text = {
        name: str(exif[code]).encode()
        for name, code in (("description", _DESCRIPTION), ("software", _SOFTWARE))
        if code in exif
    }
    return {"extratags": [(*tag, True) for tag in extra], **text}


def write_picture(picture: Picture, path: Path) -> None:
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
        photometric=next(code for code, name in _COLOURS.items() if name == picture.colour),
        planarconfig="contig" if bands > 1 else None,
        extrasamples=extras,
        colormap=palette,
        bitspersample=bits if is_packed else None,
        compression="zlib" if picture.is_compressed and not is_packed else None,
        iccprofile=picture.profile,
        metadata=None,
        **_tag_options(picture.exif),
    )


def _ome_pixels(file: Any) -> dict[str, Any]:
    image = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]
    return (image[0] if isinstance(image, list) else image)["Pixels"]


def _spacing(file: Any, page: Any) -> dict[str, Spacing]:
    if file.is_ome:
        given, keys = _ome_pixels(file), {axis: (f"PhysicalSize{axis}", "µm") for axis in SPACE}
        return {
            axis: Spacing(float(given[key]), _SPELLINGS.get(given.get(f"{key}Unit", unit)))
            for axis, (key, unit) in (keys | {"T": ("TimeIncrement", "s")}).items()
            if key in given
        }
    imagej = file.imagej_metadata or {}
    # Inches are a printer's, and say nothing of the specimen.
    unit = imagej.get("unit") or {3: "cm", 4: "mm", 5: "µm"}.get(page.resolutionunit)
    steps = {a: 1 / dots for a, dots in zip("XY", page.resolution, strict=True) if unit and dots}
    steps |= {"Z": imagej.get("spacing"), "T": imagej.get("finterval")}
    units: dict[str, Any] = {
        a: imagej.get(f"{a.lower()}unit", "s" if a == "T" else unit) for a in steps
    }
    return {a: Spacing(abs(step), _SPELLINGS.get(units[a])) for a, step in steps.items() if step}


def _look(file: Any, page: Any) -> dict[str, Any]:
    """ImageJ's palette only tints intensities for display."""
    colour = "grey" if file.is_imagej and _colour(page) == "palette" else _colour(page)
    channels = _ome_pixels(file).get("Channel", []) if file.is_ome else []
    names = [c.get("Name") for c in (channels if isinstance(channels, list) else [channels])]
    return _tag_options(_tags(page)) | {
        "photometric": next(code for code, name in _COLOURS.items() if name == colour),
        "colormap": page.colormap if colour == "palette" else None,
        "extrasamples": page.extrasamples,
        "iccprofile": page.iccprofile,
        "metadata": {"Channel": {"Name": list(map(str, names))}} if names and all(names) else {},
    }


def read_volume(path: Path) -> Volume:
    with _open(path) as file:
        series, page = _series(file), _series(file).keyframe
        unnamed = set(series.axes) - set("TCS" + SPACE)
        axes = series.axes.replace(unnamed.pop(), "Z") if unnamed else series.axes  # A plain stack.
        is_named = not unnamed and len(set(axes)) == len(axes)
        details = axes if is_named else None, _spacing(file, page), _look(file, page)
        if series.dataoffset is not None:
            dtype = series.dtype.newbyteorder(file.byteorder)
            return Volume(MappedFile(path, series.dataoffset, series.shape, dtype), *details)
        mode = "page" if not page.is_tiled and page.nbytes <= _PAGE_BYTES else None
        which: dict[str, Any] = {"series": file.series.index(series), "is_shaped": file.is_shaped}
    import zarr

    store = tifffile.imread(path, aszarr=True, level=0, chunkmode=mode, **which)
    return Volume(zarr.open(store, mode="r"), *details)


def create_volume(path: Path, shape: Shape, dtype: DType, like: Volume) -> MappedFile:
    """An uncompressed OME-TIFF."""
    axes, symbols = like.axes or "", {name: symbol for symbol, name in _UNITS.items()}
    if not axes.removesuffix("S").endswith("YX") or dtype.kind == "b":
        raise ArgumentError(
            f"a TIFF cannot hold {dtype} on the axes {axes}; write a .zarr or a .npy"
        )
    metadata = like.tiff.get("metadata", {}) | {"axes": axes}
    for axis, (step, unit, _) in like.spacing.items():
        if unit in symbols:
            key = "TimeIncrement" if axis == "T" else f"PhysicalSize{axis}"
            metadata |= {key: step, f"{key}Unit": symbols[unit]}
    options: dict[str, Any] = {"photometric": "minisblack"} | like.tiff
    options |= {"description": None, "metadata": metadata}
    options["planarconfig"] = (
        "contig" if axes.endswith("S") else "separate" if "SYX" in axes else None
    )
    is_large = math.prod(shape) * dtype.itemsize > 1 << 31
    is_ome = dtype.itemsize < 8 or dtype.kind == "f"  # OME has no 64-bit integers.
    mapped = tifffile.memmap(
        path, shape=shape, dtype=dtype, ome=is_ome, bigtiff=is_large, **options
    )
    return MappedFile(path, mapped.offset, shape, dtype).reserve()
