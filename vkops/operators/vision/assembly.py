"""What resizing and warping share on the device: from images and a table to one batch."""

from __future__ import annotations

import functools
import itertools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vkops.calls.operator import Operator
from vkops.calls.spec import Operand, Spec
from vkops.compiler import copying
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import Box, Layout, Region, TensorDesc, ceil_div
from vkops.compiler.stages import Launch, Stage, Value, launch
from vkops.compiler.tuning import Tuning
from vkops.dtypes import INT32, UINT8, Array, DType, Shape

Launcher = Callable[[Sequence[Region], Tuning], list[Launch]]
HEADER_WORDS = 12  # The means, the deviations and the fill.


class Settings(NamedTuple):
    shape: Shape  # N, C, H and W.
    dtype: DType
    layout: Layout
    image_axes: int  # 2 or 3 for one image, as H x W or H x W x C. Otherwise 0.
    swaps: bool
    to_host: bool | None = None


def padded(count: int, grain: int = 16) -> int:
    """By default to a quad of bytes, or to the widest subgroup of a software driver."""
    return count + -count % grain


def words(count: int) -> TensorDesc:
    return TensorDesc((1, count), INT32, "planar", False)


@dataclass(frozen=True, eq=False)
class _Pass(Stage):
    name: str
    launcher: Launcher
    is_divisible = False

    @property
    def label(self) -> str:
        return self.name

    def reads(self, box: Box) -> tuple[Box, ...]:
        return tuple(source.desc.whole for source in self.sources)

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        return self.launcher(regions, tuning)


def add_pass(
    builder: Builder, name: str, sources: Values, desc: TensorDesc, launcher: Launcher
) -> Value:
    return builder.add(_Pass, sources, [desc], name, launcher)[0]


def over_table(
    name: str, regions: Sequence[Region], tuning: Tuning, size: Shape, **settings: Any
) -> list[Launch]:
    """`size` is the lanes, the invocations, and the work of each."""
    (lanes, invocations, work), bound = size, {"src": 0, "table": 1, "dst": 2}
    settings["WORKGROUP"] = tuning.tiles["table/4"].workgroup
    settings["last_word"] = (regions[0].desc.nbytes - 1) // 4
    return [launch(name, lanes, regions, bound, settings, invocations, work)]


def _gathering(regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
    """Tensors' bytes, one after another, each from a whole quad."""
    descs, last = [region.desc for region in regions[:-1]], len(regions) - 1
    starts = itertools.accumulate((ceil_div(desc.nbytes, 16) for desc in descs), initial=0)
    return [
        copying.copy(desc, tuning, start)._replace(operands=(position, last), joins=position > 0)
        for position, (desc, start) in enumerate(zip(descs, starts, strict=False))
    ]


@dataclass(frozen=True)
class Assembled(Spec):
    settings: Settings

    @abstractmethod
    def passes(self, builder: Builder, pixels: Value, table: Value, result: TensorDesc) -> Value:
        """The last has `storing` among its settings."""

    @abstractmethod
    def images(self, pixels: Array, table: Array) -> Array:
        """The reference's bytes, as N x H x W x C."""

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

    def storing(self, regions: Sequence[Region], tuning: Tuning) -> dict[str, Any]:
        """For `shaders/lib/normalise.glsl`."""
        _, channels, height, width = self.settings.shape
        return {
            "CHANNELS": channels,
            "SWAPS": self.settings.swaps,
            "INTERLEAVED": self.settings.layout == "channels_last",
            "PACKED": regions[-1].desc.is_packed,
            "EXACT_DIVISION": tuning.exact_division,
            "width": width,
            "height": height,
            "white": 255,
        }

    def lower(self, builder: Builder, *operands: Value) -> Values:
        *sources, table = (builder.relayout(value, "planar") for value in operands)
        (shape, dtype, layout, image_axes, *_), pixels = self.settings, sources[0]
        if len(sources) > 1:
            total = sum(padded(source.desc.nbytes) for source in sources)
            pixels = add_pass(builder, "gather", tuple(sources), words(total // 4), _gathering)
        desc = TensorDesc(*self.results[0], "planar" if image_axes else layout, not image_axes)
        if shape[3] % 4 == 0 and not desc.is_packed:
            return (self.passes(builder, pixels, table, desc),)
        packed = self.passes(builder, pixels, table, TensorDesc(shape, dtype, "packed", True))
        if desc.is_packed:
            return (builder.convert(packed, desc),)

        def unpacking(regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
            return [copying.unpack(regions, layout == "channels_last", tuning)]

        return (add_pass(builder, "unpack", (packed,), desc, unpacking),)

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        (pixels, table), channels = operands, self.settings.shape[1]
        mean, deviation = table[:8].view(np.float32).reshape(2, 4)[:, :channels]
        images = self.images(pixels, table)
        if self.settings.swaps:
            images[..., [0, 2]] = images[..., [2, 0]]
        if self.settings.dtype != UINT8:
            images = (images.astype(np.float32) / np.float32(255) - mean) / deviation
        images = images if self.settings.image_axes else images.transpose(0, 3, 1, 2)
        return (np.array(images, self.settings.dtype, order="C").reshape(self.results[0].shape),)


class ImageOperator(Operator):
    """Its operands are any number of arrays of bytes, and then the table."""

    leading = -1
    is_bridged = False

    def __init__(self, name: str, spec: Callable[[Settings, Any], Assembled]) -> None:
        super().__init__(name)
        self._spec = spec

    @functools.cached_property
    def labels(self) -> Any:
        return itertools.repeat(f"{self.name}: an image")

    def describe(self, *given: Any) -> Spec:
        return self._spec(*given[-2:])
