"""Zarr arrays, and OME-Zarr images of version 0.4 or 0.5. It writes 0.5."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import zarr

from vkops.cli.formats.volume import SPACE, Spacing, Volume
from vkops.dtypes import DType, Shape
from vkops.errors import ArgumentError

ORDER = "TC" + SPACE
_TYPES = {"T": "time", "C": "channel"}


def _letters(names: Sequence[Any] | None) -> str | None:
    letters = "".join(str(name).upper() for name in names or ())
    return (
        letters
        if len(set(letters) & set(ORDER + "S")) == len(letters) == len(names or ()) > 0
        else None
    )


def _read_image(group: Any) -> Volume:
    image = group.attrs.get("ome", group.attrs)["multiscales"][0]
    level, axes = (
        image["datasets"][0],
        [a if isinstance(a, dict) else {"name": a} for a in image.get("axes", "tczyx")],
    )
    spacing = [Spacing(unit=axis.get("unit")) for axis in axes]
    for move in (
        m for owner in (level, image) for m in owner.get("coordinateTransformations") or ()
    ):
        steps = zip(
            spacing,
            move.get("scale", [1] * len(axes)),
            move.get("translation", [0] * len(axes)),
            strict=True,
        )
        spacing = [
            Spacing(step * by, unit, origin * by + shift)
            for (step, unit, origin), by, shift in steps
        ]
    names = [axis["name"].upper() for axis in axes]
    return Volume(group[level["path"]], _letters(names), dict(zip(names, spacing, strict=True)))


def read(path: Path) -> Volume:
    found: Any = zarr.open(path, mode="r")
    if isinstance(found, zarr.Array):
        names = getattr(found.metadata, "dimension_names", None) or found.attrs.get(
            "_ARRAY_DIMENSIONS"
        )
        return Volume(found, _letters(names if isinstance(names, (list, tuple)) else None))
    if "multiscales" not in found.attrs.get("ome", found.attrs):
        raise ArgumentError(
            f"it is a group of {sorted(found)[:8]}; give the path of one image in it"
        )
    return _read_image(found)


def create_array(path: Path, shape: Shape, dtype: DType, axes: str, chunks: Any = "auto") -> Any:
    return zarr.create_array(
        path, shape=shape, dtype=dtype, chunks=chunks, dimension_names=list(axes.lower())
    )


def describe(path: Path, axes: str, levels: Sequence[dict[str, Spacing]], kind: str) -> None:
    """Makes a folder an image whose levels are the arrays 0, 1 and so on."""

    def dataset(number: int, level: dict[str, Spacing]) -> dict[str, Any]:
        steps, _, origins = zip(*(level.get(axis, Spacing()) for axis in axes), strict=True)
        moves = [{"type": "scale", "scale": steps}, {"type": "translation", "translation": origins}]
        return {"path": str(number), "coordinateTransformations": moves}

    units = {axis: {"unit": unit} for axis, (_, unit, _) in levels[0].items() if unit}
    image = {
        "axes": [
            {"name": a.lower(), "type": _TYPES.get(a, "space"), **units.get(a, {})} for a in axes
        ],
        "datasets": [dataset(*level) for level in enumerate(levels)],
        "type": kind,
    }
    zarr.create_group(path, attributes={"ome": {"version": "0.5", "multiscales": [image]}})
