"""Stages that only move or set elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vkops.compiler.boxes import flat_span, gapless_box
from vkops.compiler.descs import Box, Region, as_ncdhw, ceil_div
from vkops.compiler.stages import Stage


@dataclass(frozen=True, eq=False)
class Copy(Stage):
    """A copy of its sources' bytes, one after another. Each starts at a multiple of 16 bytes."""

    kind, is_divisible = "copy", False

    def reads(self, box: Box) -> tuple[Box, ...]:
        return tuple(source.desc.whole for source in self.sources)


@dataclass(frozen=True, eq=False)
class Zeros(Stage):
    kind = "zeros"

    def reads(self, box: Box) -> tuple[Box, ...]:
        return ()


@dataclass(frozen=True, eq=False)
class Convert(Stage):
    """A stage that moves a value to another layout. A texture is only ever taken whole."""

    part: Box | None = None  # If set, it writes only this box, and leaves the rest alone.
    kind, is_elementwise = "convert", True

    def reads(self, box: Box) -> tuple[Box, ...]:
        return (self.sources[0].desc.aligned(box),)

    def parameters(self, regions: Sequence[Region]) -> dict[str, Any]:
        source, target = regions
        box = self.part or target.box
        batched = (target if source.desc.layout == "planar" else source).desc.batched
        images, channels, *size = as_ncdhw(tuple(map(len, box)), batched, 1)
        axis = int(batched)
        lane = (box[axis].start - source.box[axis].start) % 4 if source.desc.is_packed else 0
        return {
            "images": images,
            "channels": channels,
            "first_channel": lane,
            "size": tuple(size),
            "src_strides": (source.offset_of(box, batched) - lane, *source.desc.strides(batched)),
            "dst_strides": (target.offset_of(box, batched), *target.desc.strides(batched)),
        }


def _flat_copy(start: int, count: int) -> dict[str, Any]:
    """Return the `convert` kernel's parameters for copying `count` elements from `start`."""
    return {
        "images": 1,
        "channels": 1,
        "first_channel": 0,
        "size": (1, 1, count),
        "src_strides": (start, 0, 0, 0, 0, 0, 1),
        "dst_strides": (0, 0, 0, 0, 0, 0, 1),
    }


@dataclass(frozen=True, eq=False)
class Reshape(Stage):
    """A reshape of a planar value. It only runs where the two values cannot share memory."""

    kind, label = "shuffle", "reshape"

    def covering(self, box: Box) -> Box:
        shape = self.results[0].desc.shape
        return gapless_box(shape, flat_span(shape, box))

    def reads(self, box: Box) -> tuple[Box, ...]:
        span = flat_span(self.results[0].desc.shape, self.covering(box))
        return (gapless_box(self.sources[0].desc.shape, span),)

    def parameters(self, regions: Sequence[Region]) -> dict[str, Any]:
        pairs = zip((*self.sources, *self.results), regions, strict=True)
        held, wanted = (flat_span(value.desc.shape, region.box) for value, region in pairs)
        return _flat_copy(wanted.start - held.start, len(wanted))


@dataclass(frozen=True, eq=False)
class Relabel(Reshape):
    """A reshape that only renumbers the axes, so that any box of it can share memory too."""

    # `places` has the source's axis for each axis of the result, if there is one.
    places: tuple[int | None, ...]

    def covering(self, box: Box) -> Box:
        return box

    def reads(self, box: Box) -> tuple[Box, ...]:
        parts = dict(zip(self.places, box, strict=True))
        return (tuple([parts.get(n, whole) for n, whole in enumerate(self.sources[0].desc.whole)]),)

    def parameters(self, regions: Sequence[Region]) -> dict[str, Any]:
        return _flat_copy(0, math.prod(regions[-1].desc.shape))


def _finer(positions: range, factor: int) -> range:
    return range(positions.start * factor, positions.stop * factor)


def _coarser(positions: range, factor: int) -> range:
    return range(positions.start // factor, ceil_div(positions.stop, factor))


@dataclass(frozen=True, eq=False)
class Shuffle(Stage):
    """A stage that trades channels for pixels, or the reverse. Earlier axes count as one batch."""

    factor: int
    to_pixels: bool
    kind = "shuffle"

    def _needs(self, box: Box) -> Box:
        channels, pixels = (_finer, _coarser) if self.to_pixels else (_coarser, _finer)
        plane = (pixels(positions, self.factor) for positions in box[-2:])
        return (*box[:-3], channels(box[-3], self.factor**2), *plane)

    def reads(self, box: Box) -> tuple[Box, ...]:
        return (self.sources[0].desc.aligned(self._needs(box)),)

    def parameters(self, regions: Sequence[Region]) -> dict[str, Any]:
        (_, held), (target, box) = regions
        images = math.prod(target.shape[:-3])
        source_strides, target_strides = (
            (0, *desc._replace(shape=(images, *desc.shape[-3:]), batched=True).strides(True))
            for desc, _ in regions
        )
        periods = (1, self.factor, self.factor) if self.to_pixels else (self.factor**2, 1, 1)
        return {
            "TO_PIXELS": self.to_pixels,
            "TO_CHANNELS": not self.to_pixels,
            "factor": self.factor,
            "phase": tuple(r.start % period for r, period in zip(box[-3:], periods, strict=True)),
            "images": images,
            "channels": target.shape[-3],
            "first_channel": self._needs(box)[-3].start - held[-3].start,
            "size": (1, *target.shape[-2:]),
            "src_strides": source_strides,
            "dst_strides": target_strides,
        }
