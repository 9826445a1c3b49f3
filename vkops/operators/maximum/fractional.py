"""Max pooling at random steps: `fractional_max_pool2d` and `fractional_max_pool3d`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal, overload

import numpy as np

from vkops import dtypes
from vkops.calls import arrays
from vkops.calls.operator import Options, Sample
from vkops.calls.options import Option
from vkops.calls.spec import Operand, Spec
from vkops.dtypes import FLOAT32, FLOATS, MOVED, Array, Shape
from vkops.errors import ArgumentError
from vkops.operators.common import arguments as check, draws
from vkops.operators.common.arrangement import Arrangement
from vkops.operators.common.types import ArrayOrShape, HostArray, Scales, Sizes, T
from vkops.operators.maximum.fractional_spec import Fractional
from vkops.operators.maximum.spec import MaxBackward, MaxOperator


class _FractionalBackward(MaxBackward):
    forward: _FractionalMaxPool

    def transposed(self, grad_output: Operand, shape: Shape, *arguments: Any) -> Spec:
        samples = Operand(self.forward.samples_shape(shape), FLOAT32)
        return super().transposed(grad_output, shape, samples, *arguments)


class _FractionalMaxPool(MaxOperator):
    operands = ("input", "_random_samples")
    is_command = takes_nodata = False
    arranged_operands = 1
    options = (
        Option("kernel_size", int, is_list=True),
        Option("output_size", int, True, True, None),
        Option("output_ratio", float, True, True, None),
        Option("return_indices", bool, default=False),
    )

    def __init__(self, rank: int) -> None:
        super().__init__(f"fractional_max_pool{rank}d", rank, _FractionalBackward)

    def samples_shape(self, shape: Shape) -> Shape:
        return (1, 1, *shape[: -self.rank], self.rank)[-3:]

    def _drawn(self, input: Any, channel_axis: Any) -> Any:
        """Return random samples for each plane of the input."""
        shape = (
            tuple(input.shape)
            if arrays.is_torch(input)
            else check.shape_of(f"{self.name}: input", input)
        )
        if channel_axis is not None:
            shape = Arrangement.of(shape, self.rank, channel_axis).inward(shape)
        if arrays.is_torch(input):
            dtype = input.dtype if input.is_floating_point() else None
            return sys.modules["torch"].rand(
                self.samples_shape(shape), dtype=dtype, device=input.device
            )
        return np.random.randint(1 << 24, size=self.samples_shape(shape)).astype(FLOAT32) / (
            1 << 24
        )

    def _size(self, plane: Shape, size: Sizes | None, ratio: Scales | None) -> Shape:
        if size is not None:
            return check.integers("output_size", size, self.rank, 1, spread=True)
        if ratio is None:
            raise ArgumentError("there is no output_size or output_ratio", fix="give one")
        ratios = check.per_axis("output_ratio", ratio, self.rank, spread=True)
        return tuple(
            int(n * check.scale("output_ratio", r)) for n, r in zip(plane, ratios, strict=True)
        )

    def describe(
        self,
        input: Operand,
        samples: Operand,
        kernel_size: Sizes,
        output_size: Sizes | None,
        output_ratio: Scales | None,
        return_indices: bool = False,
    ) -> Spec:
        dtype = dtypes.result_type(input.dtype, MOVED)
        drawn = dtypes.result_type(samples.dtype, FLOATS, "_random_samples")
        _, plane = check.split_shape(input.shape, self.rank)
        window = check.integers("kernel_size", kernel_size, self.rank, 1, spread=True)
        size = self._size(plane, output_size, output_ratio)
        if any(not 0 < n <= whole - k + 1 for n, whole, k in zip(size, plane, window, strict=True)):
            raise ArgumentError(
                f"an output of {size} does not fit kernel_size={window} in {plane}",
                fix="give sizes from 1 to the input's less the kernel's plus 1",
            )
        if tuple(samples.shape) != (wanted := self.samples_shape(input.shape)):
            raise ArgumentError(
                f"_random_samples has shape {samples.shape}", fix=f"give one of {wanted}"
            )
        return Fractional(
            input.shape, window, size, dtype, drawn, check.flag("return_indices", return_indices)
        )

    def autocasts(self, ndim: int, options: Options) -> bool:
        return True

    def samples(self) -> list[Sample]:
        size = {"output_ratio": (0.7, 0.6)} if self.rank == 2 else {"output_size": 3}
        return [Sample(self.rank, MOVED, {"kernel_size": 2, **size})]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        window, size = draws.each(rng, self.rank, 1, 4), draws.each(rng, self.rank, 1, sizes)
        return {"kernel_size": window, "output_size": size} | draws.flags(rng, "return_indices")

    def call_on(
        self, x: Array, options: dict[str, Any]
    ) -> tuple[tuple[Array, ...], dict[str, Any]]:
        return (
            x,
            np.random.default_rng(x.size).random(self.samples_shape(x.shape), np.float32),
        ), options

    def invoke(self, function: Callable[..., Any], operands: Sequence[Any], **named: Any) -> Any:
        return function(operands[0], **named, _random_samples=operands[1])

    @overload
    def forward(
        self,
        input: T | HostArray,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: Scales | None = None,
        return_indices: Literal[False] = False,
        _random_samples: T | HostArray | None = None,
        *,
        channel_axis: int | None = None,
        out: T | None = None,
    ) -> T: ...
    @overload
    def forward(
        self,
        input: T | HostArray,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: Scales | None = None,
        return_indices: bool = False,
        _random_samples: T | HostArray | None = None,
        *,
        channel_axis: int | None = None,
        out: Any | None = None,
    ) -> Any: ...
    def forward(
        self,
        input: T | HostArray,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: Scales | None = None,
        return_indices: bool = False,
        _random_samples: T | HostArray | None = None,
        *,
        channel_axis: int | None = None,
        out: Any | None = None,
    ) -> Any:
        """Return the maxima of windows at random, nearly even steps, which give `output_size`.

        `input` is (N, C, H, W), (C, H, W) or (H, W). If its channels are elsewhere, as a
        photograph's are, `channel_axis` says where. It may be of any type, and the result has
        the same axes and type.

        `_random_samples` holds a number from 0 up to 1 for each image, channel and spatial axis.
        Without it, they come from PyTorch's generator for a torch tensor, and otherwise from
        `numpy.random`.

        `output_ratio` gives the result's size as a share of the input's, if there is no
        `output_size`. With `return_indices` the result is a pair: the values, and each one's int64
        position within its input plane.

        >>> vkops.fractional_max_pool2d(np.zeros((1, 3, 8, 8), "float32"), 2, output_size=5).shape
        (1, 3, 5, 5)
        """
        samples = self._drawn(input, channel_axis) if _random_samples is None else _random_samples
        options = kernel_size, output_size, output_ratio, return_indices
        return self.call((input, samples), options, out, channel_axis)

    def gradient(
        self,
        grad_output: T | HostArray,
        input: ArrayOrShape,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: Scales | None = None,
        return_indices: bool = False,
        _random_samples: T | HostArray | None = None,
        *,
        indices: T | HostArray | None = None,
        channel_axis: int | None = None,
        out: T | None = None,
    ) -> T:
        """Return the gradient of `fractional_max_pool2d` with respect to its input.

        It needs the forward call's `indices`, and then `input` may be just its shape; or else its
        `_random_samples`. The gradient has `grad_output`'s floating-point type.

        >>> x = np.zeros((1, 3, 8, 8), "float32")
        >>> y, indices = vkops.fractional_max_pool2d(x, 2, 5, return_indices=True)
        >>> vkops.grad.fractional_max_pool2d(y, x.shape, 2, 5, indices=indices).shape
        (1, 3, 8, 8)
        """
        options = kernel_size, output_size, output_ratio
        if indices is None and _random_samples is None:
            raise ArgumentError(
                f"grad.{self.name}: the windows were random",
                fix="give indices=, or _random_samples",
            )
        if indices is None:
            indices = self.call((input, _random_samples), (*options, True), None, channel_axis)[1]
        return self.call_backward((grad_output, indices), input, options, out, channel_axis)


FRACTIONAL = {rank: _FractionalMaxPool(rank) for rank in (2, 3)}
fractional_max_pool2d = FRACTIONAL[2].public(FRACTIONAL[2].forward)
fractional_max_pool3d = FRACTIONAL[3].public(FRACTIONAL[3].forward)
fractional_max_pool2d_backward = FRACTIONAL[2].backward.public(FRACTIONAL[2].gradient)
fractional_max_pool3d_backward = FRACTIONAL[3].backward.public(FRACTIONAL[3].gradient)
