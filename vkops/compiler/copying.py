"""Kernels that only move or set elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from vkops.compiler.descs import Box, Region, TensorDesc, as_ncdhw, ceil_div
from vkops.compiler.stages import Launch, Stage, launch
from vkops.compiler.tuning import Tuning

_BOUND = {"src": 0, "dst": 1}


def copy(desc: TensorDesc, tuning: Tuning, offset: int = 0) -> Launch:
    """One buffer to `offset` in another, in whole quads of 16 bytes."""
    workgroup, _, columns = tuning.tiles["copy/4"]
    quads = ceil_div(desc.nbytes, 16)
    settings = {
        "WORKGROUP": workgroup,
        "COLUMNS": columns,
        "SRC_BYTES": 4,
        "DST_BYTES": 4,
        "quads": quads,
        "offset": offset,
    }
    invocations = ceil_div(quads, workgroup * columns) * workgroup
    return launch(
        "copy", 4, [Region(desc, desc.whole)] * 2, _BOUND, settings, invocations, 4 * columns
    )


def fill(regions: Sequence[Region], byte: int, tuning: Tuning) -> Launch:
    """Every byte of the last region."""
    quads, rest = divmod(regions[-1].desc.nbytes, 16)
    workgroup = tuning.tiles["copy/4"].workgroup
    settings = {"WORKGROUP": workgroup, "DST_BYTES": 1, "quads": quads, "byte": byte}
    return launch("fill", 4, regions, {"dst": len(regions) - 1}, settings, quads + rest, 4)


def convert(source: Region, target: Region, box: Box, tuning: Tuning) -> Launch:
    """A box that both regions hold, from one to the other. A texture is only ever taken whole."""
    batched = (target if source.desc.layout == "planar" else source).desc.batched
    batch, channels, *size = as_ncdhw(tuple(map(len, box)), batched, 1)
    axis = int(batched)
    lane = (box[axis].start - source.box[axis].start) % 4 if source.desc.is_packed else 0
    settings = {
        "WORKGROUP": tuning.tiles["copy/4"].workgroup,
        "SRC_PACKED": source.desc.is_packed and lane == 0,
        "DST_PACKED": target.desc.is_packed,
        "channels": channels,
        "first_channel": lane,
        "size": tuple(size),
        "src_strides": (source.offset_of(box, batched) - lane, *source.desc.strides(batched)),
        "dst_strides": (target.offset_of(box, batched), *target.desc.strides(batched)),
    }
    cells = batch * ceil_div(channels, 4) * math.prod(size)
    return launch("convert", 4, (source, target), _BOUND, settings, cells, 8)


def unpack(regions: Sequence[Region], interleaved: bool, tuning: Tuning) -> Launch:
    """All of a packed buffer of up to four channels, to planar or to channels-last."""
    source = regions[0].desc
    batch, channels, *size = as_ncdhw(source.shape, source.batched, 1)
    elements = batch * channels * math.prod(size)
    settings = {
        "WORKGROUP": tuning.tiles["copy/4"].workgroup,
        "CHANNELS": channels,
        "INTERLEAVED": interleaved,
        "elements": elements,
        "plane": math.prod(size),
    }
    invocations = sum(divmod(elements, 4 * channels if interleaved else 4))
    return launch("unpack", 4, regions, _BOUND, settings, invocations, 16)


@dataclass(frozen=True, eq=False)
class Convert(Stage):
    """To another layout, or from float64 to float32."""

    is_elementwise = True

    def reads(self, box: Box) -> tuple[Box, ...]:
        return (self.sources[0].desc.aligned(box),)

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        source, target = regions
        held, wanted = source.desc, target.desc
        is_one_group = held.layout == "packed" and held.shape[held.channel_axis] <= 4
        is_small = held.dtype == wanted.dtype and held.dtype.itemsize < 4
        if is_one_group and is_small and not wanted.is_packed and source.box == target.box:
            return [unpack(regions, wanted.layout == "channels_last", tuning)]
        return [convert(source, target, target.box, tuning)]


@dataclass(frozen=True, eq=False)
class Zeros(Stage):
    def reads(self, box: Box) -> tuple[Box, ...]:
        return ()

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        return [fill(regions, 0, tuning)]
