"""The reverse of max pooling: `max_unpool1d`, `max_unpool2d` and `max_unpool3d`."""

from __future__ import annotations

from collections.abc import Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from vkops import dtypes
from vkops.calls.operator import OPERATORS, Options, Sample
from vkops.calls.spec import Operand, Spec
from vkops.compiler.axes import Anywhere
from vkops.dtypes import (
    INT64,
    MOVED,
    Array,
    Shape,
)
from vkops.errors import Argument, ArgumentError, ArgumentTypeError
from vkops.operators.common import arguments as check, windows
from vkops.operators.common.indices import check_operand
from vkops.operators.common.linear import Linear
from vkops.operators.common.types import ArrayOrShape, HostArray, Sizes, T
from vkops.operators.common.windows import WINDOW
from vkops.operators.unpool.spec import Scatter


def _unpooled_size(output_size: Sequence[int], natural: Shape, strides: Shape) -> Shape:
    """Check that `output_size` is within a stride of `natural`, and return its spatial sizes."""
    rank = len(natural)
    if not check.is_sequence(output_size):
        raise ArgumentTypeError(
            Argument("output_size", output_size), " is no sequence", fix="give a size per axis"
        )
    spatial = output_size[2:] if len(output_size) == rank + 2 else output_size
    counts = check.integers("output_size", spatial, rank, 0)
    for count, size, step in zip(counts, natural, strides, strict=True):
        if not size - step < count < size + step:
            raise ArgumentError(
                Argument("output_size"),
                f" holds {count}, which this window cannot have pooled",
                fix=f"give a size from {size - step + 1} to {size + step - 1}",
            )
    return counts


class _MaxUnpool(Linear):
    operands = ("input", "indices")
    operand_types = MappingProxyType({"indices": INT64})
    takes_specials = True
    rank: int

    def describe(
        self,
        input: Operand,
        indices: Operand,
        kernel_size: Sizes,
        stride: Sizes | None,
        padding: Sizes,
        output_size: Sequence[int] | None,
    ) -> Spec:
        rank = self.rank
        planes, sizes = check.split_shape(
            input.shape, rank, needs_channels=len(input.shape) > rank + 1
        )
        check_operand(indices, input.shape)
        kernels = check.integers("kernel_size", kernel_size, rank, 1)
        strides = kernels if stride is None else check.integers("stride", stride, rank, 1)
        paddings = check.integers("padding", padding, rank, 0)
        natural = tuple(
            (size - 1) * step + kernel - 2 * pad
            for size, kernel, step, pad in zip(sizes, kernels, strides, paddings, strict=True)
        )
        counts = natural if output_size is None else _unpooled_size(output_size, natural, strides)
        if min(counts) < 0:
            raise ArgumentError(
                Argument("padding", padding), f" leaves a size of {counts}", fix="give less padding"
            )
        axes = tuple(map(Anywhere, sizes, counts))
        return Scatter(planes, axes, dtypes.result_type(input.dtype, dtypes.MOVED))

    def autocasts(self, ndim: int, options: Options) -> bool:
        return True

    def samples(self) -> list[Sample]:
        return [Sample(self.rank, MOVED, WINDOW)]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        return windows.draw_window(rng, sizes)

    def call_on(
        self, x: Array, options: dict[str, Any]
    ) -> tuple[tuple[Array, ...], dict[str, Any]]:
        """Return the values and the indices that max pooling makes of `x`, and the options."""
        pool = OPERATORS[f"max_pool{self.rank}d"]
        spec = pool.check(
            [Operand(x.shape, x.dtype)], pool.in_order(options | {"return_indices": True})
        )
        return spec.reference(x), options | {"output_size": x.shape[-self.rank :]}

    def forward(
        self,
        input: T | HostArray,
        indices: T | HostArray,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        output_size: Sequence[int] | None = None,
        *,
        channel_axis: int | None = None,
        out: T | None = None,
    ) -> T:
        """Return zeros with each pooled value put back where `indices` says it came from.

        `input` is (N, C, H, W), (C, H, W) or (H, W). If its channels are elsewhere, as a
        photograph's are, `channel_axis` says where. It may be of any type, and the result has
        the same axes and type. `indices` is int64, of the input's shape.

        Where an index repeats, the last value wins. `output_size` settles the size that pooling's
        rounding left open. It holds the spatial sizes, or those of PyTorch's whole shape.

        `kernel_size`, `stride` and `padding` are the pooling's. `stride` defaults to `kernel_size`.

        >>> x = np.zeros((1, 3, 8, 8), "float32")
        >>> values, indices = vkops.max_pool2d(x, 2, return_indices=True)
        >>> vkops.max_unpool2d(values, indices, 2).shape
        (1, 3, 8, 8)
        """
        options = kernel_size, stride, padding, output_size
        return self.call((input, indices), options, out, channel_axis)

    def gradient(
        self,
        grad_output: T | HostArray,
        input: ArrayOrShape,
        indices: T | HostArray,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        output_size: Sequence[int] | None = None,
        *,
        channel_axis: int | None = None,
        out: T | None = None,
    ) -> T:
        """Return the gradient of `max_unpool2d` with respect to its input.

        `grad_output` has the result's shape, and any floating-point type. After it come the forward
        call's arguments, where `input` may be just its shape. The gradient has the input's shape
        and `grad_output`'s type.

        >>> grad_output = np.ones((1, 3, 8, 8), "float32")
        >>> indices = np.zeros((1, 3, 4, 4), "int64")
        >>> vkops.grad.max_unpool2d(grad_output, (1, 3, 4, 4), indices, 2).shape
        (1, 3, 4, 4)
        """
        options = kernel_size, stride, padding, output_size
        return self.call_backward((grad_output, indices), input, options, out, channel_axis)


MAX_UNPOOL = {rank: _MaxUnpool(f"max_unpool{rank}d", rank) for rank in (1, 2, 3)}
max_unpool1d = MAX_UNPOOL[1].public(MAX_UNPOOL[1].forward)
max_unpool2d = MAX_UNPOOL[2].public(MAX_UNPOOL[2].forward)
max_unpool3d = MAX_UNPOOL[3].public(MAX_UNPOOL[3].forward)
max_unpool1d_backward = MAX_UNPOOL[1].backward.public(MAX_UNPOOL[1].gradient)
max_unpool2d_backward = MAX_UNPOOL[2].backward.public(MAX_UNPOOL[2].gradient)
max_unpool3d_backward = MAX_UNPOOL[3].backward.public(MAX_UNPOOL[3].gradient)


def pick(values: Any, indices: Any, rank: int) -> Any:
    """Return the values at these indices within each plane.

    This is unpooling's backward pass, with a made-up window that fits the two shapes.
    """
    padding = list(indices.shape[-rank:])
    kernel = [size + pooled + 1 for size, pooled in zip(values.shape[-rank:], padding, strict=True)]
    options = tuple(indices.shape), kernel, [1] * rank, padding, None
    return MAX_UNPOOL[rank].backward((values, indices), options)
