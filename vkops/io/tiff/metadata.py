"""Reads and writes what a TIFF says of its values, its geometry and its channels."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from vkops.dtypes import Array
from vkops.errors import ArgumentError
from vkops.io import units
from vkops.io.arrays import SPACE
from vkops.io.look import Colour, tint_of
from vkops.io.raster import Channel, Raster, Spacing, present
from vkops.io.tiff.file import asides, ome_root

XMP = 700
ALPHAS: dict[int, Any] = {
    EXTRASAMPLE.ASSOCALPHA: "premultiplied",
    EXTRASAMPLE.UNASSALPHA: "straight",
}
COLOURS: dict[int, Colour] = {
    PHOTOMETRIC.MINISBLACK: "grey",
    PHOTOMETRIC.MINISWHITE: "inverted",
    PHOTOMETRIC.PALETTE: "palette",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.SEPARATED: "cmyk",
    PHOTOMETRIC.CIELAB: "lab",
}
PHOTOMETRICS = {colour: code for code, colour in COLOURS.items()}
_STEPS = {axis: f"PhysicalSize{axis}" for axis in SPACE} | {"T": "TimeIncrement"}
_METRIC_UNITS = {3: "cm", 4: "mm", 5: "µm"}  # Inches are a printer's, and not the specimen's.
_IMAGEJ_KEYS = {
    "min": "display range",
    "Labels": "slices' labels",
    "Overlays": "overlays",
    "ROI": "selection",
    "Info": "notes",
    "inverty": "upward Y axis",
}
# These kinds, by tifffile's flags, have their own way to give sizes, places or channels.
_DIALECTS = {
    "bif": "Ventana",
    "fei": "FEI",
    "fluoview": "FluoView",
    "lsm": "LSM",
    "metaseries": "MetaSeries",
    "micromanager": "Micro-Manager",
    "ndpi": "NDPI",
    "philips": "Philips",
    "qpi": "QPTIFF",
    "scanimage": "ScanImage",
    "scn": "Leica",
    "sem": "Zeiss SEM",
    "stk": "MetaMorph",
}
_OWN_KEYS: dict[str, Any] = {"Channel": dict, "Plane": dict}  # Each has its value's type.
_OWN_KEYS |= dict.fromkeys(_STEPS.values(), (int, float))
_OWN_KEYS |= {f"{key}Unit": str for key in _STEPS.values()}
_NEAR = 0.1  # A stage does not land exactly, so a plane may be off by this share of a step.


def colour_of(page: Any) -> Colour:
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression in (6, 7):  # JPEG gives RGB.
        return "rgb"
    if page.photometric not in COLOURS:
        name = getattr(page.photometric, "name", page.photometric)
        raise ArgumentError(f"its colours are {name}", fix="convert them to RGB or grey")
    if page.photometric == PHOTOMETRIC.PALETTE and _is_grey_ramp(page.colormap):
        return "grey"
    return COLOURS[page.photometric]


def _is_grey_ramp(table: Array) -> bool:
    """Return whether a palette is a grey ramp.

    A ramp of 8 bits has its values in either byte, or in both.
    """
    ramp = np.arange(table.shape[1])
    return bool((table == ramp).all() or (len(ramp) == 256 and (table >> 8 == ramp).all()))


def is_signed(file: Any, page: Any) -> bool:
    """Return whether ImageJ stored signed 16 bits as unsigned.

    Such a file has a calibration that takes 32768 away.
    """
    imagej = file.imagej_metadata or {}
    return page.dtype == "uint16" and [*map(imagej.get, ("cf", "c0", "c1"))] == [0, -32768, 1]


def _ome(file: Any, path: str) -> list[dict[str, str]]:
    """Return the attributes of each element at a path in the first image."""
    image = ome_root(file).find("{*}Image")
    return [] if image is None else [found.attrib for found in image.iterfind(path)]


def _position(plane: dict[str, Any], axis: str, unit: str | None) -> float | None:
    """Return a plane's position in `unit`, if its own unit can be converted to that."""
    own = units.named(plane.get(f"Position{axis}Unit"))
    ratio = units.ratio(own, unit)
    if f"Position{axis}" not in plane or ratio is None:
        return None
    return float(plane[f"Position{axis}"]) * ratio


