"""The few dispatches that resize a batch, however many images it has."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from vkops.compiler.builder import Builder
from vkops.compiler.descs import TensorDesc
from vkops.compiler.images import ROW_GROUP, ResizePass, Sizes, padded
from vkops.compiler.stages import Value
from vkops.dtypes import Array, arange
from vkops.operators.vision import tables
from vkops.operators.vision.assembly import HEADER_WORDS, Assembled, words
from vkops.operators.vision.batches import Batch, Part, Place
from vkops.operators.vision.tables import Crops, Table
from vkops.operators.vision.taps import Rule, goes_down_first
from vkops.schedules.resize import is_one_dispatch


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

    def stores_any_width(self, builder: Builder) -> bool:
        return is_one_dispatch(self.sizes, self.settings.shape, builder.target)

    def passes(self, builder: Builder, pixels: Value, table: Value, result: TensorDesc) -> Value:
        sizes, pitch = self.sizes, padded(self.settings.shape[3])

        def add(step: str, source: Value, desc: TensorDesc) -> Value:
            return builder.add(ResizePass, (source, table), [desc], *self.batch, sizes, step)[0]

        if is_one_dispatch(sizes, self.settings.shape, builder.target):
            return add("resize", pixels, result)
        if sizes.early_pitch:
            pixels = add("resize_early", pixels, words(sizes.early_bytes // 4))
        if not sizes.direct_taps:
            between = words(sizes.groups * ROW_GROUP * pitch * (1 + sizes.is_wide))
            pixels = add("resize_across", pixels, between)
        return add("resize_down", pixels, result)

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
