"""The stages that sample a spline anywhere: under a matrix, or at an array of coordinates."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from vkops.compiler import boxes
from vkops.compiler.descs import Box, overlap
from vkops.compiler.splines import Extension, folded
from vkops.compiler.stages import Extremes, Stage, Value
from vkops.dtypes import Array, Shape, arange

Numbers = tuple[float, ...]
FARTHEST = 1 << 29  # No position is farther than this from the first cell.
_TINY = 1e-200  # Smaller numbers count as 0, since the kernel's quick sums have no subnormals.
_SHARED_CELLS = 3  # Parts that overlap by this many cells hold all four taps of any position.


class Affine(NamedTuple):
    """An affine map from an output's index to its position in the input.

    The position is `offset + matrix @ (index + before)`, summed in that order.
    """

    matrix: tuple[Numbers, ...]
    offset: Numbers
    before: Numbers
    skipped: Shape  # This many cells have been cropped off the front of each axis of the input.

    @classmethod
    def diagonal(cls, scales: Numbers, offset: Numbers, before: Numbers) -> Affine:
        axes = range(len(scales))
        matrix = tuple(tuple(scales[row] * (row == column) for column in axes) for row in axes)
        return cls(matrix, offset, before, (0,) * len(scales))

    def of_axes(self, axes: Sequence[int]) -> Affine:
        """Return the map among these axes alone."""

        def chosen(items: Sequence[Any]) -> tuple[Any, ...]:
            return tuple([items[axis] for axis in axes])

        matrix, offset, before, skipped = map(chosen, self)
        return Affine(tuple(map(chosen, matrix)), offset, before, skipped)

    def packed(self) -> Array:
        """Return the 3×6 array that `shaders/lib/positions.glsl` reads."""
        lacking = 3 - len(self.offset)
        rows = [(*[0.0] * lacking, *row, *rest) for row, *rest in zip(*self, strict=True)]
        numbers = np.array([*[(0.0,) * 6] * lacking, *rows], float)
        numbers[abs(numbers) < _TINY] = 0
        return numbers

    @classmethod
    def unpacked(cls, numbers: Array, rank: int) -> Affine:
        offset, before, skipped = numbers[-rank:, 3:].T.tolist()
        matrix = tuple(map(tuple, numbers[-rank:, 3 - rank : 3].tolist()))
        return cls(matrix, tuple(offset), tuple(before), tuple(map(int, skipped)))

    def bounds(self, box: Box) -> list[tuple[float, float]]:
        """Return the least and the greatest of each coordinate, over a box of outputs."""
        ends = [(r.start + n, r.stop - 1 + n) for r, n in zip(box, self.before, strict=True)]
        found = []
        for row, offset, skipped in zip(self.matrix, self.offset, self.skipped, strict=True):
            low = high = offset - skipped
            for weight, (first, last) in zip(row, ends, strict=True):
                low += weight * (first if weight > 0 else last)
                high += weight * (last if weight > 0 else first)
            found.append((low, high))
        return found


def taps_between(low: float, high: float, reach: int = 0) -> range:
    """Return the indices within `reach` of any tap of these positions, before any is folded."""
    return range(math.floor(low) - 2 - reach, math.floor(high) + 4 + reach)


def _longest_axis(box: Box, first: int = 0) -> int:
    return max(range(first, len(box)), key=lambda axis: len(box[axis]))


class Sampler(NamedTuple):
    """How a spline is sampled, apart from its positions."""

    sampled: tuple[bool, ...]  # Along any other spatial axis, an output reads its own index.
    order: int
    extension: Extension
    margin: int  # This many cells have been added before each sampled axis of the source.
    fill: int  # An output that has no position in the source gets these bits.
    fills: bool  # If so, positions past an edge get `fill`, and not the extension.
    votes: bool  # If so, it takes the label with the most weight, and not the sum.

    def span(self, low: float, high: float, size: int) -> range:
        """Return the cells of a sampled axis that positions within these bounds read."""
        low, high = (min(max(end, -FARTHEST), FARTHEST) + self.margin for end in (low, high))
        taps = taps_between(low, high)
        if self.extension == "nearest" or self.fills:
            cells = np.clip([taps[0], taps[-1]], 0, size - 1)
        else:  # The extension repeats within twice the size.
            cells = folded(
                arange(taps.start, min(taps.stop, taps.start + 2 * size)), size, self.extension
            )
        return range(int(cells.min()), int(cells.max()) + 1)

    def reads(self, affine: Affine | None, box: Box, shape: Shape) -> Box:
        """Return the box that a box of outputs reads, in a source of N×C planes with this shape.

        If the matrix is not known yet, that is the whole of each sampled axis.
        """
        spans, bounds = list(box[2:]), affine.bounds(box[2:]) if affine else None
        for axis, (moves, size) in enumerate(zip(self.sampled, shape[2:], strict=True)):
            if moves:
                spans[axis] = self.span(*bounds[axis], size) if bounds else range(size)
        return *box[:2], *spans


@dataclass(frozen=True, eq=False)
class SplineSampling(Stage):
    """A stage that samples a spline.

    Its first source is planar N×C planes. A second, if it has one, gives the positions.
    """

    sampler: Sampler
    kind = "spline"


@dataclass(frozen=True, eq=False)
class MatrixSampling(SplineSampling):
    """A sampling at the positions that a matrix gives.

    If `affine` is None, the second source holds it, so that a new matrix can replay the same plan.
    """

    affine: Affine | None = None
    label = "affine"

    @property
    def index_source(self) -> Value | None:
        return None if self.affine else self.sources[1]

    def with_indices(self, values: Array) -> Stage:
        affine = Affine.unpacked(values, len(self.sampler.sampled))
        return replace(self, sources=self.sources[:1], affine=affine)

    def reads(self, box: Box) -> tuple[Box, ...]:
        source, *matrix = (value.desc for value in self.sources)
        return self.sampler.reads(self.affine, box, source.shape), *(x.whole for x in matrix)

    def cut_axis(self, box: Box, large: set[int]) -> int | None:
        """Cut between planes first. After that, a rotated box reads the least if it is a cube."""
        unsampled = [axis for axis, moves in enumerate(self.sampler.sampled[:-1], 2) if not moves]
        choices = 0, 1, *unsampled, _longest_axis(box, 2)
        return next((axis for axis in choices if len(box[axis]) > 1), None)


@dataclass(frozen=True, eq=False)
class CoordinateSampling(SplineSampling):
    """A sampling at an array of coordinates, in which any output may read any cell.

    A source that is too large comes in overlapping parts.
    """

    label = "coordinates"

    def reads(self, box: Box) -> tuple[Box, ...]:
        return self.sources[0].desc.whole, (range(len(self.sampler.sampled)), *box)

    def cut_axis(self, box: Box, large: set[int]) -> int | None:
        """Cut towards cubes, since neighbouring outputs usually read neighbouring cells."""
        return None if large == {0} else _longest_axis(box)

    def rounds(self, box: Box, room: int, extremes: Extremes) -> Iterator[tuple[Box, ...]]:
        (source, coordinates), (needed, points) = self.sources, self.reads(box)
        if source.desc.nbytes > room:
            ends = (extremes(coordinates, (range(n, n + 1), *box)) for n in points[0])
            sides = zip(ends, source.desc.shape[2:], strict=True)
            needed = *needed[:2], *(self.sampler.span(r.start - 1, r.stop, n) for r, n in sides)

        def cut(part: Box) -> int | None:
            return None if source.desc.of(part).nbytes <= room else _longest_axis(part)

        for part in boxes.bisect(source.desc, needed, cut):
            widened = tuple(range(r.start, r.stop + _SHARED_CELLS) for r in part)
            yield overlap(widened, needed), points
