"""The host's half of `shaders/lib/batch.glsl`, computed for a whole batch at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vkops.compiler.images import (
    FILL,
    HEADER_WORDS,
    RESIZE_QUADS,
    ROW_GROUP,
    SHARED_QUADS,
    Sizes,
    padded,
    rounded,
)
from vkops.dtypes import Array, arange
from vkops.vision import axes
from vkops.vision.weights import BITS, Rule

EARLY_ROWS, EARLY_TAPS, ACROSS_ROWS, ACROSS_TAPS, DOWN_TAPS, PICTURE = range(
    SHARED_QUADS, RESIZE_QUADS
)


class Crops(NamedTuple):
    """The geometry of a batch, with a row for each result. Pairs are (y, x)."""

    images: Array
    corners: Array
    sizes: Array
    resized: Array
    offsets: Array
    flips: Array
    fills: Array  # These four bytes fill the result wherever the image is not.

    def part(self, chosen: slice | Array) -> Crops:
        return Crops(*(column[chosen] for column in self))


def first_outputs(crops: Crops, axis: int, start: int, side: int) -> tuple[Array, Array]:
    """Return where a position along each result's `side` is in its resized image, and the step."""
    steps = 1 - 2 * (crops.flips & (axis == 1))
    return np.where(steps < 0, side - 1 - start, start) - crops.offsets[:, axis], steps


class TableWriter:
    """A table under construction: a descriptor for each result, and the words it points to."""

    def __init__(self, rule: Rule, crops: Crops, size: Sequence[int]) -> None:
        self._rule, self._crops, self._size = rule, crops, size
        self.descriptors = np.zeros((len(crops.images), RESIZE_QUADS, 4), np.int32)
        self.descriptors[:, FILL] = crops.fills
        self._sections: list[Array] = []
        self._words = HEADER_WORDS + self.descriptors.size
        self._most_taps = [1, 1]

    def _append(self, section: Array) -> int:
        start = self._words
        self._sections += [section.ravel(), np.zeros(-section.size % 4, np.int32)]
        self._words += section.size + -section.size % 4
        return start

    def add_picture(self, axis: int, positions: range) -> None:
        """Record where the image is shown among these positions. The rest is margin."""
        first, steps = first_outputs(self._crops, axis, positions.start, self._size[axis])
        resized = self._crops.resized[:, axis]
        start = np.where(steps < 0, first - resized + 1, -first)
        bounds = np.minimum(np.maximum([start, start + resized], 0), len(positions))
        self.descriptors[:, PICTURE, 2 - 2 * axis : 4 - 2 * axis] = bounds.T

    def add_taps(self, part: int, axis: int, positions: range, origin: int | None = None) -> Array:
        """Add the taps along one axis, and return each result's span of inputs.

        Taps count from `origin`, or else from the start of that span. Results that are alike along
        this axis, as frames and patches are, share their taps.
        """
        rule, crops, head = self._rule, self._crops, padded(len(positions), 4)
        shrinks = (crops.sizes >= crops.resized).all(1) | rule.is_isotropic
        placed = first_outputs(crops, axis, positions.start, self._size[axis])
        columns = crops.sizes[:, axis], crops.resized[:, axis], *placed, shrinks
        numbers: dict[Any, int] = {}
        requests = zip(*[column.tolist() for column in columns], strict=True)
        same = [numbers.setdefault(request, len(numbers)) for request in requests]
        rows = []
        for words, start, stop, count, shift in axes.taps_of(
            rule, [*numbers], len(positions), axis == 1
        ):
            if origin is not None:
                words = np.append(words[:head] + (start - origin), words[head:])
            rows.append((self._words, self._words + head, count, shift, start, stop))
            self._sections.append(words)
            self._words += len(words)
        described = np.array(rows)[same]
        self.descriptors[:, part], self._most_taps[axis] = (
            described[:, :4],
            int(described[:, 2].max()),
        )
        return described[:, 4:]

    def copy_down(self, chosen: Array | slice, height: int, first: int = 0) -> None:
        """Give these results taps that only copy, since the early pass has resized their rows."""
        copying = np.tile(np.array([1 << BITS, 0, 0, 0], np.int32), height)
        located = self._append(first + arange(height)), self._append(copying), 1, BITS
        self.descriptors[chosen, DOWN_TAPS] = located

    def finish(
        self,
        header: Array,
        starts: Array,
        pitches: Array,
        rows: Array,
        has_early: bool,
        is_part: bool = False,
    ) -> tuple[Array, Sizes]:
        """Return the table, given the rows that the pass across reads.

        Its sizes are rounded up, so that batches of like sizes share a plan. A part of a large
        image has no room for that.
        """
        groups, crops, rule = -(-rows // ROW_GROUP), self._crops, self._rule
        placed = starts, pitches, rows, (np.cumsum(groups) - groups) * ROW_GROUP
        self.descriptors[:, ACROSS_ROWS] = np.transpose(placed)
        fitted = int if is_part else rounded
        count, owners = (
            0 if rule.direct_taps else fitted(int(groups.sum())),
            padded(fitted(self._words), 4),
        )
        words = np.zeros(owners + padded(count, 4), np.int32)
        sections = [header.ravel(), self.descriptors.ravel(), *self._sections]
        np.concatenate(sections, out=words[: self._words], casting="same_kind")
        if count:  # The last image has any spare groups, which repeat its last row.
            groups[-1] += count - groups.sum()
            words[owners : owners + count] = np.repeat(arange(len(groups)), groups)
        early = (int(pitches.max()) // 4, int((rows * pitches).sum())) if has_early else (0, 0)
        high, wide = (np.ceil((crops.sizes / crops.resized).max(0) * 8) / 8).tolist()
        down, across = self._most_taps
        sizes = (
            owners,
            count,
            fitted(early[0]),
            padded(fitted(early[1]), 4),
            (down, across),
            (high, wide),
        )
        return words, Sizes(*sizes, rule.is_wide, rule.truncates, rule.direct_taps)
