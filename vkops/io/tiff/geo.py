"""GeoTIFF's tags, which place an image on Earth, and GDAL's, which describe its values."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkops.dtypes import Array
from vkops.errors import ArgumentError
from vkops.io.raster import Raster, Spacing, nodata_in

_SCALE, _TIES, _MATRIX, _RPC = 33550, 33922, 34264, 50844
_KEYS, _KEY_NUMBERS, _KEY_TEXT = 34735, 34736, 34737
_GDAL_METADATA, _GDAL_NODATA = 42112, 42113
_TYPES = dict.fromkeys((_SCALE, _TIES, _MATRIX, _RPC, _KEY_NUMBERS), "d")
_TYPES |= {_KEYS: "H", _KEY_TEXT: "s"}
_RASTER_TYPE, _PIXEL_IS_POINT = 1025, 2
_STATISTICS = re.compile(r'\s*<Item name="STATISTICS_[^>]*>[^<]*</Item>')


@dataclass(frozen=True)
class Georeference:
    tags: dict[int, Any]
    words = "its place on Earth"

    @property
    def reference_system(self) -> object:
        """Return the GeoTIFF keys that describe its reference system."""
        return [self.tags.get(code) for code in (_KEYS, _KEY_NUMBERS, _KEY_TEXT)]

    @property
    def has_affine(self) -> bool:
        """Return False for an image that only control points or a camera's model place."""
        return _MATRIX in self.tags or {_SCALE, _TIES} <= self.tags.keys()

    @property
    def _centring(self) -> Array:
        """Return the matrix from a cell's index to the raster coordinates of its centre."""
        keys = np.reshape(self.tags.get(_KEYS, ()), (-1, 4)).tolist()
        matrix = np.eye(4)
        matrix[:2, 3] = 0 if [_RASTER_TYPE, 0, 1, _PIXEL_IS_POINT] in keys else 0.5
        return matrix

    @property
    def affine(self) -> Array:
        if not self.has_affine:
            raise ArgumentError("it has no transform to the ground", fix="warp it with GDAL first")
        matrix = np.reshape(self.tags.get(_MATRIX, np.eye(4)), (4, 4)).astype(float)
        if _MATRIX not in self.tags:
            steps, ties = np.multiply(self.tags[_SCALE][:2], (1, -1)), self.tags[_TIES]
            matrix[:2, :2], matrix[:2, 3] = np.diag(steps), ties[3:5] - steps * ties[:2]
        matrix[2] = 0, 0, 1, 0
        return matrix @ self._centring

    def moved(self, change: Array) -> Georeference:
        tags, steps, firsts = dict(self.tags), change.diagonal()[:2], change[:2, 3]
        to_old = self._centring @ change @ np.linalg.inv(self._centring)
        if _MATRIX in tags:
            tags[_MATRIX] = (np.reshape(tags[_MATRIX], (4, 4)) @ to_old).ravel()
        if _TIES in tags:
            ties = np.array(tags[_TIES], float).reshape(-1, 6)
            if _SCALE in tags:  # Many readers expect the tie to stay at the corner.
                shift = ties[:, :2] * (steps - 1) + to_old[:2, 3]
                ties[:, 3:5] += shift * tags[_SCALE][:2] * (1, -1)
            else:
                ties[:, :2] = (ties[:, :2] - to_old[:2, 3]) / steps
            tags[_TIES] = ties.ravel()
        if _SCALE in tags:
            tags[_SCALE] = (*(steps * tags[_SCALE][:2]), *tags[_SCALE][2:])
        if _RPC in tags:  # These are the offsets and the scales of the columns and the rows.
            tags[_RPC] = model = np.array(tags[_RPC], float)
            model[[3, 2]], model[[8, 7]] = (model[[3, 2]] - firsts) / steps, model[[8, 7]] / steps
        return Georeference(tags)

    def spacing(self) -> dict[str, Spacing]:
        """Return the pixels' size, in the units of the reference system."""
        steps = np.linalg.norm(self.affine[:2, :2], axis=0).tolist() if self.has_affine else ()
        return {axis: Spacing(step) for axis, step in zip("XY", steps, strict=False)}


def place_of(page: Any) -> Georeference | None:
    tags = {code: page.tags[code].value for code in _TYPES if code in page.tags}
    tags = {c: v if isinstance(v, str) else tuple(np.ravel(v).tolist()) for c, v in tags.items()}
    return Georeference(tags) if tags else None


def nodata_of(page: Any) -> float | None:
    text = str(page.tags.valueof(_GDAL_NODATA, "")).strip().replace(",", ".")
    try:
        return nodata_in(int(text) if text.lstrip("-").isdigit() else float(text), page.dtype)
    except ValueError:
        return None


def portable(text: dict[int, Any]) -> dict[int, Any]:
    """Return a page's text without the tags that are read apart, or statistics that go stale."""
    found = {code: value for code, value in text.items() if code not in (_KEY_TEXT, _GDAL_NODATA)}
    if _GDAL_METADATA in found:
        found[_GDAL_METADATA] = _STATISTICS.sub("", found[_GDAL_METADATA])
    return found


def tags_for(raster: Raster) -> list[tuple[Any, ...]]:
    """Return the tags of a raster's place and its no-data value, as tifffile takes them."""
    own = raster.place.tags if isinstance(raster.place, Georeference) else {}
    found = [
        (code, "s", 0, x.encode()) if isinstance(x, str) else (code, _TYPES[code], len(x), tuple(x))
        for code, x in own.items()
    ]
    return found if raster.nodata is None else [*found, (_GDAL_NODATA, "s", 0, str(raster.nodata))]
