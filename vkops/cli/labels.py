"""Tells labels from intensities, and carries an image's labels onto its new grid."""

from __future__ import annotations

import argparse
import random
from dataclasses import replace
from typing import Any

import numpy as np

from vkops import ndimage
from vkops.dtypes import Array
from vkops.errors import ArgumentError
from vkops.io import Raster, arrays

_BOX_CELLS = 1 << 19
_LEAST_CELLS, _MOST_CELLS = 4 << 20, 256 << 20  # The sample grows until it has enough foreground.
_ENOUGH_PAIRS = 1000
_STRIDE = 97  # A prime stride does not keep to one column.


def _pairs(sample: Array, rank: int, nodata: float | None) -> tuple[int, int]:
    """Count the pairs of neighbours in the foreground, and those of them that are equal.

    The foreground is all that differs from the commonest value.
    """
    holds = sample == sample  # A NaN holds nothing.
    if nodata is not None:
        holds &= sample != nodata
    some = sample[holds][:: _STRIDE if sample.size > _STRIDE << 10 else 1]
    if not some.size:
        return 0, 0
    values, counts = np.unique(some, return_counts=True)
    is_front, pairs, equal = holds & (sample != values[counts.argmax()]), 0, 0
    for axis in range(-rank, 0):
        cells, front = sample.swapaxes(0, axis), is_front.swapaxes(0, axis)
        both = front[1:] & front[:-1]
        pairs += int(np.count_nonzero(both))
        equal += int(np.count_nonzero(both & (cells[1:] == cells[:-1])))
    return pairs, equal


def _has_fractions(sample: Array, nodata: float | None) -> bool:
    return bool((np.floor(sample) < sample).any(where=sample != nodata))


def looks_like_labels(raster: Raster) -> bool:
    """Return whether a sample holds whole numbers, most of whose neighbours are equal."""
    values, cells, pairs, equal = raster.arranged(raster.space_last), 0, 0, 0
    random.Random(0).shuffle(keys := [*arrays.boxes(values, _BOX_CELLS)])
    for key in keys:
        sample = values[key]
        if sample.dtype.kind == "f" and _has_fractions(sample, raster.nodata):
            return False
        counts = _pairs(sample, len(raster.spatial), raster.nodata)
        cells, pairs, equal = cells + sample.size, pairs + counts[0], equal + counts[1]
        if cells >= (_LEAST_CELLS if pairs >= _ENOUGH_PAIRS else _MOST_CELLS):
            break
    return 2 * equal > pairs


def add_flag(parser: argparse.ArgumentParser, rule: str) -> None:
    words = f"the values are labels, so take {rule}; or they are intensities"
    parser.add_argument("--labels", action=argparse.BooleanOptionalAction, help=words)


def are_held(raster: Raster, given: bool | None, asks_for_blend: bool) -> bool:
    """Return whether to treat the values as labels, or stop if nothing says and they look so."""
    if given is not None:
        return given
    if raster.labels is not None or raster.has_palette:
        return True
    if not asks_for_blend and "S" not in raster.sizes and looks_like_labels(raster):
        raise ArgumentError(
            "its values look like labels, and blending them would invent classes",
            fix="give --labels if they are, or --no-labels if they are intensities",
        )
    return False


def in_order(matrix: Array, order: str) -> Array:
    """Turn a 4 x 4 matrix on (x, y, z) into a homogeneous one on these axes."""
    found = np.eye(len(order) + 1)
    places = [*(n for n, axis in enumerate(order) if axis in "XYZ"), len(order)]
    own = [*("XYZ".index(order[n]) for n in places[:-1]), 3]
    found[np.ix_(places, places)] = matrix[np.ix_(own, own)]
    return found


def _carried(mask: Raster, image: Raster, result: Raster) -> Raster:
    """Return one image of labels, pending, on the result's grid.

    Labels of the image's shape lie on its grid, whatever their own metadata says.
    """
    is_alike = all(mask.sizes[axis] == image.sizes[axis] for axis in image.spatial)
    to_mask = np.linalg.inv((image if is_alike else mask).affine) @ result.affine
    sizes, order = {axis: result.sizes[axis] for axis in result.spatial}, mask.space_last
    matrix = in_order(to_mask, order)
    first = matrix[:-1, -1][-len(sizes) :]
    last = first + matrix.diagonal()[:-1][-len(sizes) :] * (np.array([*sizes.values()]) - 1)
    is_inside = (first >= -1).all() and (last <= [mask.sizes[axis] for axis in sizes]).all()

    def fill(stored: Raster) -> None:
        source, out = mask.arranged(order), stored.arranged(order)
        mode: Any = "nearest" if is_inside else "constant"
        ndimage.affine_transform(source, matrix, output=out, mode=mode, labels=True)

    spacing = mask.spacing | {a: result.spacing[a] for a in sizes if a in result.spacing}
    return replace(mask.pending(sizes, fill), spacing=spacing)


def carry(image: Raster, result: Raster) -> Raster:
    """Give a result the labels of its image, with the most linear weight at each new cell."""
    if not image.spacing:
        names = [f"its labels {name}, which have no scale" for name in image.masks]
        return replace(result, masks={}, dropped=(*result.dropped, *names))
    masks = {name: _carried(mask, image, result) for name, mask in image.masks.items()}
    loses_levels = not image.coarser and any(mask.coarser for mask in image.masks.values())
    lost = ["its labels' coarser levels"] if loses_levels else []
    return replace(result, masks=masks, dropped=(*result.dropped, *lost))
