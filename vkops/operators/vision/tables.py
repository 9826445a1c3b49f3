"""The host's half of `shaders/lib/batch.glsl`, computed for a whole batch at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from vkops.compiler.images import FILL, HEADER_WORDS, RESIZE_QUADS, ROW_GROUP, SHARED_QUADS, Sizes
from vkops.dtypes import Array, arange
from vkops.operators.vision import taps
from vkops.operators.vision.taps import Axes, Rule

EARLY_ROWS, EARLY_TAPS, ACROSS_ROWS, ACROSS_TAPS, DOWN_TAPS, PICTURE = range(
    SHARED_QUADS, RESIZE_QUADS
)


class Crops(NamedTuple):
    """A row for each result. Pairs are (y, x)."""

    images: Array
    corners: Array
    sizes: Array
    resized: Array
    offsets: Array
    flips: Array
    fills: Array  # Four bytes, for where the image is not.

    def part(self, chosen: slice | Array) -> Crops:
        return Crops(*(column[chosen] for column in self))


def widths(rule: Rule, sizes: Array, resized: Array) -> Array:
    """The most taps that an output has."""
    return np.minimum(rule.width(sizes / resized), np.maximum(sizes, 2)).astype(np.int64)


def outputs_of(crops: Crops, axis: int, positions: range, side: int) -> Array:
    """For each result, where these positions along its `side` are in the resized image."""
    found = arange(positions.start, positions.stop)[None]
    if axis == 1:
        found = np.where(crops.flips[:, None], side - 1 - found, found)
    return found - crops.offsets[:, axis, None]


class TableWriter:
    """A descriptor for each result, and the blocks of words that they point to."""

    def __init__(self, rule: Rule, crops: Crops) -> None:
        self._rule, self._crops = rule, crops
        self.descriptors = np.zeros((len(crops.images), RESIZE_QUADS, 4), np.int32)
        self.descriptors[:, FILL] = crops.fills
        self._blocks: list[Array] = []
        self._words = HEADER_WORDS + self.descriptors.size
        self._most_taps = [1, 1]

    def _append(self, block: Array) -> int:
        start = self._words
        self._blocks += [block.ravel(), np.zeros(-block.size % 4, np.int32)]
        self._words += block.size + -block.size % 4
        return start

    def add_picture(self, axis: int, outputs: Array) -> None:
        """Where the image is shown along an axis. The rest is margin."""
        shown = (outputs >= 0) & (outputs < self._crops.resized[:, axis, None])
        bounds = self.descriptors[:, PICTURE, 2 - 2 * axis : 4 - 2 * axis]
        bounds[:, 0] = shown.argmax(1)
        bounds[:, 1] = bounds[:, 0] + shown.sum(1)

    def add_taps(self, part: int, axis: int, outputs: Array, origin: int | None = None) -> Array:
        """Returns each result's span of inputs. Taps count from `origin`, or from its start.

        Results that are alike along this axis, as frames and patches are, share their taps.
        """
        rule, crops = self._rule, self._crops
        shrinks = np.all(crops.sizes >= crops.resized, axis=1)
        keys = crops.sizes[:, axis], crops.resized[:, axis], shrinks, outputs[:, 0], outputs[:, -1]
        distinct, same = taps.distinct_rows(*keys)
        sizes, resized, shrinks = (key[distinct, None] for key in keys[:3])
        outputs = np.minimum(np.maximum(outputs[distinct], 0), resized - 1)
        counts, spans = widths(rule, sizes, resized)[:, 0], np.empty((len(sizes), 2), np.int64)
        located = np.empty((len(sizes), 4), np.int32)
        self._most_taps[axis] = int(counts.max())
        quads: Array = -(-counts // 4)
        for alike in set(quads.tolist()):
            chosen = np.flatnonzero(quads == alike)
            axes = Axes(sizes[chosen], resized[chosen], outputs[chosen], shrinks[chosen], axis == 1)
            first, weights, shift = rule.taps(axes, 4 * alike)
            last = axes.size_in[:, 0] - 1
            spans[chosen, 0] = low = np.minimum(np.maximum(first.min(1), 0), last)
            spans[chosen, 1] = (
                np.minimum(np.maximum(first.max(1) + counts[chosen] - 1, low), last) + 1
            )
            steps = arange(len(chosen)) * outputs.shape[1]
            first -= low[:, None] if origin is None else origin
            located[chosen, 0] = self._append(first) + steps
            located[chosen, 1] = self._append(weights) + steps * 4 * alike
            located[chosen, 2], located[chosen, 3:] = counts[chosen], shift
        self.descriptors[:, part] = located[same]
        return spans[same]

    def copy_down(self, chosen: Array | slice, height: int, first: int = 0) -> None:
        """For results whose rows the early pass has already resized."""
        copying = np.tile(np.array([1 << taps.BITS, 0, 0, 0], np.int32), height)
        located = self._append(first + arange(height)), self._append(copying), 1, taps.BITS
        self.descriptors[chosen, DOWN_TAPS] = located

    def finish(
        self, header: Array, starts: Array, pitches: Array, rows: Array, has_early: bool
    ) -> tuple[Array, Sizes]:
        """Given the rows that the pass across reads."""
        groups, crops, rule = -(-rows // ROW_GROUP), self._crops, self._rule
        placed = starts, pitches, rows, (np.cumsum(groups) - groups) * ROW_GROUP
        self.descriptors[:, ACROSS_ROWS] = np.stack(placed, 1)
        owners = self._append(np.repeat(arange(len(groups)), groups))
        blocks = [header.ravel(), self.descriptors.ravel(), *self._blocks]
        words = np.concatenate(blocks, dtype=np.int32, casting="same_kind")
        early = (int(pitches.max()) // 4, int((rows * pitches).sum())) if has_early else (0, 0)
        # Rounded up, so that batches of like sizes share a plan.
        high, wide = (np.ceil((crops.sizes / crops.resized).max(0) * 8) / 8).tolist()
        down, across = self._most_taps
        sizes = owners, int(groups.sum()), *early, (down, across), (high, wide)
        return words, Sizes(*sizes, rule.is_wide, rule.truncates, rule.direct_taps)
