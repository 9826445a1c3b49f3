"""Zarr arrays, and OME-Zarr images up to version 0.5. Images are written as 0.5."""

from __future__ import annotations

import asyncio
import copy
import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.core.sync import sync

from vkops.errors import ArgumentError
from vkops.io.arrays import SPACE, chunks_for
from vkops.io.formats import is_zarr
from vkops.io.raster import Channel, Raster, Spacing, Survey, nodata_in, present

ORDER = "TCS" + SPACE  # Bands take the place of channels.
_TYPES = {"T": "time", "C": "channel"} | dict.fromkeys(SPACE, "space")
_VERSIONS = ("0.1", "0.2", "0.3", "0.4", "0.5")
_OME_KEYS = ("ome", "version", "multiscales", "omero", "image-label", "_creator")
_ARRAY_KEYS = ("_ARRAY_DIMENSIONS", "nodata")
_WHITE = "FFFFFF"


def survey(path: Path) -> Survey:
    return Survey()


# Reading


def _letters(names: Any) -> str | None:
    """Return a bare array's axes, if each is named by a letter of its own."""
    letters = [str(name).upper() for name in names] if isinstance(names, (list, tuple)) else []
    return "".join(letters) if letters and len({*letters} & {*ORDER}) == len(letters) else None


def _by_type(axes: list[dict[str, Any]]) -> str:
    """Return an image's axes. One of an unknown type counts as the channels."""
    names = [axis["name"].upper() for axis in axes]
    kinds = [axis.get("type") or _TYPES.get(name) for axis, name in zip(axes, names, strict=True)]
    spatial = [name for name, kind in zip(names, kinds, strict=True) if kind == "space"]
    is_lettered = len({*spatial} & {*SPACE}) == len(spatial)
    letters = iter(spatial if is_lettered else SPACE[-len(spatial) :])
    found = ""
    for kind in kinds:
        if kind == "space":
            found += next(letters, "X")  # A fourth is refused below.
        else:
            found += "T" if kind == "time" else "C"
    if len(set(found)) < len(found):
        raise ArgumentError(
            f"its axes have the types {kinds}",
            fix="give at most one of time, one of channels and three of space",
        )
    return found


def _spacing(axes: dict[str, Any], level: Any, image: Any) -> dict[str, Spacing]:
    """Return a level's spacing. Versions before 0.4 have none."""
    moves = [m for owner in (level, image) for m in owner.get("coordinateTransformations") or ()]
    found = [Spacing(unit=axis.get("unit")) for axis in axes.values()]
    for move in moves:
        kind = move["type"]
        if kind != "identity" and not (kind in ("scale", "translation") and kind in move):
            raise ArgumentError(
                f"its transformation {move} is not known", fix="give scales and translations"
            )
        scales = move.get("scale", [1] * len(axes))
        shifts = move.get("translation", [0] * len(axes))
        found = [
            Spacing(step * by, unit, origin * by + shift)
            for (step, unit, origin), by, shift in zip(found, scales, shifts, strict=True)
        ]
    return dict(zip(axes, found, strict=True)) if moves else {}


def _unread(*attributes: Any) -> list[str]:
    keys = sorted({key for some in attributes for key in some} - {*_OME_KEYS, *_ARRAY_KEYS})
    return [f"its attributes {', '.join(keys)}"] if keys else []


def _ome_of(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)


def _nodata(array: Any) -> float | None:
    """Return an array's no-data value. JSON has no NaN or infinity, so those are words."""
    value = array.attrs.get("nodata")
    return nodata_in(float(value) if isinstance(value, str) else value, array.dtype)


def _mask_paths(path: Path) -> dict[str, Path]:
    folder = path / "labels"
    return {x.name: x for x in sorted(folder.iterdir()) if is_zarr(x)} if folder.is_dir() else {}


def _masks(path: Path, image: Raster) -> tuple[dict[str, Raster], list[str]]:
    """Return the images in its `labels` group, and the names of any that cannot be carried."""
    masks, dropped = {}, []
    for name, inner in _mask_paths(path).items():
        try:
            mask = read(inner, None)
        except (ArgumentError, KeyError):
            mask = None
        if mask and mask.spatial == image.spatial and not mask.masks:
            masks[name] = replace(mask, labels=mask.labels or {}, path=inner)
            dropped += [f"of its labels {name}, {what}" for what in mask.dropped]
        else:
            dropped.append(f"its labels {name}, which are no image with its axes")
    return masks, dropped


