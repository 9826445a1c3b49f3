"""The device's side of resizing and warping, which makes one batch from images and a table."""

from __future__ import annotations

import functools
import itertools
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from vkops.calls.operator import Operator
from vkops.calls.spec import Operand, Spec
from vkops.compiler.builder import Builder, Values
from vkops.compiler.copying import Copy
from vkops.compiler.descs import Layout, TensorDesc
from vkops.compiler.images import HEADER_WORDS, Unpack, padded, words
from vkops.compiler.stages import Value
from vkops.dtypes import UINT8, Array, DType, Shape
from vkops.vision.geometry import BLANK

# Such a function adds the stages from one image's H x W x C bytes to a packed result.
Lowering = Callable[[Builder, Value, TensorDesc], Value]


class Settings(NamedTuple):
    """The shape, the type and the layout of a batch's result, and how it is stored."""

    shape: Shape  # It is (N, C, H, W).
    dtype: DType
    layout: Layout
    image_axes: int  # It is 2 or 3 for one image, as H x W or H x W x C, and 0 for a batch.
    swaps: bool
    to_host: bool | None = None
    repeats: int = 1  # Each plane of a planar result is stored so many times, one below another.
    yuv: int = 0  # It is 1 if some of the images are YUV frames, 2 if all are, and otherwise 0.

    @property
    def result_shape(self) -> Shape:
        count, channels, height, width = self.shape
        return count, channels, height * self.repeats, width

    def unpacked(self, builder: Builder, packed: Value, desc: TensorDesc) -> Value:
        """Add the stage that stores a packed result as `desc` says, and return its value."""
        details = self.shape, self.layout == "channels_last", self.swaps, self.repeats
        return builder.add(Unpack, (packed,), [desc], *details)[0]


@dataclass(frozen=True)
class Assembled(Spec):
    """The base `Spec` of a batch that is made from images' bytes and a table."""

    settings: Settings
    # If this is False, the kernel needs a width that is a multiple of four, or a packed result.
    stores_any_width = False

    @abstractmethod
    def passes(self, builder: Builder, pixels: Value, table: Value, result: TensorDesc) -> Value:
        """Add the stages that make the result, and return its value."""

    @abstractmethod
    def images(self, pixels: Array, table: Array) -> Array:
        """Return the reference's bytes, as N x H x W x C."""

    @property
    def results(self) -> tuple[Operand, ...]:
        (_, dtype, _, image_axes, *_), shape = self.settings, self.settings.result_shape
        return (Operand((*shape[2:], shape[1])[:image_axes] or shape, dtype),)

    @property
    def batched(self) -> bool:
        return False

    @property
    def to_host(self) -> bool | None:
        return self.settings.to_host

    @property
    def batch(self) -> tuple[Shape, bool, bool]:
        """The first fields of each `ImagePass`."""
        return self.settings.shape, self.settings.layout == "channels_last", self.settings.swaps

    def lower(self, builder: Builder, *operands: Value) -> Values:
        *sources, table = (builder.relayout(value, "planar") for value in operands)
        (shape, dtype, layout, image_axes, *_), pixels = self.settings, sources[0]
        if len(sources) > 1:
            total = sum(padded(source.desc.nbytes) for source in sources)
            (pixels,) = builder.add(Copy, tuple(sources), [words(total // 4)])
        desc = TensorDesc(*self.results[0], "planar" if image_axes else layout, not image_axes)
        is_direct = not desc.is_packed and self.settings.repeats == 1
        if is_direct and (shape[3] % 4 == 0 or self.stores_any_width):
            return (self.passes(builder, pixels, table, desc),)
        packed = self.passes(builder, pixels, table, TensorDesc(shape, dtype, "packed", True))
        if desc.is_packed:
            return (builder.convert(packed, desc),)
        return (self.settings.unpacked(builder, packed, desc),)

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        (pixels, table), channels = operands, self.settings.shape[1]
        mean, deviation = table[:HEADER_WORDS].view(np.float32).reshape(2, 4)[:, :channels]
        images = self.images(pixels, table)
        if self.settings.swaps:
            images[..., [0, 2]] = images[..., [2, 0]]
        if self.settings.dtype != UINT8:
            normalised = (images.astype(np.float32) / np.float32(255) - mean) / deviation
            images = np.where(images == BLANK, 0, normalised)
        images = np.tile(images, (1, self.settings.repeats, 1, 1))
        images = images if self.settings.image_axes else images.transpose(0, 3, 1, 2)
        return (np.array(images, self.settings.dtype, order="C").reshape(self.results[0].shape),)


@dataclass(frozen=True)
class _InParts(Spec):
    settings: Settings
    passes: Lowering
    is_exact = True

    @property
    def results(self) -> tuple[Operand, ...]:
        return (Operand(self.settings.result_shape, self.settings.dtype),)

    @property
    def batched(self) -> bool:
        return False

    @property
    def to_host(self) -> bool | None:
        return self.settings.to_host

    def lower(self, builder: Builder, *operands: Value) -> Values:
        desc = TensorDesc(self.settings.shape, self.settings.dtype, "packed", True)
        packed = self.passes(builder, builder.relayout(operands[0], "planar"), desc)
        if self.settings.repeats > 1:
            planar = TensorDesc(*self.results[0], "planar", True)
            return (self.settings.unpacked(builder, packed, planar),)
        return (builder.relayout(packed, self.settings.layout),)

    def reference(self, *operands: Array) -> NoReturn:
        raise NotImplementedError("the reference has no limits, and takes a batch whole")


class LargeImageOperator(Operator):
    """The operator for one large image. The engine splits its passes as it does any program."""

    is_bridged = False

    def describe(self, _: Operand, settings: Settings, passes: Lowering) -> Spec:
        return _InParts(settings, passes)


class ImageOperator(Operator):
    """The operator for a batch. Its operands are any number of byte arrays, and then the table."""

    leading = -1
    is_bridged = False

    def __init__(self, name: str, spec: Callable[[Settings, Any], Assembled]) -> None:
        super().__init__(name)
        self._spec, self.in_parts = spec, LargeImageOperator(name)

    @functools.cached_property
    def labels(self) -> Any:
        return itertools.repeat(f"{self.name}: an image")

    def describe(self, *given: Any) -> Spec:
        return self._spec(*given[-2:])
