"""Zarr arrays, and OME-Zarr images up to version 0.5. It writes 0.5."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr
from zarr.core.sync import sync

from vkops.cli.formats import is_zarr
from vkops.cli.formats.volume import SPACE, Spacing, Volume, present
from vkops.dtypes import DType, Shape
from vkops.errors import ArgumentError

ORDER = "TC" + SPACE
_TYPES = {"T": "time", "C": "channel"} | dict.fromkeys(SPACE, "space")
_VERSIONS = ("0.1", "0.2", "0.3", "0.4", "0.5")
_READ_KEYS = {
    "ome",
    "version",
    "multiscales",
    "omero",
    "image-label",
    "_ARRAY_DIMENSIONS",
    "_creator",
}


class Level(NamedTuple):
    shape: Shape
    spacing: dict[str, Spacing]
    chunks: Any = "auto"


def _letters(names: Any) -> str | None:
    """A bare array's axes, if each is named by a letter of its own."""
    letters = [str(name).upper() for name in names] if isinstance(names, (list, tuple)) else []
    are_known = len({*letters} & {*ORDER, "S"}) == len(letters)
    return "".join(letters) if letters and are_known else None


def _by_type(axes: list[dict[str, Any]]) -> str:
    """An axis of a type of its own counts as the channels."""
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
            f"its axes have the types {kinds};"
            " give at most one of time, one of channels and three of space"
        )
    return found


def _spacing(axes: list[dict[str, Any]], moves: list[dict[str, Any]]) -> list[Spacing]:
    found = [Spacing(unit=axis.get("unit")) for axis in axes]
    for move in moves:
        kind = move["type"]
        if kind != "identity" and not (kind in ("scale", "translation") and kind in move):
            raise ArgumentError(
                f"its transformation {move} is not known; give scales and translations"
            )
        scales = move.get("scale", [1] * len(axes))
        shifts = move.get("translation", [0] * len(axes))
        found = [
            Spacing(step * by, unit, origin * by + shift)
            for (step, unit, origin), by, shift in zip(found, scales, shifts, strict=True)
        ]
    return found


def _unread(*attributes: Any) -> list[str]:
    keys = sorted({key for some in attributes for key in some} - _READ_KEYS)
    return [f"its attributes {', '.join(keys)}"] if keys else []


def _read_image(path: Path, group: Any, ome: Any) -> Volume:
    image, *others = ome["multiscales"]
    axes = [a if isinstance(a, dict) else {"name": a} for a in image.get("axes", "tczyx")]
    level, letters = image["datasets"][0], _by_type(axes)
    moves = [m for owner in (level, image) for m in owner.get("coordinateTransformations") or ()]
    omero, labels = ome.get("omero"), ome.get("image-label")
    names = [channel.get("label") for channel in (omero or {}).get("channels", ())]
    if labels:  # Its source is a path that only holds where it lies now.
        labels = {key: value for key, value in labels.items() if key not in ("source", "version")}
    levels = {x["path"].partition("/")[0] for i in ome["multiscales"] for x in i["datasets"]}
    members = {member.name for member in path.iterdir() if is_zarr(member)}
    dropped = [f"its {name} group" for name in sorted(members - levels)]
    dropped += present({"its other multiscale images": others}) + _unread(group.attrs, ome)
    return Volume(
        group[level["path"]],
        letters,
        dict(zip(letters, _spacing(axes, moves), strict=True)) if moves else {},  # Since 0.4.
        channels=tuple(names) if any(names) else (),
        labels=labels,
        omero=omero,
        ome_axes=dict(zip(letters, axes, strict=True)),
        dropped=tuple(dropped),
    )


def _ome_of(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)


def _read_array(path: Path, array: Any) -> Volume:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    dropped, around = _unread(array.attrs), path.resolve().parent
    if is_zarr(around) and "multiscales" in _ome_of(zarr.open(around, mode="r")):
        dropped.append(f"what the image {around.name} says of this level")
    return Volume(array, _letters(names), dropped=tuple(dropped))


def _check_version(owner: Any) -> None:
    if (version := str(owner.get("version", _VERSIONS[-1]))) not in _VERSIONS:
        raise ArgumentError(f"it is OME-Zarr {version}, which is not known; convert it to 0.5")


