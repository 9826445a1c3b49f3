"""What a TIFF says of its values, its geometry and its channels."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from vkops.cli.formats import units
from vkops.cli.formats.picture import Colour
from vkops.cli.formats.tiff_file import asides, ome_root
from vkops.cli.formats.volume import SPACE, Spacing
from vkops.dtypes import Shape
from vkops.errors import ArgumentError

COLOURS: dict[int, Colour] = {
    PHOTOMETRIC.MINISBLACK: "grey",
    PHOTOMETRIC.MINISWHITE: "inverted",
    PHOTOMETRIC.PALETTE: "palette",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.SEPARATED: "cmyk",
    PHOTOMETRIC.CIELAB: "lab",
}
_STEPS = {axis: f"PhysicalSize{axis}" for axis in SPACE} | {"T": "TimeIncrement"}
_IMAGEJ_DISPLAY = {
    "LUTs": "display colours",
    "Labels": "slices' labels",
    "Overlays": "overlays",
    "ROI": "selection",
}


def colour_of(page: Any) -> Colour:
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression in (6, 7):  # JPEG gives RGB.
        return "rgb"
    if page.photometric not in COLOURS:
        name = getattr(page.photometric, "name", page.photometric)
        raise ArgumentError(f"its colours are {name}; convert them to RGB or grey")
    if page.photometric == PHOTOMETRIC.PALETTE:
        ramp, table = np.arange(page.colormap.shape[1]), page.colormap
        if (table == ramp).all() or (len(ramp) == 256 and (table >> 8 == ramp).all()):
            return "grey"
    return COLOURS[page.photometric]


def is_signed(file: Any, page: Any) -> bool:
    """ImageJ stores signed 16 bits as unsigned, with a calibration that takes 32768 away."""
    imagej = file.imagej_metadata or {}
    return page.dtype == "uint16" and [*map(imagej.get, ("cf", "c0", "c1"))] == [0, -32768, 1]


def _first(root: Any, tag: str) -> dict[str, Any]:
    found = root.find(f"{{*}}Image/{tag}")
    return {} if found is None else found.attrib


def _ome_spacing(pixels: dict[str, Any], plane: dict[str, Any]) -> dict[str, Spacing]:
    found = {}
    for axis, key in _STEPS.items():
        if key in pixels:
            unit = units.NAMES.get(pixels.get(f"{key}Unit", "s" if axis == "T" else "µm"))
            own = units.NAMES.get(plane.get(f"Position{axis}Unit", ""), "a frame of reference")
            origin = float(plane.get(f"Position{axis}", 0)) * (units.ratio(own, unit) or 0)
            found[axis] = Spacing(float(pixels[key]), unit, origin)
    return found


def _imagej_spacing(imagej: dict[str, Any], page: Any) -> dict[str, Spacing]:
    # Inches are a printer's, and say nothing of the specimen.
    unit = imagej.get("unit") or {3: "cm", 4: "mm", 5: "µm"}.get(page.resolutionunit)
    steps = {a: 1 / dots for a, dots in zip("XY", page.resolution, strict=True) if unit and dots}
    # ImageJ leaves out a step of exactly 1.
    steps["Z"] = imagej.get("spacing", 1 if "unit" in imagej and "slices" in imagej else None)
    steps["T"] = imagej.get("finterval")
    found = {}
    for axis in "TZYX":
        cells = imagej.get(f"{axis.lower()}origin", 0)  # From the first one to the origin.
        if step := abs(steps.get(axis) or bool(cells)):
            own: Any = imagej.get(f"{axis.lower()}unit", "s" if axis == "T" else unit)
            found[axis] = Spacing(float(step), units.NAMES.get(own), -cells * step)
    return found


def spacing_of(file: Any, page: Any) -> dict[str, Spacing]:
    if file.is_ome:
        root = ome_root(file)
        return _ome_spacing(_first(root, "{*}Pixels"), _first(root, "{*}Pixels/{*}Plane"))
    if file.is_svs and (
        step := tifffile.tifffile.svs_description_metadata(page.description).get("MPP")
    ):
        return dict.fromkeys("YX", Spacing(float(step), "micrometer"))
    shaped = own_keys(file)
    plane = {key: values[0] for key, values in shaped.get("Plane", {}).items()}
    return _ome_spacing(shaped, plane) or _imagej_spacing(file.imagej_metadata or {}, page)


def own_keys(file: Any) -> dict[str, Any]:
    """For a type that OME lacks, `describe`'s keys are in tifffile's own JSON."""
    given = (file.shaped_metadata or [{}])[0]
    return given if any(key in given for key in (*_STEPS.values(), "Channel")) else {}


def channels_of(file: Any) -> tuple[str | None, ...]:
    pixels = ome_root(file).find("{*}Image/{*}Pixels")
    names = [] if pixels is None else [c.get("Name") for c in pixels.iterfind("{*}Channel")]
    names = names or own_keys(file).get("Channel", {}).get("Name", [])
    return tuple(name or None for name in names) if any(names) else ()


def dropped(file: Any, page: Any) -> tuple[str, ...]:
    imagej = file.imagej_metadata or {}
    found = [f"ImageJ's {what}" for key, what in _IMAGEJ_DISPLAY.items() if key in imagej]
    if "cf" in imagej and not is_signed(file, page):
        found.append("ImageJ's calibration of values, which stay as they were stored")
    if "BinaryOnly" in page.description and not file.is_ome:
        found.append("its OME metadata, whose file is not beside it")
    return (*found, *asides(file))


def describe(axes: str, shape: Shape, spacing: dict[str, Spacing], channels: Any) -> dict[str, Any]:
    """OME's keys, as tifffile takes them."""
    metadata: dict[str, Any] = {"axes": axes}
    planes = {a: size for a, size in zip(axes, shape, strict=True) if a not in "YXS"}
    places = [
        dict(zip(planes, at, strict=True)) for at in itertools.product(*map(range, planes.values()))
    ]
    for axis, (step, unit, origin) in spacing.items():
        if symbol := units.SYMBOLS.get(unit or ""):
            metadata |= {_STEPS[axis]: step, f"{_STEPS[axis]}Unit": symbol}
        if symbol and origin and axis in SPACE:
            plane = metadata.setdefault("Plane", {})
            plane[f"Position{axis}"] = [origin + step * place.get(axis, 0) for place in places]
            plane[f"Position{axis}Unit"] = [symbol] * len(places)
    return metadata | ({"Channel": {"Name": [name or "" for name in channels]}} if channels else {})
