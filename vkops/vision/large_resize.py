"""Resizes one image that is too large to take whole, in passes that the engine can split.

Each pass is cut on its own, so a window may be larger than any part: the pass across takes it a few
rows at a time.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from vkops.compiler.builder import Builder
from vkops.compiler.descs import Box, Region, TensorDesc, ceil_div
from vkops.compiler.images import ROW_GROUP, ImagePart, ImagePass, ResizePass, padded, words
from vkops.compiler.stages import Value
from vkops.dtypes import INT32, Array
from vkops.vision import tables
from vkops.vision.assembly import Settings
from vkops.vision.axes import widths
from vkops.vision.tables import Crops, TableWriter, first_outputs
from vkops.vision.weights import Rule

_STRIP = padded(1)  # A strip has this many columns. The rows between passes are whole strips.


def _in_units(positions: range, unit: int) -> range:
    """Return the units of this size that hold any of these positions."""
    return range(positions.start // unit, ceil_div(positions.stop, unit))


def _from_units(units: range, unit: int, limit: int) -> range:
    """Return the positions in these units, up to `limit`."""
    return range(units.start * unit, min(units.stop * unit, limit))


@dataclass(frozen=True, eq=False)
class LargeResize:
    """The resize of one large image, with the geometry that its passes share."""

    rule: Rule
    crop: Crops
    has_early: bool
    header: Array
    settings: Settings

    @property
    def channels(self) -> int:
        return self.settings.shape[1]

    @property
    def middle_rows(self) -> int:
        """The number of rows that the pass across reads and writes."""
        return self.settings.shape[2] if self.has_early else int(self.crop.sizes[0, 0])

    def lower(self, builder: Builder, pixels: Value, result: TensorDesc) -> Value:
        def add(kind: type[ImagePart], source: Value, *shape: int) -> Value:
            return builder.add(kind, (source,), [TensorDesc(shape, INT32, "planar", False)], self)[
                0
            ]

        if self.has_early:
            row_bytes = int(self.crop.sizes[0, 1]) * self.channels
            pixels = add(_Early, pixels, self.middle_rows, ceil_div(row_bytes, 4))
        if not self.rule.direct_taps:
            groups, strips = (
                ceil_div(self.middle_rows, ROW_GROUP),
                ceil_div(result.shape[3], _STRIP),
            )
            pixels = add(
                _Across, pixels, groups, ROW_GROUP, strips, _STRIP * (1 + self.rule.is_wide)
            )
        return builder.add(_Down, (pixels,), [result], self)[0]

    def writer(self) -> TableWriter:
        return TableWriter(self.rule, self.crop, self.settings.shape[2:])

    def span(self, axis: int, positions: range) -> range:
        """Return the crop's inputs that these positions of the result read, and a few more."""
        size, resized = int(self.crop.sizes[0, axis]), int(self.crop.resized[0, axis])
        side = self.settings.shape[2 + axis]
        ends = [first_outputs(self.crop, axis, positions[n], side)[0].item() for n in (0, -1)]
        scale = size / resized
        low, high = sorted(
            int((min(max(x, 0), resized - 1) + self.rule.centre) * scale) for x in ends
        )
        reach = int(self.rule.width(np.array(scale))) // 2 + 3
        return range(max(low - reach, 0), min(high + reach, size))

    def table_bytes(self, axis: int, count: int) -> int:
        taps = widths(self.rule, self.crop.sizes, self.crop.resized)[0, axis]
        return 4 * count * (int(taps) + 4)

    def in_image(self, rows: range, columns: range) -> Box:
        """Return the box of the image that these rows and columns of the crop are."""
        top, left = self.crop.corners[0].tolist()
        moved = (range(r.start + by, r.stop + by) for r, by in ((rows, top), (columns, left)))
        return (*moved, range(self.channels))

    def origin(self, source: Region) -> tuple[int, int]:
        """Return where a region of the image starts within the crop, which may be outside it."""
        top, left = self.crop.corners[0].tolist()
        return source.box[0].start - top, source.box[1].start - left

    def rows_in(self, source: Region) -> tuple[int, int, int, int]:
        """Return the crop's first row in a region, its offset, the pitch and the row count."""
        (top, _), pitch = self.origin(source), len(source.box[1]) * self.channels
        first, stop = max(top, 0), min(top + len(source.box[0]), int(self.crop.sizes[0, 0]))
        return first, (first - top) * pitch, pitch, stop - first


@dataclass(frozen=True, eq=False)
class _Pass(ImagePart):
    image: LargeResize

    def _finish(
        self, writer: TableWriter, rows: tuple[int, int, int], size: tuple[int, int]
    ) -> tuple[ImagePass, bytes]:
        image, (starts, pitches, counts) = self.image, np.array(rows)[:, None]
        table, sizes = writer.finish(
            image.header, starts, pitches, counts, isinstance(self, _Early), is_part=True
        )
        sources, shape = (*self.sources, Value(words(len(table)))), (1, image.channels, *size)
        stage = ResizePass(
            sources, self.results, shape, False, image.settings.swaps, sizes, self.kind
        )
        return stage, table.tobytes()


