"""The few dispatches that resize a batch, however many images it has."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkops.compiler.builder import Builder
from vkops.compiler.descs import Region, TensorDesc, ceil_div
from vkops.compiler.grids import TAPS_PER_INVOCATION
from vkops.compiler.stages import Launch, Value
from vkops.compiler.tuning import Tuning
from vkops.dtypes import Array, arange
from vkops.operators.vision import tables
from vkops.operators.vision.assembly import (
    HEADER_WORDS,
    Assembled,
    add_pass,
    over_table,
    padded,
    words,
)
from vkops.operators.vision.batches import Batch, Part, Place
from vkops.operators.vision.tables import ROW_GROUP, Crops, Sizes, Table
from vkops.operators.vision.taps import Rule, goes_down_first


@dataclass
class Resizing(Batch):
    crops: Crops
    rule: Rule
    like: str

    def costs(self, part: Part) -> Array:
        crops, (_, channels, _, _) = self.crops.part(part.results), self.settings.shape
        window = np.array([len(part.rows), len(part.columns)])
        taps = tables.widths(self.rule, crops.sizes, crops.resized) + 4
        rows, columns = np.minimum(window * crops.sizes // crops.resized + taps, crops.sizes).T
        early = goes_down_first(self.like, crops.sizes, crops.resized).any()
        row = padded(window[1]) * 4 * (1 + self.rule.is_wide) + early * (columns * channels + 4)
        between = (rows + window[0] * early + 4) * row * (not self.rule.direct_taps)
        return self.uploaded_and_stored(part, rows * columns) + between + 4 * (taps @ window)

    def table(self, part: Part, place: Place) -> tuple[Array, Any]:
        crops, (_, channels, _, width) = self.crops.part(part.results), self.settings.shape
        table = Table(self.rule, self.like, crops, part[1:], width)
        starts, pitches = place(crops.images, table.spans + crops.corners[..., None])
        return table.finish(starts, pitches, channels, self.header)


@dataclass(frozen=True)
class Resized(Assembled):
    sizes: Sizes
    is_exact = True

    def passes(self, builder: Builder, pixels: Value, table: Value, result: TensorDesc) -> Value:
        sizes, pitch = self.sizes, padded(self.settings.shape[3])
        if sizes.early_pitch:
            desc = words(sizes.early_bytes // 4)
            pixels = add_pass(builder, "resize_early", (pixels, table), desc, self._early)
        if not sizes.direct_taps:
            desc = words(sizes.groups * ROW_GROUP * pitch * (1 + sizes.is_wide))
            pixels = add_pass(builder, "resize_across", (pixels, table), desc, self._across)
        return add_pass(builder, "resize_down", (pixels, table), result, self._down)

    def _early(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        sizes, pitch = self.sizes, padded(self.sizes.early_pitch)
        size = 1, sizes.groups * ROW_GROUP * pitch, sizes.most_taps
        return over_table("resize_early", regions, tuning, size, pitch=pitch, owners=sizes.owners)

    def _across(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        (_, channels, _, width), sizes = self.settings.shape, self.sizes
        settings = {"CHANNELS": channels, "WIDE": sizes.is_wide, "owners": sizes.owners}
        size = 1, sizes.groups * padded(width), channels * sizes.most_taps
        return over_table(
            "resize_across", regions, tuning, size, width=width, pitch=padded(width), **settings
        )

    def _down(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        (count, _, height, width), sizes = self.settings.shape, self.sizes
        across, taps = ceil_div(width, 4), sizes.most_taps
        most = min(tuning.tiles["table/4"].rows, count * height * across // tuning.saturation)
        down = ceil_div(height, max(min(most, TAPS_PER_INVOCATION // taps), 1))
        per_image, rows = padded(down * across), ceil_div(height, down)
        settings = self.storing(regions, tuning) | {
            "DIRECT_TAPS": sizes.direct_taps,
            "WIDE": sizes.is_wide,
            "TRUNCATES": sizes.truncates,
            "rows": rows,
            "pitch": padded(width),
            "per_image": per_image,
        }
        size = 4, count * per_image, 4 * rows * taps
        return over_table("resize_down", regions, tuning, size, **settings)

    def images(self, pixels: Array, table: Array) -> Array:
        count = self.settings.shape[0]
        descriptors = table[HEADER_WORDS:][: count * 4 * tables.DESCRIPTOR_QUADS]
        return np.stack([self._image(pixels, table, d) for d in descriptors.reshape(count, -1, 4)])

    def _image(self, pixels: Array, table: Array, descriptor: Array) -> Array:
        (_, channels, height, width), truncates = self.settings.shape, self.sizes.truncates

        def sums(
            values: Array, part: int, count: int, rounds: bool = True, dropped: int = 0
        ) -> Array:
            """Along the first axis."""
            firsts, at, taps, shift = descriptor[part].tolist()
            weights = table[at : at + count * padded(taps, 4)].reshape(count, -1, 1, 1)
            inputs = np.clip(
                table[firsts : firsts + count, None] + arange(taps), 0, len(values) - 1
            )
            total = sum(values[inputs[:, k]] * weights[:, k] >> dropped for k in range(taps))
            return (total + (rounds << shift - 1)) >> shift

        has_early = bool(self.sizes.early_pitch)
        start, pitch, rows, _ = descriptor[tables.EARLY_ROWS if has_early else tables.ACROSS_ROWS]
        places = start + arange(rows)[:, None] * pitch + arange(pitch)
        values = pixels.take(places, mode="clip").astype(np.int64).reshape(rows, -1, channels)
        if has_early and descriptor[tables.EARLY_TAPS, 2]:
            values = sums(values, tables.EARLY_TAPS, height).clip(0, 255)
        values = sums(values.swapaxes(0, 1), tables.ACROSS_TAPS, width, not truncates).swapaxes(
            0, 1
        )
        values = values if self.sizes.is_wide or truncates else values.clip(0, 255)
        values = sums(values, tables.DOWN_TAPS, height, dropped=16 * truncates).clip(0, 255)
        left, right, top, bottom = descriptor[tables.PICTURE]
        image = np.tile(table[8 : 8 + channels], (height, width, 1))
        image[top:bottom, left:right] = values[top:bottom, left:right]
        return image
