"""Resizes a batch in a few dispatches, however many images it has."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from vkops.compiler.builder import Builder
from vkops.compiler.descs import TensorDesc
from vkops.compiler.images import (
    COLOUR,
    FILL,
    HEADER_WORDS,
    RESIZE_QUADS,
    ResizePass,
    Sizes,
    padded,
)
from vkops.compiler.stages import Value
from vkops.dtypes import Array, arange
from vkops.vision import axes, tables, yuv
from vkops.vision.assembly import Assembled, Lowering
from vkops.vision.batches import Batch, Draft
from vkops.vision.large_resize import LargeResize
from vkops.vision.sources import Located
from vkops.vision.tables import Crops, TableWriter
from vkops.vision.weights import BITS, Rule, goes_down_first


@dataclass
class Resizing(Batch):
    """A checked call of `resize` or `preprocess`, or of a preset."""

    crops: Crops
    rule: Rule
    like: str

    @property
    def owners(self) -> Array:
        return self.crops.images

    def _early(self, crops: Crops) -> Array:
        """Return whether each crop needs the early pass, which resizes down the columns first."""
        return goes_down_first(self.like, crops.sizes, crops.resized) & (not self.rule.direct_taps)

    def costs(self) -> tuple[Array, Array]:
        crops, (_, channels, *size) = self.crops, self.settings.shape
        window, early = np.array(size), self._early(crops).any()
        taps = axes.widths(self.rule, crops.sizes, crops.resized) + 4
        rows, columns = np.minimum(window * crops.sizes // crops.resized + taps, crops.sizes).T
        row = padded(size[1]) * 4 * (1 + self.rule.is_wide) + early * (columns * channels + 4)
        between = (rows + window[0] * early + 4) * row * (not self.rule.direct_taps)
        return rows * columns, between + 4 * (taps @ window)

    def draft(self, chosen: slice) -> Draft:
        crops, (_, channels, height, width) = self.crops.part(chosen), self.settings.shape
        writer, early, each = TableWriter(self.rule, crops, (height, width)), self._early(crops), []
        for axis, part, side in (0, tables.DOWN_TAPS, height), (1, tables.ACROSS_TAPS, width):
            writer.add_picture(axis, range(side))
            each.append(writer.add_taps(part, axis, range(side)))
        spans, found, header = np.stack(each, 1), writer.descriptors, self.header
        rows, columns = (spans[..., 1] - spans[..., 0]).T
        if has_early := bool(early.any()):
            down = found[:, tables.DOWN_TAPS]
            found[:, tables.EARLY_TAPS] = np.where(early[:, None], down, (0, 0, 0, BITS))
            writer.copy_down(early, height)

        def finish(located: Located) -> tuple[Array, Sizes]:
            starts, pitches, found[:, COLOUR] = located
            if not has_early:
                return writer.finish(header, starts, pitches, rows, False)
            found[:, tables.EARLY_ROWS, :3] = np.transpose([starts, pitches, rows])
            left, pitches = np.where(early, height, rows), -(-columns * channels // 4) * 4
            starts = np.cumsum(left * pitches) - left * pitches
            return writer.finish(header, starts, pitches, left, True)

        return Draft(spans + crops.corners[..., None], finish)

    def passes_in_parts(self, number: int) -> Lowering:
        crop = self.crops.part(slice(number, number + 1))
        image = LargeResize(self.rule, crop, bool(self._early(crop)[0]), self.header, self.settings)
        return image.lower


@dataclass(frozen=True)
class Resized(Assembled):
    """The `Spec` of a batch of resizes."""

    sizes: Sizes
    is_exact = stores_any_width = True

    def passes(self, builder: Builder, pixels: Value, table: Value, result: TensorDesc) -> Value:
        details = *self.batch, self.sizes, "resize"
        return builder.add(ResizePass, (pixels, table), [result], *details, yuv=self.settings.yuv)[
            0
        ]

    def images(self, pixels: Array, table: Array) -> Array:
        count = self.settings.shape[0]
        descriptors = table[HEADER_WORDS:][: count * 4 * RESIZE_QUADS]
        return np.stack([self._image(pixels, table, d) for d in descriptors.reshape(count, -1, 4)])

    def _image(self, pixels: Array, table: Array, descriptor: Array) -> Array:
        """Return the reference's bytes for one result, from its descriptor in the table."""
        (_, channels, height, width), truncates = self.settings.shape, self.sizes.truncates

        def sums(
            values: Array, part: int, count: int, rounds: bool = True, dropped: int = 0
        ) -> Array:
            """Return the fixed-point sums of one pass along the first axis."""
            firsts, at, taps, shift = descriptor[part].tolist()
            weights = table[at : at + count * padded(taps, 4)].reshape(count, -1, 1, 1)
            inputs = np.clip(
                table[firsts : firsts + count, None] + arange(taps), 0, len(values) - 1
            )
            total = sum(values[inputs[:, k]] * weights[:, k] >> dropped for k in range(taps))
            return (total + (rounds << shift - 1)) >> shift

        has_early = bool(self.sizes.early_pitch)
        source = descriptor[tables.EARLY_ROWS if has_early else tables.ACROSS_ROWS]
        firsts, _, taps, _ = descriptor[tables.ACROSS_TAPS]
        ys, xs = arange(source[2])[:, None], arange(table[firsts : firsts + width].max() + taps)
        values = yuv.read(pixels, source, descriptor[COLOUR], ys, xs, channels)
        if has_early and descriptor[tables.EARLY_TAPS, 2]:
            values = sums(values, tables.EARLY_TAPS, height).clip(0, 255)
        columns = sums(values.swapaxes(0, 1), tables.ACROSS_TAPS, width, not truncates)
        values = columns.swapaxes(0, 1)
        values = values if self.sizes.is_wide or truncates else values.clip(0, 255)
        values = sums(values, tables.DOWN_TAPS, height, dropped=16 * truncates).clip(0, 255)
        left, right, top, bottom = descriptor[tables.PICTURE]
        image = np.tile(descriptor[FILL, :channels], (height, width, 1))
        image[top:bottom, left:right] = values[top:bottom, left:right]
        return image