def _ome_spacing(pixels: dict[str, Any], plane: dict[str, Any]) -> dict[str, Spacing]:
    found = {}
    for axis, key in _STEPS.items():
        if key in pixels:
            step = float(pixels[key])
            unit = units.named(pixels.get(f"{key}Unit", "s" if axis == "T" else "µm"))
            position, index = _position(plane, axis, unit), int(plane.get(f"The{axis}", 0))
            found[axis] = Spacing(step, unit, 0.0 if position is None else position - index * step)
    return found


def _is_in_place(plane: dict[str, Any], axis: str, spacing: Spacing) -> bool:
    """Return whether the spacing says all that the plane's own position does."""
    position = _position(plane, axis, spacing.unit)
    if position is None:
        return not float(plane.get(f"Position{axis}", 0))
    expected = spacing.origin + spacing.step * int(plane.get(f"The{axis}", 0))
    return abs(position - expected) <= _NEAR * spacing.step


def _imagej_spacing(imagej: dict[str, Any], page: Any) -> dict[str, Spacing]:
    """Return ImageJ's spacing, or that of a plain TIFF, which has only its resolution."""
    unit = imagej.get("unit") or _METRIC_UNITS.get(page.resolutionunit)
    steps = {"T": imagej.get("finterval"), "Z": imagej.get("spacing")}
    slices = imagej.get("images", 1) // (imagej.get("channels", 1) * imagej.get("frames", 1))
    if "unit" in imagej and imagej.get("slices", slices) > 1:
        steps["Z"] = steps["Z"] or 1  # ImageJ leaves out a step of exactly 1.
    is_unitless = imagej and page.resolutionunit == RESUNIT.NONE and page.resolution != (1, 1)
    if unit or is_unitless:
        steps |= {axis: 1 / dots for axis, dots in zip("XY", page.resolution, strict=True) if dots}
    found = {}
    for axis in "TZYX":
        cells = imagej.get(f"{axis.lower()}origin", 0)  # The origin lies this many cells in.
        if steps.get(axis) or cells:
            step = abs(float(steps.get(axis) or 1))
            own = imagej.get(f"{axis.lower()}unit", "s" if axis == "T" else unit)
            found[axis] = Spacing(step, units.named(own), -cells * step)
    return found


def _shaped(file: Any) -> dict[str, Any]:
    """Return tifffile's own JSON, which holds whatever the writer's caller gave it."""
    return (file.shaped_metadata or [{}])[0]


def own_keys(file: Any) -> dict[str, Any]:
    """Return the keys from `describe`, which are stored as JSON for a type that OME lacks."""
    pairs = _shaped(file).items()
    return {key: value for key, value in pairs if isinstance(value, _OWN_KEYS.get(key, ()))}


def spacing_of(file: Any, page: Any) -> dict[str, Spacing]:
    if file.is_ome:
        pixels, planes = _ome(file, "{*}Pixels"), _ome(file, "{*}Pixels/{*}Plane")
        return _ome_spacing(pixels[0] if pixels else {}, planes[0] if planes else {})
    if file.is_svs:
        slide = tifffile.tifffile.svs_description_metadata(page.description)
        if slide.get("MPP"):
            return dict.fromkeys("YX", Spacing(float(slide["MPP"]), "micrometer"))
    shaped = own_keys(file)
    plane = {key: values[0] for key, values in shaped.get("Plane", {}).items()}
    return _ome_spacing(shaped, plane) or _imagej_spacing(file.imagej_metadata or {}, page)


def _imagej_tints(file: Any) -> list[str | None]:
    tables = (file.imagej_metadata or {}).get("LUTs", [])
    return [tint_of(table.T) for table in np.reshape(tables, (-1, 3, 256))]


def _tint(packed: Any) -> str | None:
    """Return a channel's colour, which OME packs as RGBA into a signed integer.

    White is OME's default, and so gives None.
    """
    tint = f"{int(packed or -1) >> 8 & 0xFFFFFF:06X}"
    return None if tint == "FFFFFF" else tint