def _read_image(path: Path, group: Any, ome: Any) -> Raster:
    image, *others = ome["multiscales"]
    listed = [a if isinstance(a, dict) else {"name": a} for a in image.get("axes", "tczyx")]
    letters, (full, *rest) = _by_type(listed), image["datasets"]
    axes, omero = dict(zip(letters, listed, strict=True)), ome.get("omero")
    channels = tuple(
        Channel(channel.get("label"), None if (tint := channel.get("color")) == _WHITE else tint)
        for channel in (omero or {}).get("channels", ())
    )
    if labels := ome.get("image-label"):  # Its source is a path that only holds where it lies now.
        labels = {key: value for key, value in labels.items() if key not in ("source", "version")}
    array = group[full["path"]]
    found = Raster(
        array,
        letters,
        _spacing(axes, full, image),
        channels=channels if any(map(any, channels)) else (),
        nodata=_nodata(array),
        labels=labels,
        omero=omero,
        ome_axes=axes,
    )
    coarser = tuple(
        replace(found, values=group[level["path"]], spacing=_spacing(axes, level, image))
        for level in rest
        if level["path"] in group
    )
    levels = {x["path"].partition("/")[0] for i in ome["multiscales"] for x in i["datasets"]}
    members = {member.name for member in path.iterdir() if is_zarr(member)} - levels - {"labels"}
    masks, dropped = _masks(path, found)
    dropped += [f"its {name} group" for name in sorted(members)]
    dropped += present({"its other multiscale images": others})
    dropped += _unread(group.attrs, ome, array.attrs)
    return replace(found, masks=masks, coarser=coarser, dropped=tuple(dropped))


def _read_array(path: Path, array: Any) -> Raster:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    dropped, around = _unread(array.attrs), path.resolve().parent
    if is_zarr(around) and "multiscales" in _ome_of(zarr.open(around, mode="r")):
        dropped.append(f"what the image {around.name} says of this level")
    return Raster(array, _letters(names), nodata=_nodata(array), dropped=tuple(dropped))


def _check_version(owner: Any) -> None:
    if (version := str(owner.get("version", _VERSIONS[-1]))) not in _VERSIONS:
        raise ArgumentError(
            f"it is OME-Zarr {version}, which is not known", fix="convert it to 0.5"
        )


def read(path: Path, near: Path | None) -> Raster:
    found: Any = zarr.open(path, mode="r")
    if isinstance(found, zarr.Array):
        return _read_array(path, found)
    ome = _ome_of(found)
    _check_version(ome)
    if not ome.get("multiscales"):
        raise ArgumentError(
            f"it is a group of {sorted(found)[:8]}", fix="give the path of one image in it"
        )
    _check_version(ome["multiscales"][0])  # Until 0.4, the version was here.
    return _read_image(path, found, ome)


def other_members(path: Path, masks: Iterable[str]) -> list[str]:
    """Return the names of what a Zarr's folder holds beside its own image and these labels."""
    found: Any = zarr.open(path, mode="r")
    if isinstance(found, zarr.Array):
        return []
    image, *_ = _ome_of(found).get("multiscales") or [{"datasets": []}]
    own = {"zarr.json", "labels", *(x["path"].partition("/")[0] for x in image["datasets"])}
    own |= {"labels/zarr.json", *(f"labels/{name}" for name in masks)}
    inside = (x.relative_to(path) for x in (*path.iterdir(), *path.glob("labels/*")))
    return sorted(x.as_posix() for x in inside if x.as_posix() not in own and x.name[0] != ".")


# Writing


def order_of(axes: str) -> str | None:
    """Return these axes in an image's order, or None if no image can have them."""
    if {"C", "S"} <= {*axes} or len({*axes} & {*SPACE}) < 2:
        return None
    return "".join(sorted(axes, key=ORDER.index))


def _image_order(raster: Raster) -> str | None:
    """Return None for a raster that is written as a bare array."""
    is_described = raster.spacing or raster.channels or raster.ome_axes or raster.labels is not None
    return order_of(raster.axes or "") if is_described else None


def lost(raster: Raster, name: str) -> list[str]:
    if not (order := _image_order(raster)):
        return raster.meanings(beyond="nodata")
    said = {
        f"its step along {axis}, which is not among its axes": spacing != Spacing()
        for axis, spacing in raster.spacing.items()
        if axis not in order
    }
    held = "spacing names tints omero nodata labels masks levels"
    return [*present(said), *raster.meanings(beyond=held)]


