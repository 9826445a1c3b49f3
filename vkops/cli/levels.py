"""A pyramid's levels, the boxes that they are made in, and the work on one box."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vkops import io
from vkops.compiler.descs import ceil_div
from vkops.dtypes import Array, DType, Shape
from vkops.io.arrays import CHUNK, Arranged, Key, frames_in_chunk
from vkops.operators import OPERATORS

_BOX_BYTES = 64 << 20
_TWICE = 2 - 1e-6  # Sides are stored with rounding.


def halved(values: Array, factors: Shape, has_labels: bool, nodata: float | None = None) -> Array:
    """Shrink each of the last axes by 1 or 2. An odd axis rounds up, so no edge is lost."""
    rank, sizes, is_real = len(factors), values.shape[-len(factors) :], values.dtype.kind == "f"
    planes, window = values.reshape(-1, 1, *sizes), [*map(min, sizes, factors)]
    if has_labels:  # Labels that are stored as floats vote by their bits.
        bits = planes.view(f"i{values.itemsize}") if is_real else planes
        half = (
            OPERATORS[f"mode_pool{rank}d"].function(bits, window, ceil_mode=True).view(values.dtype)
        )
    else:
        nodata = math.nan if nodata is None and is_real and np.isnan(values).any() else nodata
        half = OPERATORS[f"avg_pool{rank}d"].function(planes, window, ceil_mode=True, nodata=nodata)
    return half.reshape(*values.shape[:-rank], *half.shape[-rank:])


def halvings(sizes: Shape, steps: Sequence[float] | None) -> Iterator[Shape]:
    """Yield each level's factors, down to a single voxel.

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


def _along(size: int, stored: int, wanted: int) -> tuple[int, int]:
    """Return the lengths, along one axis, of the pyramid's chunks and of the boxes that make them.

    A box is whole chunks of the input, and of the first two levels.
    """
    unit = math.lcm(stored, 2)
    if unit >= size:
        return min(size, wanted), size
    if unit <= 2 * wanted:
        return 2 * wanted // unit * unit // 2, 2 * wanted // unit * unit
    divisors = [n for n in range(ceil_div(wanted, 4), 2 * wanted) if unit // 2 % n == 0]
    return max(divisors, default=unit // 2), unit


def _in_space(shape: Shape, stored: Shape, rank: int, itemsize: int) -> tuple[Shape, Shape]:
    wanted = list(CHUNK[rank])
    while True:
        chunk, box = zip(*map(_along, shape[-rank:], stored[-rank:], wanted), strict=True)
        box = (*stored[:-rank], *box)
        spare = [a for a in range(-rank, 0) if box[a] > math.lcm(stored[a], 2) and wanted[a] > 1]
        if math.prod(box) * itemsize <= _BOX_BYTES or not spare:
            return (*[1] * (len(shape) - rank), *chunk), box
        wanted[max(spare, key=wanted.__getitem__)] //= 2


def tiling(input: Arranged, order: str, rank: int) -> tuple[Shape, Shape]:
    """Return the shapes of the pyramid's chunks and of the boxes in which the input is read."""
    stored, itemsize = input.chunks or (1,) * len(order), input.dtype.itemsize
    chunk, box = _in_space(input.shape, stored, rank, itemsize)
    if order[0] != "T":
        return chunk, box
    frames = frames_in_chunk(input.shape[0], math.prod(map(min, chunk, input.shape)) * itemsize)
    span = stored[0] * max(frames // stored[0], 1)
    frames = max(n for n in range(1, frames + 1) if span % n == 0)
    return (frames, *chunk[1:]), (span, *box[1:])


class Pyramid(NamedTuple):
    """A description of a pyramid that pickles, from which a worker opens the files for itself."""

    source: Path
    axes: str  # These letters name the input's axes.
    order: str  # These letters name the pyramid's axes.
    folder: Path
    factors: tuple[Shape, ...]  # Each level is smaller than the last by these factors.
    has_labels: bool
    dtype: DType

    def make(self, level: int, key: Key) -> None:
        """Halve a box of a level into the next. The input's box is also copied to level 0."""
        nodata, input, *levels = opened(self)
        values = (levels[level] if level else input)[key]
        if level == 0:
            levels[0][key] = values
        if level < len(self.factors):
            values = np.ascontiguousarray(values, self.dtype)
            half = halved(values, self.factors[level], self.has_labels, nodata)
            starts = shrunk(tuple(part.start for part in key), self.factors[level])
            key = tuple(slice(at, at + n) for at, n in zip(starts, half.shape, strict=True))
            levels[level + 1][key] = half


@functools.lru_cache(1)
def opened(pyramid: Pyramid) -> list[Any]:
    """Return the input's no-data value, the input and each level."""
    import zarr

    raster = io.read(pyramid.source)
    levels = (pyramid.folder / str(n) for n in range(1 + len(pyramid.factors)))
    input = Arranged(raster.values, pyramid.axes, pyramid.order, dtype=pyramid.dtype)
    return [raster.nodata, input, *(zarr.open(level, mode="r+") for level in levels)]
