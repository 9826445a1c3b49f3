"""`pixel_shuffle` and `pixel_unshuffle`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkops.calls.operator import Sample
from vkops.calls.spec import Operand, Spec
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import Box, Region, TensorDesc, ceil_div
from vkops.compiler.stages import Launch, Stage, Value, launch
from vkops.compiler.tuning import Tuning
from vkops.dtypes import MOVED, Array, Shape
from vkops.errors import ArgumentError
from vkops.operators.common import arguments as check, draws
from vkops.operators.common.types import HostArray, T
from vkops.operators.tensor.mapped import (
    TensorOperator,
    check_operand,
    is_for_pytorch,
    planar,
    pytorchs,
)


def _strides(desc: TensorDesc) -> tuple[int, ...]:
    """With all the axes before the last three as one batch."""
    images = desc._replace(shape=(math.prod(desc.shape[:-3]), *desc.shape[-3:]), batched=True)
    return (0, *images.strides(True))


def _finer(positions: range, factor: int) -> range:
    return range(positions.start * factor, positions.stop * factor)


def _coarser(positions: range, factor: int) -> range:
    return range(positions.start // factor, ceil_div(positions.stop, factor))


@dataclass(frozen=True, eq=False)
class _Shuffle(Stage):
    factor: int
    to_pixels: bool

    def _needs(self, box: Box) -> Box:
        channels, pixels = (_finer, _coarser) if self.to_pixels else (_coarser, _finer)
        plane = (pixels(positions, self.factor) for positions in box[-2:])
        return (*box[:-3], channels(box[-3], self.factor**2), *plane)

    def reads(self, box: Box) -> tuple[Box, ...]:
        return (self.sources[0].desc.aligned(self._needs(box)),)

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        (source, held), (target, box) = regions
        blocks = (1, self.factor, self.factor) if self.to_pixels else (self.factor**2, 1, 1)
        settings = {
            "WORKGROUP": tuning.tiles["copy/4"].workgroup,
            "TO_PIXELS": self.to_pixels,
            "DST_PACKED": target.is_packed,
            "factor": self.factor,
            "size": target.shape[-3:],
            "phase": tuple(r.start % block for r, block in zip(box[-3:], blocks, strict=True)),
            "first_channel": self._needs(box)[-3].start - held[-3].start,
            "src_strides": _strides(source),
            "dst_strides": _strides(target),
        }
        cells = math.prod(target.shape) // target.shape[-3] * ceil_div(target.shape[-3], 4)
        return [launch("shuffle", 4, regions, {"src": 0, "dst": 1}, settings, cells, 8)]


@dataclass(frozen=True)
class _Shuffled(Spec):
    result: Operand
    factor: int
    to_pixels: bool
    is_exact = True

    @property
    def results(self) -> tuple[Operand, ...]:
        return (self.result,)

    @property
    def batched(self) -> bool:
        return len(self.result.shape) > 3

    def lower(self, builder: Builder, *operands: Value) -> Values:
        held = operands[0].desc
        fits = held.channel_axis == len(held.shape) - 3
        source = builder.convert(operands[0], held.in_buffer() if fits else planar(*held[:2]))
        desc = source.desc._replace(shape=self.result.shape)
        (result,) = builder.add(_Shuffle, (source,), [desc], self.factor, self.to_pixels)
        return (builder.convert(result, held._replace(shape=desc.shape)),)

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        (x,), r, shape = operands, self.factor, self.result.shape
        if self.to_pixels:
            blocks = x.reshape(math.prod(shape[:-2]), r, r, *x.shape[-2:]).transpose(0, 3, 1, 4, 2)
        else:
            blocks = x.reshape(math.prod(x.shape[:-2]), shape[-2], r, shape[-1], r).transpose(
                0, 2, 4, 1, 3
            )
        return (np.array(blocks, self.result.dtype, order="C").reshape(shape),)


class _ShuffleOperator(TensorOperator):
    def __init__(self, name: str, option: str, to_pixels: bool) -> None:
        super().__init__(name, 2)
        self._option, self._to_pixels = option, to_pixels

    def describe(self, input: Operand, factor: int) -> Spec:
        check_operand("input", input)
        r = check.integer(self._option, factor, 1, 1 << 15)
        if len(input.shape) < 3:
            raise ArgumentError(
                f"input has shape {input.shape}; reshape it to (N, C, H, W) or (C, H, W)"
            )
        *batch, c, h, w = input.shape
        if c % (r * r) if self._to_pixels else h % r or w % r:
            what = (
                f"channels a multiple of {r * r}"
                if self._to_pixels
                else f"height and width multiples of {r}"
            )
            raise ArgumentError(f"{self._option}={r} for the shape {input.shape}; make the {what}")
        sizes = (c // (r * r), h * r, w * r) if self._to_pixels else (c * r * r, h // r, w // r)
        return _Shuffled(Operand((*batch, *sizes), input.dtype), r, self._to_pixels)

    def samples(self) -> list[Sample]:
        return [Sample(2, MOVED, {self._option: 3})]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        return {self._option: draws.pick(rng, (1, 2, 2, 3))}

    def call_on(
        self, x: Array, options: dict[str, Any]
    ) -> tuple[tuple[Array, ...], dict[str, Any]]:
        """Grown to a shape that the factor divides."""
        (*batch, c, h, w), r = x.shape, options[self._option]
        shape = (
            (*batch, c * r * r, h, w) if self._to_pixels else (*batch, c, h + -h % r, w + -w % r)
        )
        return (np.resize(np.append(x, x.flat[0]), shape),), options


SHUFFLE = _ShuffleOperator("pixel_shuffle", "upscale_factor", to_pixels=True)
UNSHUFFLE = _ShuffleOperator("pixel_unshuffle", "downscale_factor", to_pixels=False)


@SHUFFLE.public
def pixel_shuffle(input: T | HostArray, upscale_factor: int, *, out: T | None = None) -> T:
    """Spread each `r * r` channels over a block of `r` by `r` pixels.

    `input` is (..., C * r * r, H, W), of any type. The result is (..., C, H * r, W * r).

    >>> vkops.pixel_shuffle(np.arange(4, dtype="uint8").reshape(4, 1, 1), 2).tolist()
    [[[0, 1], [2, 3]]]
    """
    if is_for_pytorch(input):
        return pytorchs("pixel_shuffle", out, input, upscale_factor)
    return SHUFFLE((input,), (upscale_factor,), out)


@UNSHUFFLE.public
def pixel_unshuffle(input: T | HostArray, downscale_factor: int, *, out: T | None = None) -> T:
    """Gather each block of `r` by `r` pixels into `r * r` channels.

    `input` is (..., C, H * r, W * r), of any type. The result is (..., C * r * r, H, W).

    >>> vkops.pixel_unshuffle(np.zeros((1, 3, 8, 8), "float32"), 2).shape
    (1, 12, 4, 4)
    """
    if is_for_pytorch(input):
        return pytorchs("pixel_unshuffle", out, input, downscale_factor)
    return UNSHUFFLE((input,), (downscale_factor,), out)
