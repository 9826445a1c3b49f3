"""Cutting a box of a tensor into smaller ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from vkops.compiler.descs import Box, TensorDesc, ceil_div


def slowest_axis(desc: TensorDesc, box: Box, first_axis: int = 0) -> int | None:
    """The first that can be cut, in the order of memory. So planes are parted before any is cut."""
    return next((a for a in desc.order if a >= first_axis and len(box[a]) > desc.grain(a)), None)


def bisect(desc: TensorDesc, box: Box, cut: Callable[[Box], int | None]) -> Iterator[Box]:
    """Halves a box along the axis that `cut` names, until it names none."""
    if (axis := cut(box)) is None:
        yield box
        return
    # Rows of whole quads keep their vector loads and stores.
    grain = 4 if len(box[axis]) >= 8 else desc.grain(axis)
    middle = ceil_div(len(box[axis]), 2 * grain) * grain
    for half in (box[axis][:middle], box[axis][middle:]):
        yield from bisect(desc, (*box[:axis], half, *box[axis + 1 :]), cut)


def tiles(desc: TensorDesc, box: Box, room: int, first_axis: int = 0) -> Iterator[Box]:
    """Parts of no more than `room` bytes."""

    def cut(part: Box) -> int | None:
        return None if desc.of(part).nbytes <= room else slowest_axis(desc, part, first_axis)

    return bisect(desc, box, cut)
