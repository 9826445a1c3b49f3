"""The operands that hold a batch's pixels, and where each result's are in them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from vkops.compiler.images import COLOUR_QUADS, padded
from vkops.dtypes import Array
from vkops.engine.gathered import Gathered
from vkops.operators.vision.images import Image

# From pieces of images to bytes that hold them all as they lie, and their offsets there; or None.
Finder = Callable[[list[Array]], tuple[Array, Array] | None]
NEARLY_WHOLE = 0.9  # Such rows are taken whole, so that a software driver can read them in place.


class Located(NamedTuple):
    """For each result: its first byte, its pitch, and the quads that find a frame's chroma."""

    starts: Array
    pitches: Array
    colours: Array | int = 0


class _Held(NamedTuple):
    operands: list[Any]
    offsets: Array  # These two are for each plane of each piece.
    pitches: Array


def locate(
    images: list[Image], owners: Array, spans: Array, room: float, in_place: Finder | None
) -> tuple[list[Any], Located]:
    """Given each result's image, in order, and the start and stop of its rows and columns.

    Tensors are read where they are, unless they are too large to bind whole. Otherwise only the
    pieces that are needed are taken.
    """
    begins = np.append(True, owners[1:] != owners[:-1])
    used = [images[n] for n in owners[begins].tolist()]
    is_resident = any(image.is_resident for image in images)
    if is_resident and _nbytes([plane for image in used for plane in image.planes]) <= room:
        pieces = np.zeros_like(spans)
        held = _joined([plane for image in used for plane in image.planes], used)
    else:
        begins, pieces = _pieces(spans, begins)
        used = [images[n] for n in owners[begins].tolist()]
        if len(used) == 1 and np.diff(pieces[0, 1]) >= NEARLY_WHOLE * used[0].shape[1]:
            pieces[:, 1] = 0, used[0].shape[1]
        if any(image.chroma for image in used):  # A piece starts with a whole chroma sample.
            pieces[..., 0] &= ~1
        pairs = zip(used, pieces[begins].tolist(), strict=True)
        planes = [plane for image, piece in pairs for plane in _cut(image, piece)]
        held = _joined(planes) if is_resident else _gathered(planes, _finder(in_place, used))
    return held.operands, _located(used, held, np.cumsum(begins) - 1, (spans - pieces)[..., 0])


def _finder(in_place: Finder | None, images: list[Image]) -> Finder | None:
    """The table has one pitch for U and V."""
    pitches = ({plane.strides[0] for plane in image.chroma} for image in images)
    return in_place if in_place and all(len(some) < 2 for some in pitches) else None


def _nbytes(planes: list[Any]) -> int:
    return sum({id(plane): math.prod(plane.shape) for plane in planes}.values())


def _pieces(spans: Array, begins: Array) -> tuple[Array, Array]:
    """Which results begin a piece, and each one's piece. An image's share one if that is less."""
    if begins.all():
        return begins, spans.copy()
    firsts, image = np.flatnonzero(begins), np.cumsum(begins) - 1
    ends = np.minimum.reduceat(spans[..., 0], firsts), np.maximum.reduceat(spans[..., 1], firsts)
    hulls, apart = np.stack(ends, 2), np.add.reduceat(np.diff(spans).prod((1, 2)), firsts)
    shares = (np.diff(hulls).prod((1, 2)) <= apart)[image]
    return begins | ~shares, np.where(shares[:, None, None], hulls[image], spans)


def _cut(image: Image, piece: list[list[int]]) -> list[Any]:
    (top, bottom), (left, right) = piece
    leading = () if image.place is None else (image.place,)
    return [
        image.source[(*leading, slice(top, bottom), slice(left, right))],
        *(x[top // 2 : (bottom + 1) // 2, left // 2 : (right + 1) // 2] for x in image.chroma),
    ]


def _gathered(planes: list[Array], in_place: Finder | None) -> _Held:
    if found := in_place and in_place(planes):
        return _Held([found[0]], found[1], np.array([plane.strides[0] for plane in planes]))
    sizes, rows = np.array([(plane.size, len(plane)) for plane in planes], np.int64).T
    offsets = np.cumsum(sizes) - sizes
    is_one_run = len(planes) == 1 and planes[0].flags.c_contiguous
    pixels = (
        planes[0].ravel() if is_one_run else Gathered(planes, offsets.tolist(), int(sizes.sum()))
    )
    return _Held([pixels], offsets, sizes // rows)


def _joined(planes: list[Any], whole: Sequence[Image] = ()) -> _Held:
    """Each is an operand, and the device joins them. Images that are `whole` may share one."""
    places = [image.place for image in whole for _ in image.planes] or [None] * len(planes)
    operands: dict[int, tuple[Any, int]] = {}
    found, total = [], 0
    for plane, place in zip(planes, places, strict=True):
        if id(plane) not in operands:
            operands[id(plane)] = plane, total
            total += padded(math.prod(plane.shape))
        rows, *row = plane.shape if place is None else plane.shape[1:]
        start, pitch = operands[id(plane)][1], math.prod(row)
        found.append((start + (place or 0) * rows * pitch, pitch))
    return _Held([plane for plane, _ in operands.values()], *np.array(found, np.int64).T)


def _located(used: list[Image], held: _Held, pieces: Array, corners: Array) -> Located:
    """Given each result's piece, and its first row and column there."""
    (_, offsets, pitches), (down, across) = held, corners.T
    if len(offsets) == len(used):
        starts = offsets[pieces] + down * pitches[pieces] + across * used[0].shape[2]
        return Located(starts, pitches[pieces])
    # RGB is one plane, NV12 two, and any other frame three. These number each result's.
    counts = np.array([len(image.planes) for image in used])
    luma, counts = (np.cumsum(counts) - counts)[pieces], counts[pieces]
    u, v = luma + (counts > 1), luma + counts - 1
    step = np.choose(counts - 1, (0, 2, 1))  # From one chroma sample to the next.
    block = down // 2 * pitches[u] + across // 2 * step
    chroma = offsets[u] + block, offsets[v] + block + (step == 2), pitches[u], step
    gains = np.array([image.coefficients for image in used])[pieces]
    colours = np.column_stack([*chroma, corners % 2, gains]).reshape(-1, COLOUR_QUADS, 4)
    starts = offsets[luma] + down * pitches[luma] + across * np.where(step, 1, 3)
    return Located(starts, pitches[luma], colours)
