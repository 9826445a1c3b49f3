"""Makes the operands that hold a batch's pixels, and finds each result's pixels in them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from vkops.compiler.images import COLOUR_QUADS, padded, rounded
from vkops.dtypes import Array
from vkops.engine.gathered import Gathered
from vkops.engine.transfers import IMPORTED_FROM
from vkops.vision.images import Image

# Such a function takes pieces of images. It returns bytes that hold them all where they lie, and
# their offsets there, or else None.
Finder = Callable[[list[Array]], tuple[Array, Array] | None]
# Rows that are read to at least this share are taken whole, so that a software driver can read them
# in place.
NEARLY_WHOLE = 0.9


class Located(NamedTuple):
    """Each result's first byte and pitch, and the quads that find a frame's chroma."""

    starts: Array
    pitches: Array
    colours: Array | int = 0


class Pieces(NamedTuple):
    """The parts of images that go to the device."""

    images: list[int]  # This is each piece's image.
    # These are each piece's rows and columns, or None if Tensors go whole.
    boxes: list[list[list[int]]] | None
    numbers: Array  # This is each result's piece.
    corners: Array  # This is each result's first row and column in its piece.


class Held(NamedTuple):
    """The operands that hold the pieces, with the offset and pitch of each plane of each piece."""

    operands: list[Any]
    offsets: list[int]
    pitches: list[int]


def pieces_of(images: list[Image], owners: Array, spans: Array, room: float) -> Pieces:
    """Return what to take, given each result's image and the rows and columns that it reads.

    Tensors that fit in `room` are read where they are. Otherwise only what is needed is taken.
    """
    begins = np.append(True, owners[1:] != owners[:-1])
    used = owners[begins].tolist()
    if room and _nbytes([plane for n in used for plane in images[n].planes]) <= room:
        return Pieces(used, None, np.cumsum(begins) - 1, spans[..., 0])
    begins, boxes = _pieces(spans, begins)
    used = owners[begins].tolist()
    if len(used) == 1 and np.diff(boxes[0, 1]) >= NEARLY_WHOLE * images[used[0]].shape[1]:
        boxes[:, 1] = 0, images[used[0]].shape[1]
    if any(images[n].chroma for n in used):  # A piece starts with a whole chroma sample.
        boxes[..., 0] &= ~1
    return Pieces(used, boxes[begins].tolist(), np.cumsum(begins) - 1, (spans - boxes)[..., 0])


def hold(images: list[Image], pieces: Pieces, is_resident: bool, in_place: Finder | None) -> Held:
    """Return the operands that hold these pieces."""
    used = [images[n] for n in pieces.images]
    if pieces.boxes is None:
        return _joined([plane for image in used for plane in image.planes], used)
    planes = [plane for cut in map(_cut, used, pieces.boxes) for plane in cut]
    return _joined(planes) if is_resident else _gathered(planes, _finder(in_place, used))


def _finder(in_place: Finder | None, images: list[Image]) -> Finder | None:
    """Return `in_place`, or None if a frame's U and V differ in pitch.

    The table has one for both.
    """
    pitches = ({plane.strides[0] for plane in image.chroma} for image in images)
    return in_place if in_place and all(len(some) < 2 for some in pitches) else None


def _nbytes(planes: list[Any]) -> int:
    return sum({id(plane): math.prod(plane.shape) for plane in planes}.values())


def _pieces(spans: Array, begins: Array) -> tuple[Array, Array]:
    """Return which results begin a piece, and the box of each result's piece.

    The results of one image share a piece if that takes fewer pixels than one for each.
    """
    if begins.all():
        return begins, spans.copy()
    firsts, image = np.flatnonzero(begins), np.cumsum(begins) - 1
    ends = np.minimum.reduceat(spans[..., 0], firsts), np.maximum.reduceat(spans[..., 1], firsts)
    hulls, apart = np.stack(ends, 2), np.add.reduceat(np.diff(spans).prod((1, 2)), firsts)
    shares = (np.diff(hulls).prod((1, 2)) <= apart)[image]
    return begins | ~shares, np.where(shares[:, None, None], hulls[image], spans)


def _cut(image: Image, piece: list[list[int]]) -> list[Any]:
    """Return views of each of an image's planes within a piece."""
    (top, bottom), (left, right) = piece
    source, rows, columns = image.source, slice(top, bottom), slice(left, right)
    planes = [source[rows, columns] if image.place is None else source[image.place, rows, columns]]
    for x in image.chroma:
        planes.append(x[top // 2 : (bottom + 1) // 2, left // 2 : (right + 1) // 2])
    return planes


def _gathered(planes: list[Array], in_place: Finder | None) -> Held:
    """Return host planes as one operand, which reads them where they are if it can."""
    if found := in_place and in_place(planes):
        return Held([found[0]], found[1].tolist(), [plane.strides[0] for plane in planes])
    *offsets, total = itertools.accumulate([plane.size for plane in planes], initial=0)
    # A software driver reads a large array in place. Any other is copied, to a rounded-up size.
    is_one_run = len(planes) == 1 and total >= IMPORTED_FROM and planes[0].flags.c_contiguous
    pixels = planes[0].ravel() if is_one_run else Gathered(planes, offsets, rounded(total))
    return Held([pixels], offsets, [plane.size // len(plane) for plane in planes])


def _joined(planes: list[Any], whole: Sequence[Image] = ()) -> Held:
    """Return each plane as an operand of its own, for the device to join.

    Images that are taken `whole` from one batch share an operand.
    """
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
    offsets, pitches = map(list, zip(*found, strict=True))
    return Held([plane for plane, _ in operands.values()], offsets, pitches)


def located(images: list[Image], taken: Pieces, held: Held) -> Located:
    """Return where each result's pixels are in the operands."""
    used, pieces, corners = [images[n] for n in taken.images], taken.numbers, taken.corners
    (offsets, pitches), (down, across) = np.array(held[1:], np.int64), corners.T
    if len(offsets) == len(used):
        starts = offsets[pieces] + down * pitches[pieces] + across * used[0].shape[2]
        return Located(starts, pitches[pieces])
    # RGB is one plane, NV12 is two, and any other frame is three. `luma`, `u` and `v` are the
    # numbers of each result's planes.
    counts = np.array([len(image.planes) for image in used])
    luma, counts = (np.cumsum(counts) - counts)[pieces], counts[pieces]
    u, v = luma + (counts > 1), luma + counts - 1
    step = np.choose(counts - 1, (0, 2, 1))  # This is the step from one chroma sample to the next.
    chroma_offset = down // 2 * pitches[u] + across // 2 * step
    chroma = offsets[u] + chroma_offset, offsets[v] + chroma_offset + (step == 2), pitches[u], step
    gains = np.array([image.coefficients for image in used])[pieces]
    colours = np.column_stack([*chroma, corners % 2, gains]).reshape(-1, COLOUR_QUADS, 4)
    starts = offsets[luma] + down * pitches[luma] + across * np.where(step, 1, 3)
    return Located(starts, pitches[luma], colours)
