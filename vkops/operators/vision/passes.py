"""The few dispatches that resize a batch, however many images it has."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vkops.calls.operator import Operator
from vkops.calls.spec import Operand, Spec
from vkops.compiler import copying
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import Box, Layout, Region, TensorDesc, ceil_div
from vkops.compiler.grids import TAPS_PER_INVOCATION
from vkops.compiler.stages import Launch, Stage, Value, launch
from vkops.compiler.tuning import Tuning
from vkops.dtypes import INT32, UINT8, Array, DType, Shape, arange
from vkops.operators.vision import tables
from vkops.operators.vision.tables import ROW_GROUP, Sizes

_SUBGROUP = 16  # No software driver's is wider.
_BOUND = {"src": 0, "table": 1, "dst": 2}


class Settings(NamedTuple):
    shape: Shape  # N, C, H and W.
    dtype: DType
    layout: Layout
    image_axes: int  # 2 or 3 for one image, as H x W or H x W x C. Otherwise 0.
    is_wide: bool
    truncates: bool
    direct_taps: int
    swaps: bool
    to_host: bool | None


def padded(count: int, grain: int = _SUBGROUP) -> int:
    return count + -count % grain


def _last_word(regions: Sequence[Region]) -> int:
    return (regions[0].desc.nbytes - 1) // 4


def _words(count: int) -> TensorDesc:
    return TensorDesc((1, count), INT32, "planar", False)


@dataclass(frozen=True, eq=False)
class _Pass(Stage):
    name: str
    launcher: Callable[[Sequence[Region], Tuning], list[Launch]]
    is_divisible = False

    @property
    def label(self) -> str:
        return self.name

    def reads(self, box: Box) -> tuple[Box, ...]:
        return tuple(source.desc.whole for source in self.sources)

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        return self.launcher(regions, tuning)


def _gathering(regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
    """Tensors' bytes, one after another, each from a whole quad."""
    descs, last = [region.desc for region in regions[:-1]], len(regions) - 1
    starts = itertools.accumulate((ceil_div(desc.nbytes, 16) for desc in descs), initial=0)
    return [
        copying.copy(desc, tuning, start)._replace(operands=(position, last), joins=position > 0)
        for position, (desc, start) in enumerate(zip(descs, starts, strict=False))
    ]