class _Early(_Pass):
    """The pass that resizes down the columns first, into rows of words.

    It takes a row as bytes, whatever the channels are.
    """

    kind, plane = "resize_early", (0, 1)

    def reads(self, box: Box) -> tuple[Box, ...]:
        image = self.image
        row_bytes = int(image.crop.sizes[0, 1]) * image.channels
        columns = _in_units(_from_units(box[1], 4, row_bytes), image.channels)
        return (image.in_image(image.span(0, box[0]), columns),)

    def table_bytes(self, box: Box) -> int:
        return self.image.table_bytes(0, len(box[0]))

    def as_pass(self, source: Region, result: Region) -> tuple[ImagePass, bytes]:
        image, (rows, row_words) = self.image, result.box
        writer, (top, start, pitch, count) = image.writer(), image.rows_in(source)
        writer.add_taps(tables.EARLY_TAPS, 0, rows, top)
        start += 4 * row_words.start - image.origin(source)[1] * image.channels
        writer.descriptors[0, tables.EARLY_ROWS, :3] = start, pitch, count
        return self._finish(writer, (0, 4 * len(row_words), len(rows)), (len(rows), 1))


class _Across(_Pass):
    """The pass that resizes along the rows, into groups of rows that hold strips of columns."""

    kind, plane = "resize_across", (0, 2)

    def covering(self, box: Box) -> Box:
        whole = self.results[0].desc.whole
        return box[0], whole[1], box[2], whole[3]

    def _positions(self, box: Box) -> tuple[range, range]:
        rows = _from_units(box[0], ROW_GROUP, self.image.middle_rows)
        return rows, _from_units(box[2], _STRIP, self.image.settings.shape[3])

    def reads(self, box: Box) -> tuple[Box, ...]:
        image, (rows, columns) = self.image, self._positions(box)
        inputs = image.span(1, columns)
        if not image.has_early:
            return (image.in_image(rows, inputs),)
        in_bytes = range(inputs.start * image.channels, inputs.stop * image.channels)
        return ((rows, _in_units(in_bytes, 4)),)

    def table_bytes(self, box: Box) -> int:
        return self.image.table_bytes(1, len(self._positions(box)[1])) + 4 * len(box[0])

    def as_pass(self, source: Region, result: Region) -> tuple[ImagePass, bytes]:
        image, (rows, columns) = self.image, self._positions(result.box)
        if image.has_early:
            top, left, pitch = source.box[0].start, 4 * source.box[1].start, 4 * len(source.box[1])
        else:
            (top, left), pitch = image.origin(source), len(source.box[1]) * image.channels
            left *= image.channels
        writer = image.writer()
        writer.add_taps(tables.ACROSS_TAPS, 1, columns, 0)
        start = (rows.start - top) * pitch - left
        return self._finish(writer, (start, pitch, len(rows)), (len(rows), len(columns)))


class _Down(_Pass):
    """The last pass, which resizes down the columns and writes the result."""

    kind, plane = "resize_down", (2, 3)

    def covering(self, box: Box) -> Box:
        start = box[3].start - box[3].start % _STRIP * (not self.image.rule.direct_taps)
        return (*box[:3], range(start, box[3].stop))

    def reads(self, box: Box) -> tuple[Box, ...]:
        image = self.image
        rows = box[2] if image.has_early else image.span(0, box[2])
        if image.rule.direct_taps:
            return (image.in_image(rows, image.span(1, box[3])),)
        whole = self.sources[0].desc.whole
        return ((_in_units(rows, ROW_GROUP), whole[1], _in_units(box[3], _STRIP), whole[3]),)

    def table_bytes(self, box: Box) -> int:
        across = self.image.table_bytes(1, len(box[3])) if self.image.rule.direct_taps else 0
        return self.image.table_bytes(0, len(box[2])) + across

    def as_pass(self, source: Region, result: Region) -> tuple[ImagePass, bytes]:
        image, (rows, columns) = self.image, result.box[2:]
        writer = image.writer()
        writer.add_picture(0, rows)
        writer.add_picture(1, columns)
        if image.rule.direct_taps:
            top, start, pitch, count = image.rows_in(source)
            writer.add_taps(tables.ACROSS_TAPS, 1, columns, image.origin(source)[1])
        else:
            held = _from_units(source.box[0], ROW_GROUP, image.middle_rows)
            top, start, pitch, count = held.start, 0, 0, len(held)
        if image.has_early:
            writer.copy_down(slice(None), len(rows), rows.start - top)
        else:
            writer.add_taps(tables.DOWN_TAPS, 0, rows, top)
        return self._finish(writer, (start, pitch, count), (len(rows), len(columns)))
