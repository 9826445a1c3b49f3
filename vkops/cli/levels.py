"""A pyramid's levels, the blocks that they are made in, and the work on one block."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vkops.cli import formats
from vkops.cli.formats.volume import SPACE, Arranged, Spacing
from vkops.compiler.descs import Box, ceil_div
from vkops.dtypes import Array, Shape
from vkops.operators import OPERATORS

_CHUNK = {1: (1 << 20,), 2: (1024, 1024), 3: (64, 128, 128)}
_BLOCK_BYTES = 64 << 20


def halved(block: Array, rank: int, has_labels: bool) -> Array:
    """An odd axis rounds up, so no edge is lost."""
    pool = OPERATORS[f"{'mode' if has_labels else 'avg'}_pool{rank}d"].function
    sizes = block.shape[-rank:]
    half = pool(block.reshape(-1, 1, *sizes), [min(n, 2) for n in sizes], ceil_mode=True)
    return half.reshape(*block.shape[:-rank], *half.shape[-rank:])


def shapes(shape: Shape, rank: int) -> Iterator[Shape]:
    """Down to a single voxel."""
    yield shape
    while max(shape[-rank:]) > 1:
        shape = (*shape[:-rank], *(ceil_div(n, 2) for n in shape[-rank:]))
        yield shape


def spacing_at(level: int, full: dict[str, Spacing], sizes: dict[str, int]) -> dict[str, Spacing]:
    """A voxel lies at the centre of those that it came from."""
    found = dict(full)
    for axis in sizes.keys() & set(SPACE):
        step, unit, origin = full.get(axis, Spacing())
        factor = 1 << min(level, (sizes[axis] - 1).bit_length())
        found[axis] = Spacing(step * factor, unit, origin + step * (factor - 1) / 2)
    return found


def _along(size: int, stored: int, wanted: int) -> tuple[int, int]:
    """A chunk's length and a block's. A block is whole chunks of the input and of two levels."""
    unit = math.lcm(stored, 2)
    if unit >= size:
        return min(size, wanted), size
    if unit <= 2 * wanted:
        return 2 * wanted // unit * unit // 2, 2 * wanted // unit * unit
    divisors = [n for n in range(ceil_div(wanted, 4), 2 * wanted) if unit // 2 % n == 0]
    return max(divisors, default=unit // 2), unit


def tiling(shape: Shape, stored: Shape | None, rank: int, itemsize: int) -> tuple[Shape, Shape]:
    """The pyramid's chunks and its blocks, given the input's chunks."""
    stored, wanted = stored or (1,) * len(shape), list(_CHUNK[rank])
    while True:
        chunk, block = zip(*map(_along, shape[-rank:], stored[-rank:], wanted), strict=True)
        block = (*stored[:-rank], *block)
        spare = [a for a in range(-rank, 0) if block[a] > math.lcm(stored[a], 2) and wanted[a] > 1]
        if math.prod(block) * itemsize <= _BLOCK_BYTES or not spare:
            return (*[1] * (len(shape) - rank), *chunk), block
        wanted[max(spare, key=wanted.__getitem__)] //= 2


def blocks(shape: Shape, block: Shape) -> Iterator[Box]:
    pairs = zip(shape, block, strict=True)
    return itertools.product(
        *([range(at, min(at + n, size)) for at in range(0, size, n)] for size, n in pairs)
    )


class Pyramid(NamedTuple):
    """All that a worker needs, which opens the files for itself."""

    source: Path
    axes: str  # The input's.
    order: str  # The pyramid's.
    folder: Path
    levels: int
    has_labels: bool

    @property
    def rank(self) -> int:
        return len(set(self.order) & set(SPACE))

    def make(self, level: int, box: Box) -> None:
        """Halves a block of a level into the next. The input's is also copied to level 0."""
        input, *levels = _opened(self)
        block = (levels[level] if level else input)[tuple(slice(r.start, r.stop) for r in box)]
        if level == 0:
            levels[0][tuple(slice(r.start, r.stop) for r in box)] = block
        if level + 1 < self.levels:
            half = halved(np.ascontiguousarray(block), self.rank, self.has_labels)
            starts = [
                r.start // (1 + (axis in SPACE)) for axis, r in zip(self.order, box, strict=True)
            ]
            levels[level + 1][tuple(map(slice, starts, np.add(starts, half.shape).tolist()))] = half


@functools.lru_cache(1)
def _opened(pyramid: Pyramid) -> list[Any]:
    import zarr

    input = Arranged(formats.read_volume(pyramid.source).array, pyramid.axes, pyramid.order)
    return [input, *(zarr.open(pyramid.folder / str(n), mode="r+") for n in range(pyramid.levels))]
