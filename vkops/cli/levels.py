"""A pyramid's levels, the blocks that they are made in, and the work on one block."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vkops.cli import formats
from vkops.cli.formats.volume import Arranged, Spacing, reading
from vkops.compiler.descs import Box, ceil_div
from vkops.dtypes import FLOAT32, FLOAT64, Array, DType, Shape
from vkops.operators import OPERATORS

_CHUNK = {1: (1 << 20,), 2: (1024, 1024), 3: (64, 128, 128)}
_BLOCK_BYTES = 64 << 20
_TWICE = 2 - 1e-6  # Sides are stored with rounding.


def halved(block: Array, factors: Shape, has_labels: bool) -> Array:
    """By 1 or 2 along each of its last axes. An odd axis rounds up, so no edge is lost."""
    rank, sizes = len(factors), block.shape[-len(factors) :]
    pool = OPERATORS[f"{'mode' if has_labels else 'avg'}_pool{rank}d"].function
    half = pool(block.reshape(-1, 1, *sizes), [*map(min, sizes, factors)], ceil_mode=True)
    return half.reshape(*block.shape[:-rank], *half.shape[-rank:])


def halvings(sizes: Shape, steps: Sequence[float] | None) -> Iterator[Shape]:
    """Each level's factors, down to a single voxel.

    Given the voxel's sides, only those under twice the finest are halved.
    """
    sides = list(steps or [1.0] * len(sizes))
    while max(sizes) > 1:
        finest = min(side for side, size in zip(sides, sizes, strict=True) if size > 1)
        limit = _TWICE * finest if steps else math.inf
        pairs = zip(sides, sizes, strict=True)
        factors = tuple(2 if size > 1 and side < limit else 1 for side, size in pairs)
        yield factors
        sizes, sides = shrunk(sizes, factors), list(map(operator.mul, sides, factors))


def shrunk(shape: Shape, factors: Shape) -> Shape:
    return (*shape[: -len(factors)], *map(ceil_div, shape[-len(factors) :], factors))


def coarser(spacing: dict[str, Spacing], axes: str, factors: Shape) -> dict[str, Spacing]:
    """A voxel lies at the centre of those that it came from."""
    pairs = zip(axes, factors, strict=True)
    return spacing | {a: spacing.get(a, Spacing()).resized(n, (n - 1) / 2) for a, n in pairs}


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
    factors: tuple[Shape, ...]  # From each level to the next.
    has_labels: bool
    dtype: DType

    def make(self, level: int, box: Box) -> None:
        """Halves a block of a level into the next. The input's is also copied to level 0."""
        input, *levels = _opened(self)
        key = tuple(slice(r.start, r.stop) for r in box)
        block = (levels[level] if level else input)[key]
        if level == 0:
            levels[0][key] = block
        if level < len(self.factors):
            block = np.ascontiguousarray(block, FLOAT32 if self.dtype == FLOAT64 else self.dtype)
            half = halved(block, self.factors[level], self.has_labels)
            starts = shrunk(tuple(r.start for r in box), self.factors[level])
            key = tuple(slice(at, at + n) for at, n in zip(starts, half.shape, strict=True))
            levels[level + 1][key] = half


@functools.lru_cache(1)
def _opened(pyramid: Pyramid) -> list[Any]:
    import zarr

    with reading():
        stored = formats.read_volume(pyramid.source).array
    levels = (pyramid.folder / str(n) for n in range(1 + len(pyramid.factors)))
    input = Arranged(stored, pyramid.axes, pyramid.order, dtype=pyramid.dtype)
    return [input, *(zarr.open(level, mode="r+") for level in levels)]