def _axes(raster: Raster, order: str) -> list[dict[str, Any]]:
    found = []
    for letter in order.replace("S", "C"):
        own, unit = raster.ome_axes.get(letter, {}), raster.spacing.get(letter, Spacing()).unit
        axis = {"name": own.get("name", letter.lower()), "type": own.get("type") or _TYPES[letter]}
        found.append(axis | ({"unit": unit} if unit else {}))
    return found


def _omero(raster: Raster) -> dict[str, Any]:
    sizes, dtype = raster.sizes, raster.dtype
    if raster.omero:
        omero = copy.deepcopy(raster.omero)
        if omero.get("rdefs", {}).get("defaultZ", 0) >= sizes.get("Z", 1):
            omero["rdefs"]["defaultZ"] = sizes.get("Z", 1) // 2  # Viewers open this plane.
        return omero
    # The format wants a colour and a window beside each name.
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (0, 1)
    window = {"min": low, "max": high, "start": low, "end": high}
    channels = raster.channels
    if len(channels) == 1:  # OME-TIFF has one name for all the bands of a pixel.
        channels *= sizes.get("C", sizes.get("S", 1))
    return {
        "channels": [
            {"color": colour or _WHITE, "window": window} | ({"label": name} if name else {})
            for name, colour in channels
        ]
    }


def _create_array(raster: Raster, path: Path, order: str, names: list[str]) -> Raster:
    sizes, nodata = raster.sizes, raster.nodata
    chunk = chunks_for(sizes, raster.dtype.itemsize) | getattr(raster.values, "chunk", {})
    marks: dict[str, Any] = {}
    if nodata is not None:
        said = nodata if math.isfinite(nodata) else str(nodata)
        marks = {"fill_value": nodata, "attributes": {"nodata": said}}
    array = zarr.create_array(
        path,
        shape=tuple(sizes[axis] for axis in order),
        dtype=np.dtype(raster.dtype.str),  # Zarr does not know C's `long long` for int64.
        chunks=tuple(max(min(chunk[axis], sizes[axis]), 1) for axis in order),
        dimension_names=names,
        **marks,
    )
    return replace(raster, values=array, axes=order, path=path)


def _write_image(raster: Raster, path: Path, order: str, more: dict[str, Any]) -> None:
    """Write a group whose levels are the arrays 0, 1 and so on. `more` describes labels."""
    axes, levels, datasets = _axes(raster, order), (raster, *raster.coarser), []
    for number, level in enumerate(levels):
        steps, _, origins = zip(*(level.spacing.get(a, Spacing()) for a in order), strict=True)
        moves = [{"type": "scale", "scale": steps}, {"type": "translation", "translation": origins}]
        datasets.append({"path": str(number), "coordinateTransformations": moves})
    kind = "resampled" if not raster.coarser else "mean" if raster.labels is None else "mode"
    image = {"axes": axes, "datasets": datasets, "type": kind}
    ome: dict[str, Any] = {"version": "0.5", "multiscales": [image]}
    if raster.channels or raster.omero:
        ome["omero"] = _omero(raster)
    if raster.labels is not None:
        ome["image-label"] = raster.labels | more
    zarr.create_group(path, attributes={"ome": ome})
    names = [axis["name"] for axis in axes]
    stored = [_create_array(x, path / str(n), order, names) for n, x in enumerate(levels)]
    for level, target in zip(levels, stored, strict=True):
        level.store(target)
    if raster.masks:
        listing = {"version": "0.5", "labels": [*raster.masks]}
        zarr.create_group(path / "labels", attributes={"ome": listing})
    for name, mask in raster.masks.items():
        own = order_of(mask.axes or "") or ""
        _write_image(mask, path / "labels" / name, own, {"source": {"image": "../../"}})


async def _other_tasks() -> None:
    while others := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(others)


def write(raster: Raster, path: Path) -> None:
    try:
        if order := _image_order(raster):
            _write_image(raster, path, order, {})
        else:
            axes = raster.axes or ""
            raster.store(_create_array(raster, path, axes, [*axes.lower()]))
    except BaseException:
        # Zarr's own thread goes on with a call's other chunks, and would make the folder again.
        sync(_other_tasks())
        raise