def read(path: Path) -> Volume:
    found: Any = zarr.open(path, mode="r")
    if isinstance(found, zarr.Array):
        return _read_array(path, found)
    ome = _ome_of(found)
    _check_version(ome)
    if not ome.get("multiscales"):
        raise ArgumentError(
            f"it is a group of {sorted(found)[:8]}; give the path of one image in it"
        )
    _check_version(ome["multiscales"][0])  # Where it was until 0.4.
    return _read_image(path, found, ome)


def other_members(path: Path) -> list[str]:
    found: Any = zarr.open(path, mode="r")
    if isinstance(found, zarr.Array):
        return []
    image, *_ = _ome_of(found).get("multiscales") or [{"datasets": []}]
    own = {"zarr.json", *(level["path"].partition("/")[0] for level in image["datasets"])}
    return sorted(x.name for x in path.iterdir() if x.name not in own and x.name[0] != ".")


def order_of(axes: str) -> str | None:
    """An image's axes, with S for its channels; or None if it cannot have these."""
    ranked = sorted(axes, key=lambda axis: ORDER.index(axis.replace("S", "C")))
    return None if {"C", "S"} <= {*axes} or len({*axes} & {*SPACE}) < 2 else "".join(ranked)


def _axes(like: Volume, order: str) -> list[dict[str, Any]]:
    found = []
    for letter in order.replace("S", "C"):
        own, unit = like.ome_axes.get(letter, {}), like.spacing.get(letter, Spacing()).unit
        axis = {"name": own.get("name", letter.lower()), "type": own.get("type") or _TYPES[letter]}
        found.append(axis | ({"unit": unit} if unit else {}))
    return found


def create_array(path: Path, shape: Shape, dtype: DType, names: Any, chunks: Any = "auto") -> Any:
    dtype = np.dtype(dtype.str)  # Zarr does not know C's `long long` for int64.
    return zarr.create_array(path, shape=shape, dtype=dtype, chunks=chunks, dimension_names=names)


def _omero(like: Volume, sizes: dict[str, int], dtype: DType) -> dict[str, Any]:
    if like.omero:
        omero = copy.deepcopy(like.omero)
        if omero.get("rdefs", {}).get("defaultZ", 0) >= sizes.get("Z", 1):
            omero["rdefs"]["defaultZ"] = sizes.get("Z", 1) // 2  # The plane that viewers open.
        return omero
    # The format wants a colour and a window beside each name.
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (0, 1)
    look = {"color": "FFFFFF", "window": {"min": low, "max": high, "start": low, "end": high}}
    # OME-TIFF has one name for all the bands of a pixel.
    names = like.channels * sizes.get("C", 1) if len(like.channels) == 1 else like.channels
    return {"channels": [look | ({"label": name} if name else {}) for name in names]}


def lost(like: Volume, order: str) -> list[str]:
    said = {
        f"its step along {axis}, which is not among its axes": spacing != Spacing()
        for axis, spacing in like.spacing.items()
        if axis not in order
    }
    return [*present(said), *like.only_in_tiff]


def create_image(
    path: Path, like: Volume, order: str, levels: Sequence[Level], dtype: DType, kind: str
) -> list[Any]:
    """A group whose levels are the arrays 0, 1 and so on."""
    axes, datasets = _axes(like, order), []
    for number, level in enumerate(levels):
        steps, _, origins = zip(*(level.spacing.get(a, Spacing()) for a in order), strict=True)
        moves = [{"type": "scale", "scale": steps}, {"type": "translation", "translation": origins}]
        datasets.append({"path": str(number), "coordinateTransformations": moves})
    ome: dict[str, Any] = {
        "version": "0.5",
        "multiscales": [{"axes": axes, "datasets": datasets, "type": kind}],
    }
    if like.channels or like.omero:
        sizes = dict(zip(order.replace("S", "C"), levels[0].shape, strict=True))
        ome["omero"] = _omero(like, sizes, dtype)
    if like.labels is not None:
        ome["image-label"] = like.labels
    zarr.create_group(path, attributes={"ome": ome})
    names = [axis["name"] for axis in axes]
    return [
        create_array(path / str(number), level.shape, dtype, names, level.chunks)
        for number, level in enumerate(levels)
    ]


def wait_for_writes() -> None:
    """After a failure or a signal, Zarr's own thread goes on with the call's other chunks."""

    async def wait() -> None:
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(others)

    sync(wait())
