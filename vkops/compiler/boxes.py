"""Cutting a box of a tensor into smaller ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

from vkops.compiler.descs import Box, TensorDesc, ceil_div
from vkops.dtypes import Shape


def slowest_axis(desc: TensorDesc, box: Box, first_axis: int = 0) -> int | None:
    """Return the first axis, in the order of memory, along which a box can be cut.

    So a box is cut between its planes before any plane is cut.
    """
    return next((a for a in desc.order if a >= first_axis and len(box[a]) > desc.grain(a)), None)


def slices(box: Box, within: Box) -> tuple[slice, ...]:
    """Return the slices that take `box` out of an array that holds `within`."""
    pairs = zip(box, within, strict=True)
    return tuple(
        slice(inner.start - outer.start, inner.stop - outer.start) for inner, outer in pairs
    )


def hull(*parts: Box) -> Box:
    """Return the least box that holds all of these."""
    if parts[0] == parts[-1] and len(parts) <= 2:
        return parts[0]
    axes = zip(*parts, strict=True)
    return tuple(range(min(r.start for r in along), max(r.stop for r in along)) for along in axes)


def flat_span(shape: Shape, box: Box) -> range:
    """Return the range from a box's first element to its last, in C order."""
    first = last = 0
    for size, positions in zip(shape, box, strict=True):
        first, last = first * size + positions[0], last * size + positions[-1]
    return range(first, last + 1)


def gapless_box(shape: Shape, span: range) -> Box:
    """Return the least box that holds these elements and is one run in C order."""
    box: list[range] = []
    for axis, size in enumerate(shape):
        first, last = (n // math.prod(shape[axis + 1 :]) % size for n in (span[0], span[-1]))
        box.append(range(size) if any(len(r) > 1 for r in box) else range(first, last + 1))
    return tuple(box)


def chunks_across(positions: range, chunk: int) -> int:
    return positions[-1] // chunk - positions[0] // chunk + 1


def chunkiest_axis(box: Box, chunks: Shape) -> int | None:
    """Return the axis that crosses the most chunks, if any crosses two.

    Cutting along it makes boxes more like cubes.
    """
    counts = list(map(chunks_across, box, chunks))
    return counts.index(max(counts)) if max(counts) > 1 else None


def bisect(
    desc: TensorDesc, box: Box, cut: Callable[[Box], int | None], chunks: Shape | None = None
) -> Iterator[Box]:
    """Halve a box along the axis that `cut` names until it names none, and yield the parts."""
    if (axis := cut(box)) is None:
        yield box
        return
    # Rows of whole quads keep their vector loads and stores.
    positions, grain = box[axis], 4 if len(box[axis]) >= 8 else desc.grain(axis)
    middle = ceil_div(len(positions), 2 * grain) * grain
    if chunks and (count := chunks_across(positions, chunks[axis])) > 1:
        middle = count // 2 * chunks[axis] - positions.start % chunks[axis]
    for half in (positions[:middle], positions[middle:]):
        yield from bisect(desc, (*box[:axis], half, *box[axis + 1 :]), cut, chunks)


def pieces(desc: TensorDesc, box: Box, room: int, first_axis: int = 0) -> Iterator[Box]:
    """Cut a box into parts of at most `room` bytes, as far as it can be cut."""

    def cut(part: Box) -> int | None:
        return None if desc.of(part).nbytes <= room else slowest_axis(desc, part, first_axis)

    return bisect(desc, box, cut)
