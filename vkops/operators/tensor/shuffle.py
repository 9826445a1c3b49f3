"""`pixel_shuffle` and `pixel_unshuffle`, which trade channels for pixels."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkops.calls.operator import Sample
from vkops.calls.spec import Operand, Spec
from vkops.compiler.builder import Builder, Values
from vkops.compiler.copying import Shuffle
from vkops.compiler.stages import Value
from vkops.dtypes import MOVED, Array, Shape
from vkops.errors import Argument, ArgumentError
from vkops.operators.common import arguments as check, draws
from vkops.operators.common.types import HostArray, T
from vkops.operators.tensor.mapped import (
    Rearranged,
    TensorOperator,
    check_operand,
    is_for_pytorch,
    planar,
    pytorchs,
)


@dataclass(frozen=True)
class _Shuffled(Rearranged):
    factor: int
    to_pixels: bool

    @property
    def batched(self) -> bool:
        return len(self.result.shape) > 3

    def lower(self, builder: Builder, *operands: Value) -> Values:
        held = operands[0].desc
        fits = held.channel_axis == len(held.shape) - 3
        source = builder.convert(operands[0], held.in_buffer() if fits else planar(*held[:2]))
        desc = source.desc._replace(shape=self.result.shape)
        (result,) = builder.add(Shuffle, (source,), [desc], self.factor, self.to_pixels)
        return (builder.convert(result, held._replace(shape=desc.shape)),)

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        (x,), r, shape = operands, self.factor, self.result.shape
        if self.to_pixels:
            squares = x.reshape(math.prod(shape[:-2]), r, r, *x.shape[-2:]).transpose(0, 3, 1, 4, 2)
        else:
            squares = x.reshape(math.prod(x.shape[:-2]), shape[-2], r, shape[-1], r).transpose(
                0, 2, 4, 1, 3
            )
        return (np.array(squares, self.result.dtype, order="C").reshape(shape),)


class _ShuffleOperator(TensorOperator):
    def __init__(self, name: str, option: str, to_pixels: bool) -> None:
        super().__init__(name, 2)
        self._option, self._to_pixels = option, to_pixels

    def describe(self, input: Operand, factor: int) -> Spec:
        check_operand("input", input)
        r = check.integer(self._option, factor, 1, 1 << 15)
        if len(input.shape) < 3:
            raise ArgumentError(
                Argument("input"),
                f" has shape {input.shape}",
                fix="reshape it to (N, C, H, W) or (C, H, W)",
            )
        *batch, c, h, w = input.shape
        if c % (r * r) if self._to_pixels else h % r or w % r:
            what = (
                f"channels a multiple of {r * r}"
                if self._to_pixels
                else f"height and width multiples of {r}"
            )
            raise ArgumentError(
                f"{self._option}={r} for the shape {input.shape}", fix=f"make the {what}"
            )
        sizes = (c // (r * r), h * r, w * r) if self._to_pixels else (c * r * r, h // r, w // r)
        return _Shuffled(Operand((*batch, *sizes), input.dtype), r, self._to_pixels)

    def samples(self) -> list[Sample]:
        return [Sample(2, MOVED, {self._option: 3})]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        return {self._option: draws.pick(rng, (1, 2, 2, 3))}

    def call_on(
        self, x: Array, options: dict[str, Any]
    ) -> tuple[tuple[Array, ...], dict[str, Any]]:
        """Return `x` grown to a shape that the factor divides, and the options."""
        (*batch, c, h, w), r = x.shape, options[self._option]
        shape = (
            (*batch, c * r * r, h, w) if self._to_pixels else (*batch, c, h + -h % r, w + -w % r)
        )
        return (np.resize(np.append(x, x.flat[0]), shape),), options


SHUFFLE = _ShuffleOperator("pixel_shuffle", "upscale_factor", to_pixels=True)
UNSHUFFLE = _ShuffleOperator("pixel_unshuffle", "downscale_factor", to_pixels=False)


@SHUFFLE.public
def pixel_shuffle(input: T | HostArray, upscale_factor: int, *, out: T | None = None) -> T:
    """Return the input with each `r * r` channels spread over a square of `r` by `r` pixels.

    `input` is (..., C * r * r, H, W), of any type. The result is (..., C, H * r, W * r), where `r`
    is `upscale_factor`.

    >>> vkops.pixel_shuffle(np.arange(4, dtype="uint8").reshape(4, 1, 1), 2).tolist()
    [[[0, 1], [2, 3]]]
    """
    if is_for_pytorch(input):
        return pytorchs("pixel_shuffle", out, input, upscale_factor)
    return SHUFFLE((input,), (upscale_factor,), out)


@UNSHUFFLE.public
def pixel_unshuffle(input: T | HostArray, downscale_factor: int, *, out: T | None = None) -> T:
    """Return the input with each square of `r` by `r` pixels gathered into `r * r` channels.

    `input` is (..., C, H * r, W * r), of any type. The result is (..., C * r * r, H, W), where `r`
    is `downscale_factor`.

    >>> vkops.pixel_unshuffle(np.zeros((1, 3, 8, 8), "float32"), 2).shape
    (1, 12, 4, 4)
    """
    if is_for_pytorch(input):
        return pytorchs("pixel_unshuffle", out, input, downscale_factor)
    return UNSHUFFLE((input,), (downscale_factor,), out)
