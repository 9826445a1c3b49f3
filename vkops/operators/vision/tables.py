"""The host's half of `shaders/lib/batch.glsl`, computed for a whole batch at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from vkops.compiler.images import ROW_GROUP, Sizes
from vkops.dtypes import Array, arange
from vkops.operators.vision import taps
from vkops.operators.vision.assembly import HEADER_WORDS
from vkops.operators.vision.taps import Axes, Rule

DESCRIPTOR_QUADS = 6
EARLY_ROWS, EARLY_TAPS, ACROSS_ROWS, ACROSS_TAPS, DOWN_TAPS, PICTURE = range(DESCRIPTOR_QUADS)


class Crops(NamedTuple):
    """A row for each result. Pairs are (y, x)."""

    images: Array
    corners: Array
    sizes: Array
    resized: Array
    offsets: Array
    flips: Array

    def part(self, chosen: slice) -> Crops:
        return Crops(*(column[chosen] for column in self))


def widths(rule: Rule, sizes: Array, resized: Array) -> Array:
    """The most taps that an output has."""
    return np.minimum(rule.width(sizes / resized), np.maximum(sizes, 2)).astype(np.int64)


class Table:
    """Give it the pixels' places with `finish`, once `spans` has said which are needed."""

    def __init__(
        self, rule: Rule, like: str, crops: Crops, window: tuple[range, range], width: int
    ) -> None:
        count = len(crops.images)
        self._descriptors = np.zeros((count, DESCRIPTOR_QUADS, 4), np.int32)
        self._blocks: list[Array] = []
        self._words = HEADER_WORDS + self._descriptors.size
        self._rule, self._crops, self._height = rule, crops, len(window[0])
        self.spans = np.zeros((count, 2, 2), np.int64)  # Of rows and of columns: start and stop.
        self._most_taps = [1, 1]
        ys, xs = (arange(positions.start, positions.stop)[None] for positions in window)
        xs = np.where(crops.flips[:, None], width - 1 - xs, xs)
        for axis, (part, positions) in enumerate(((DOWN_TAPS, ys), (ACROSS_TAPS, xs))):
            self._add_axis(rule, axis, part, positions - crops.offsets[:, axis, None])
        self._early = taps.goes_down_first(like, crops.sizes, crops.resized) & (
            not rule.direct_taps
        )
        self.has_early = bool(self._early.any())

    def _append(self, block: Array) -> int:
        start = self._words
        self._blocks += [block.ravel(), np.zeros(-block.size % 4, np.int32)]
        self._words += block.size + -block.size % 4
        return start

    def _add_axis(self, rule: Rule, axis: int, part: int, outputs: Array) -> None:
        sizes, resized = self._crops.sizes[:, axis, None], self._crops.resized[:, axis, None]
        shown = (outputs >= 0) & (outputs < resized)
        start = shown.argmax(1)
        self._descriptors[:, PICTURE, 2 - 2 * axis : 4 - 2 * axis] = np.stack(
            [start, start + shown.sum(1)], 1
        )
        outputs, counts = np.clip(outputs, 0, resized - 1), widths(rule, sizes, resized)[:, 0]
        shrinks = np.all(self._crops.sizes >= self._crops.resized, axis=1)[:, None]
        self._most_taps[axis] = int(counts.max())
        quads: Array = -(-counts // 4)
        for alike in np.unique(quads).tolist():
            chosen = np.flatnonzero(quads == alike)
            axes = Axes(sizes[chosen], resized[chosen], outputs[chosen], shrinks[chosen], axis == 1)
            first, weights, shift = rule.taps(axes, 4 * alike)
            low = np.clip(first.min(1), 0, axes.size_in[:, 0] - 1)
            stop = np.clip(first.max(1) + counts[chosen], low + 1, axes.size_in[:, 0])
            self.spans[chosen, axis] = np.stack([low, stop], 1)
            steps = arange(len(chosen)) * outputs.shape[1]
            firsts = self._append(first - low[:, None]) + steps
            located = firsts, self._append(weights) + steps * 4 * alike, counts[chosen]
            self._descriptors[chosen, part, :3] = np.stack(located, 1)
            self._descriptors[chosen, part, 3:] = shift

    def finish(
        self, starts: Array, pitches: Array, channels: int, header: Array
    ) -> tuple[Array, Sizes]:
        """`starts` are the places of the spans' first bytes."""
        found, (rows, columns) = self._descriptors, np.diff(self.spans)[..., 0].T
        early_pitch = early_bytes = 0
        if self.has_early:
            early = self._early
            found[:, EARLY_ROWS, :3] = np.stack([starts, pitches, rows], 1)
            found[:, EARLY_TAPS] = np.where(
                early[:, None], found[:, DOWN_TAPS], (0, 0, 0, taps.BITS)
            )
            copying = np.tile(np.array([1 << taps.BITS, 0, 0, 0], np.int32), self._height)
            found[early, DOWN_TAPS] = (
                self._append(arange(self._height)),
                self._append(copying),
                1,
                taps.BITS,
            )
            rows, pitches = np.where(early, self._height, rows), -(-columns * channels // 4) * 4
            starts = np.cumsum(rows * pitches) - rows * pitches
            early_pitch, early_bytes = int(pitches.max()) // 4, int((rows * pitches).sum())
        groups = -(-rows // ROW_GROUP)
        found[:, ACROSS_ROWS] = np.stack(
            [starts, pitches, rows, (np.cumsum(groups) - groups) * ROW_GROUP], 1
        )
        owners = self._append(np.repeat(arange(len(groups)), groups))
        words = np.concatenate(
            [header.ravel(), found.ravel(), *self._blocks], dtype=np.int32, casting="same_kind"
        )
        # Rounded up, so that batches of like sizes share a plan.
        scales = np.ceil((self._crops.sizes / self._crops.resized).max(0) * 8) / 8
        sizes = owners, int(groups.sum()), early_pitch, early_bytes
        (down, across), (high, wide) = self._most_taps, scales.tolist()
        return words, Sizes(*sizes, (down, across), (high, wide), *self._rule[2:])