@dataclass(frozen=True)
class _Resized(Spec):
    settings: Settings
    sizes: Sizes
    is_exact = True

    @property
    def results(self) -> tuple[Operand, ...]:
        shape, dtype, _, image_axes, *_ = self.settings
        return (Operand((*shape[2:], shape[1])[:image_axes] or shape, dtype),)

    @property
    def batched(self) -> bool:
        return False

    @property
    def to_host(self) -> bool | None:
        return self.settings.to_host

    def lower(self, builder: Builder, *operands: Value) -> Values:
        def add(name: str, sources: Values, desc: TensorDesc, launcher: Any) -> Value:
            return builder.add(_Pass, sources, [desc], name, launcher)[0]

        *sources, table = (builder.relayout(value, "planar") for value in operands)
        (*_, width), dtype, layout, image_axes, is_wide = self.settings[:5]
        pixels = sources[0]
        if len(sources) > 1:
            total = sum(padded(source.desc.nbytes) for source in sources)
            pixels = add("gather", tuple(sources), _words(total // 4), _gathering)
        if self.sizes.early_pitch:
            pixels = add(
                "resize_early", (pixels, table), _words(self.sizes.early_bytes // 4), self._early
            )
        between = _words(self.sizes.groups * ROW_GROUP * padded(width) * (1 + is_wide))
        rows = pixels
        if not self.settings.direct_taps:
            rows = add("resize_across", (pixels, table), between, self._across)
        desc = TensorDesc(*self.results[0], "planar" if image_axes else layout, not image_axes)
        if width % 4 == 0 and not desc.is_packed:
            return (add("resize_down", (rows, table), desc, self._down),)
        packed = add(
            "resize_down",
            (rows, table),
            TensorDesc(self.settings.shape, dtype, "packed", True),
            self._down,
        )
        if desc.is_packed:
            return (builder.convert(packed, desc),)

        def unpacking(regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
            return [copying.unpack(regions, layout == "channels_last", tuning)]

        return (add("unpack", (packed,), desc, unpacking),)

    def _launch(
        self,
        name: str,
        lanes: int,
        regions: Sequence[Region],
        tuning: Tuning,
        invocations: int,
        work: int,
        **settings: Any,
    ) -> list[Launch]:
        settings["WORKGROUP"] = tuning.tiles["table/4"].workgroup
        return [launch(name, lanes, regions, _BOUND, settings, invocations, work)]

    def _early(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        pitch, rows = padded(self.sizes.early_pitch), self.sizes.groups * ROW_GROUP
        return self._launch(
            "resize_early",
            1,
            regions,
            tuning,
            rows * pitch,
            self.sizes.most_taps,
            pitch=pitch,
            owners=self.sizes.owners,
            last_word=_last_word(regions),
        )

    def _across(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        _, channels, _, width = self.settings.shape
        return self._launch(
            "resize_across",
            1,
            regions,
            tuning,
            self.sizes.groups * padded(width),
            channels * self.sizes.most_taps,
            CHANNELS=channels,
            WIDE=self.settings.is_wide,
            ROUNDS=not self.settings.truncates,
            width=width,
            pitch=padded(width),
            owners=self.sizes.owners,
            last_word=_last_word(regions),
        )

    def _down(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        count, channels, height, width = self.settings.shape
        across, taps = ceil_div(width, 4), self.sizes.most_taps
        most = min(tuning.tiles["table/4"].rows, count * height * across // tuning.saturation)
        down = ceil_div(height, max(min(most, TAPS_PER_INVOCATION // taps), 1))
        per_image, rows = padded(down * across), ceil_div(height, down)
        return self._launch(
            "resize_down",
            4,
            regions,
            tuning,
            count * per_image,
            4 * rows * taps,
            DIRECT_TAPS=self.settings.direct_taps,
            rows=rows,
            last_word=_last_word(regions),
            CHANNELS=channels,
            WIDE=self.settings.is_wide,
            TRUNCATES=self.settings.truncates,
            SWAPS=self.settings.swaps,
            INTERLEAVED=self.settings.layout == "channels_last",
            PACKED=regions[-1].desc.is_packed,
            EXACT_DIVISION=tuning.exact_division,
            width=width,
            height=height,
            pitch=padded(width),
            per_image=per_image,
            white=255,
        )

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        (pixels, table), (count, channels, _, _) = operands, self.settings.shape
        descriptors = table[4 * tables.HEADER_QUADS :][: count * 4 * tables.DESCRIPTOR_QUADS]
        mean, deviation = table[:8].view(np.float32).reshape(2, 4)[:, :channels]
        images = np.stack(
            [self._image(pixels, table, d) for d in descriptors.reshape(count, -1, 4)]
        )
        if self.settings.swaps:
            images[..., [0, 2]] = images[..., [2, 0]]
        if self.settings.dtype != UINT8:
            images = (images.astype(np.float32) / np.float32(255) - mean) / deviation
        images = images if self.settings.image_axes else images.transpose(0, 3, 1, 2)
        return (np.array(images, self.settings.dtype, order="C").reshape(self.results[0].shape),)

    def _image(self, pixels: Array, table: Array, descriptor: Array) -> Array:
        (_, channels, height, width), truncates = self.settings.shape, self.settings.truncates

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
        values = values if self.settings.is_wide or truncates else values.clip(0, 255)
        values = sums(values, tables.DOWN_TAPS, height, dropped=16 * truncates).clip(0, 255)
        left, right, top, bottom = descriptor[tables.PICTURE]
        image = np.tile(table[8 : 8 + channels], (height, width, 1))
        image[top:bottom, left:right] = values[top:bottom, left:right]
        return image


class Resize(Operator):
    """Its operands are any number of arrays of bytes, and then the table."""

    leading = -1
    is_bridged = False

    @functools.cached_property
    def labels(self) -> Any:
        return itertools.repeat(f"{self.name}: an image")

    def describe(self, *given: Any) -> Spec:
        return _Resized(*given[-2:])
