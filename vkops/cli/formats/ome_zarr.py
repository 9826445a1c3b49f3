"""Zarr arrays, and OME-Zarr images up to version 0.5. It writes 0.5."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr
from zarr.core.sync import sync

from vkops.cli.formats.volume import SPACE, Spacing, Volume
from vkops.dtypes import DType, Shape
from vkops.errors import ArgumentError

ORDER = "TC" + SPACE
_TYPES = {"T": "time", "C": "channel"} | dict.fromkeys(SPACE, "space")
_OF_TIFFS = {"colormap": "its palette", "iccprofile": "its ICC profile"}
_VERSIONS = ("0.1", "0.2", "0.3", "0.4", "0.5")


class Level(NamedTuple):
    shape: Shape
    spacing: dict[str, Spacing]
    chunks: Any = "auto"


def _letters(names: Sequence[Any] | None) -> str | None:
    letters = "".join(str(name).upper() for name in names or ())
    return (
        letters
        if len(set(letters) & set(ORDER + "S")) == len(letters) == len(names or ()) > 0
        else None
    )


def _by_type(axes: list[dict[str, Any]]) -> str:
    """An axis of a type of its own counts as the channels."""
    names = [axis["name"].upper() for axis in axes]
    kinds = [axis.get("type") or _TYPES.get(name) for axis, name in zip(axes, names, strict=True)]
    spatial = [name for name, kind in zip(names, kinds, strict=True) if kind == "space"]
    is_lettered = len({*spatial} & {*SPACE}) == len(spatial)
    letters = iter(spatial if is_lettered else SPACE[-len(spatial) :])
    found = "".join(
        next(letters, "C") if k == "space" else "T" if k == "time" else "C" for k in kinds
    )
    if len(set(found)) < len(found):
        raise ArgumentError(
            f"its axes have the types {kinds};"
            " give at most one of time, one of channels and three of space"
        )
    return found


def _spacing(axes: list[dict[str, Any]], moves: list[dict[str, Any]]) -> list[Spacing]:
    found = [Spacing(unit=axis.get("unit")) for axis in axes]
    for move in moves:
        if (
            move["type"] != "identity"
            and move["type"] not in {"scale", "translation"} & move.keys()
        ):
            raise ArgumentError(
                f"its transformation {move} is not known; give scales and translations"
            )
        scales, shifts = (
            move.get("scale", [1] * len(axes)),
            move.get("translation", [0] * len(axes)),
        )
        found = [
            Spacing(step * by, unit, origin * by + shift)
            for (step, unit, origin), by, shift in zip(found, scales, shifts, strict=True)
        ]
    return found


def _read_image(group: Any, ome: Any) -> Volume:
    image = ome["multiscales"][0]
    axes = [a if isinstance(a, dict) else {"name": a} for a in image.get("axes", "tczyx")]
    level, letters = image["datasets"][0], _by_type(axes)
    moves = [m for owner in (level, image) for m in owner.get("coordinateTransformations") or ()]
    names = [channel.get("label") for channel in ome.get("omero", {}).get("channels", ())]
    kept = {"omero": ome["omero"]} if "omero" in ome else {}
    labels = ome.get("image-label")
    dropped = ["its labels group, whose images are volumes of their own"] * ("labels" in group)
    return Volume(
        group[level["path"]],
        letters,
        dict(zip(letters, _spacing(axes, moves), strict=True)),
        channels=tuple(names) if any(names) else (),
        # Its source is a path that only holds where it lies now.
        labels=labels and {k: v for k, v in labels.items() if k not in ("source", "version")},
        ome=kept | {"axes": dict(zip(letters, axes, strict=True))},
        dropped=(*dropped, *["its other multiscale images"] * (len(ome["multiscales"]) > 1)),
    )


def read(path: Path) -> Volume:
    found: Any = zarr.open(path, mode="r")
    if isinstance(found, zarr.Array):
        names = getattr(found.metadata, "dimension_names", None) or found.attrs.get(
            "_ARRAY_DIMENSIONS"
        )
        return Volume(found, _letters(names if isinstance(names, (list, tuple)) else None))
    ome = found.attrs.get("ome", found.attrs)
    for owner in ome, *ome.get("multiscales", ())[:1]:
        if str(version := owner.get("version", _VERSIONS[-1])) not in _VERSIONS:
            raise ArgumentError(f"it is OME-Zarr {version}, which is not known; convert it to 0.5")
    if "multiscales" not in ome:
        raise ArgumentError(
            f"it is a group of {sorted(found)[:8]}; give the path of one image in it"
        )
    return _read_image(found, ome)


def order_of(axes: str) -> str | None:
    """An image's axes, with S for its channels; or None if it cannot have these."""
    ranked = sorted(axes, key=lambda axis: ORDER.index(axis.replace("S", "C")))
    return None if {"C", "S"} <= {*axes} or len({*axes} & {*SPACE}) < 2 else "".join(ranked)


def _axes(like: Volume, order: str) -> list[dict[str, Any]]:
    found = []
    for letter in order.replace("S", "C"):
        own, unit = (
            like.ome.get("axes", {}).get(letter, {}),
            like.spacing.get(letter, Spacing()).unit,
        )
        axis = {"name": own.get("name", letter.lower()), "type": own.get("type") or _TYPES[letter]}
        found.append(axis | ({"unit": unit} if unit else {}))
    return found


def create_array(path: Path, shape: Shape, dtype: DType, names: Any, chunks: Any = "auto") -> Any:
    dtype = np.dtype(dtype.str)  # Zarr does not know C's `long long` for int64.
    return zarr.create_array(path, shape=shape, dtype=dtype, chunks=chunks, dimension_names=names)


def _omero(names: Sequence[str | None], dtype: DType) -> dict[str, Any]:
    """The format wants a colour and a window beside each name."""
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (0, 1)
    look = {"color": "FFFFFF", "window": {"min": low, "max": high, "start": low, "end": high}}
    return {"channels": [look | ({"label": name} if name else {}) for name in names]}


def lost(like: Volume) -> list[str]:
    return [what for key, what in _OF_TIFFS.items() if like.tiff.get(key) is not None]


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
    if like.channels or "omero" in like.ome:
        ome["omero"] = like.ome.get("omero") or _omero(like.channels, dtype)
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