def channels_of(file: Any) -> tuple[Channel, ...]:
    own = own_keys(file).get("Channel", {})
    pairs = [(x.get("Name"), x.get("Color")) for x in _ome(file, "{*}Pixels/{*}Channel")]
    pairs = pairs or [*itertools.zip_longest(own.get("Name", ()), own.get("Color", ()))]
    found = [Channel(name or None, _tint(packed)) for name, packed in pairs]
    found = found or [Channel(colour=tint) for tint in _imagej_tints(file)]
    return tuple(found) if any(map(any, found)) else ()


def _dropped_of_imagej(file: Any, page: Any) -> list[str]:
    imagej = file.imagej_metadata or {}
    said = {what: key in imagej for key, what in _IMAGEJ_KEYS.items()}
    said["display colours"] = not all(_imagej_tints(file))
    is_calibrated = "cf" in imagej and not is_signed(file, page)
    said["calibration of values, which stay as they were stored"] = is_calibrated
    value_unit = imagej.get("vunit", "Gray Value")  # This is ImageJ's word for none.
    said[f"unit of values, {value_unit}"] = value_unit != "Gray Value"
    return [f"ImageJ's {what}" for what in present(said)]


def _dropped_of_ome(file: Any, page: Any) -> list[str]:
    planes, spacing = _ome(file, "{*}Pixels/{*}Plane"), spacing_of(file, page)
    keys = {key for channel in _ome(file, "{*}Pixels/{*}Channel") for key in channel}
    keys -= {"ID", "Name", "Color", "SamplesPerPixel"}
    others = sorted(k for k in keys if not k.endswith("Unit"))
    is_regular = all(
        _is_in_place(plane, axis, spacing.get(axis, Spacing(0)))
        for plane, axis in itertools.product(planes, SPACE)
    )
    said = {
        f"its channels' {', '.join(others)}": others,
        "its planes' own positions": not is_regular,
        "its planes' times": any(plane.keys() & {"DeltaT", "ExposureTime"} for plane in planes),
        "its regions of interest": _ome(file, "{*}ROIRef"),
    }
    return present(said)


def dropped(file: Any, page: Any) -> list[str]:
    """Name what a file says that no `Raster` holds."""
    lacks_companion = "BinaryOnly" in page.description and not file.is_ome
    unread = sorted(_shaped(file).keys() - own_keys(file).keys() - {"shape", "axes", "truncated"})
    said = {
        "its OME metadata, whose file is not beside it": lacks_companion,
        f"its description's {', '.join(unread)}": unread,
    }
    for flag, name in _DIALECTS.items():
        said[f"its {name} metadata"] = getattr(file, f"is_{flag}", False)
    ome = _dropped_of_ome(file, page) if file.is_ome else []
    return [*_dropped_of_imagej(file, page), *ome, *present(said), *asides(file)]


def describe(raster: Raster) -> dict[str, Any]:
    """Return OME's keys, as tifffile takes them."""
    metadata: dict[str, Any] = {"axes": raster.axes}
    stacked = {axis: size for axis, size in raster.sizes.items() if axis not in "YXS"}
    places = [dict(zip(stacked, at, strict=True)) for at in np.ndindex(*stacked.values())]
    for axis, (step, unit, origin) in raster.spacing.items():
        if axis not in _STEPS or unit not in units.SYMBOLS:
            continue
        metadata |= {_STEPS[axis]: step, f"{_STEPS[axis]}Unit": units.SYMBOLS[unit]}
        if origin and axis in SPACE:
            plane = metadata.setdefault("Plane", {})
            plane[f"Position{axis}"] = [origin + step * place.get(axis, 0) for place in places]
            plane[f"Position{axis}Unit"] = [units.SYMBOLS[unit]] * len(places)
    names, tints = zip(*raster.channels, strict=True) if raster.channels else ((), ())
    if any(names):
        metadata["Channel"] = {"Name": [name or "" for name in names]}
    if any(tints):
        rgba = (bytes.fromhex(f"{(tint or 'FFFFFF').lstrip('#')[:6]}FF") for tint in tints)
        packed = [int.from_bytes(colour, "big", signed=True) for colour in rgba]
        metadata.setdefault("Channel", {})["Color"] = packed
    return metadata
