"""`max_unpool1d`, `max_unpool2d` and `max_unpool3d`."""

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
    COMPARED,
    INT64,
    Array,
    Shape,
)
from vkops.errors import ArgumentError, ArgumentTypeError
from vkops.operators.common import arguments as check, windows
from vkops.operators.common.arguments import shape_of
from vkops.operators.common.indices import check_operand
from vkops.operators.common.linear import Linear
from vkops.operators.common.types import ArrayOrShape, HostArray, Sizes, T
from vkops.operators.common.windows import WINDOW
from vkops.operators.unpool.spec import Scatter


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
            raise ArgumentError(f"padding={padding!r} leaves a size of {counts}; give less padding")
        axes = tuple(map(Anywhere, sizes, counts))
        return Scatter(planes, axes, dtypes.result_type(input.dtype, dtypes.COMPARED))

    def autocasts(self, ndim: int, options: Options) -> bool:
        return True

    def samples(self) -> list[Sample]:
        return [Sample(self.rank, COMPARED, WINDOW)]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        return windows.draw_window(rng, sizes)

    def call_on(
        self, x: Array, options: dict[str, Any]
    ) -> tuple[tuple[Array, ...], dict[str, Any]]:
        """Unpools what max pooling makes of `x`."""
        pool = OPERATORS[f"max_pool{self.rank}d"]
        spec = pool.check(
            [Operand(x.shape, x.dtype)], pool.in_order(options | {"return_indices": True})
        )
        return spec.reference(x), options | {"output_size": x.shape[-self.rank :]}


def _unpooled_size(output_size: Sequence[int], natural: Shape, strides: Shape) -> Shape:
    rank = len(natural)
    if not check.is_sequence(output_size):
        raise ArgumentTypeError(f"output_size={output_size!r} is no sequence; give a size per axis")
    spatial = output_size[2:] if len(output_size) == rank + 2 else output_size
    counts = check.integers("output_size", spatial, rank, 0)
    for count, size, step in zip(counts, natural, strides, strict=True):
        if not size - step < count < size + step:
            raise ArgumentError(
                f"output_size holds {count}, which this window cannot have pooled;"
                f" give a size from {size - step + 1} to {size + step - 1}"
            )
    return counts


MAX_UNPOOL = {rank: _MaxUnpool(f"max_unpool{rank}d", rank) for rank in (1, 2, 3)}


def pick(values: Any, indices: Any, rank: int) -> Any:
    """The values at the indices: the backward pass, with a window that fits their sizes."""
    padding = list(indices.shape[-rank:])
    kernel = [size + pooled + 1 for size, pooled in zip(values.shape[-rank:], padding, strict=True)]
    options = tuple(indices.shape), kernel, [1] * rank, padding, None
    return MAX_UNPOOL[rank].backward((values, indices), options)


@MAX_UNPOOL[1].public
def max_unpool1d(
    input: T | HostArray,
    indices: T | HostArray,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
    *,
    out: T | None = None,
) -> T:
    """Put pooled values back where `indices` says they came from, with zeros elsewhere.

    `input` is (N, C, W) or (C, W), of float32, float16, bfloat16, int32, a smaller integer or bool.
    The result is (N, C, W'), of the same type. `indices` is int64, of the input's shape.

    Where an index repeats, the last value wins. `output_size` settles the size that pooling's
    rounding left open, and may include the batch and channel sizes.

    >>> x = np.zeros((1, 3, 8), "float32")
    >>> values, indices = vkops.max_pool1d(x, 2, return_indices=True)
    >>> vkops.max_unpool1d(values, indices, 2).shape
    (1, 3, 8)
    """
    return MAX_UNPOOL[1]((input, indices), (kernel_size, stride, padding, output_size), out)


@MAX_UNPOOL[2].public
def max_unpool2d(
    input: T | HostArray,
    indices: T | HostArray,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
    *,
    out: T | None = None,
) -> T:
    """Put pooled values back where `indices` says they came from, with zeros elsewhere.

    `input` is (N, C, H, W) or (C, H, W), of float32, float16, bfloat16, int32, a smaller integer or
    bool. The result is (N, C, H', W'), of the same type. `indices` is int64, of the input's shape.

    Where an index repeats, the last value wins. `output_size` settles the size that pooling's
    rounding left open, and may include the batch and channel sizes.

    >>> x = np.zeros((1, 3, 8, 8), "float32")
    >>> values, indices = vkops.max_pool2d(x, 2, return_indices=True)
    >>> vkops.max_unpool2d(values, indices, 2).shape
    (1, 3, 8, 8)
    """
    return MAX_UNPOOL[2]((input, indices), (kernel_size, stride, padding, output_size), out)


@MAX_UNPOOL[3].public
def max_unpool3d(
    input: T | HostArray,
    indices: T | HostArray,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
    *,
    out: T | None = None,
) -> T:
    """Put pooled values back where `indices` says they came from, with zeros elsewhere.

    `input` is (N, C, D, H, W) or (C, D, H, W), of float32, float16, bfloat16, int32, a smaller
    integer or bool. The result is (N, C, D', H', W'), of the same type. `indices` is int64, of the
    input's shape.

    Where an index repeats, the last value wins. `output_size` settles the size that pooling's
    rounding left open, and may include the batch and channel sizes.

    >>> x = np.zeros((1, 3, 8, 8, 8), "float32")
    >>> values, indices = vkops.max_pool3d(x, 2, return_indices=True)
    >>> vkops.max_unpool3d(values, indices, 2).shape
    (1, 3, 8, 8, 8)
    """
    return MAX_UNPOOL[3]((input, indices), (kernel_size, stride, padding, output_size), out)


@MAX_UNPOOL[1].backward.public
def max_unpool1d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    indices: T | HostArray,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
    *,
    out: T | None = None,
) -> T:
    """The gradient of `max_unpool1d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape. The gradient has the input's
    shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 8), "float32")
    >>> indices = np.zeros((1, 3, 4), "int64")
    >>> vkops.grad.max_unpool1d(grad_output, (1, 3, 4), indices, 2).shape
    (1, 3, 4)
    """
    return MAX_UNPOOL[1].backward(
        (grad_output, indices),
        (shape_of("input", input), kernel_size, stride, padding, output_size),
        out,
    )


@MAX_UNPOOL[2].backward.public
def max_unpool2d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    indices: T | HostArray,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
    *,
    out: T | None = None,
) -> T:
    """The gradient of `max_unpool2d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape. The gradient has the input's
    shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 8, 8), "float32")
    >>> indices = np.zeros((1, 3, 4, 4), "int64")
    >>> vkops.grad.max_unpool2d(grad_output, (1, 3, 4, 4), indices, 2).shape
    (1, 3, 4, 4)
    """
    return MAX_UNPOOL[2].backward(
        (grad_output, indices),
        (shape_of("input", input), kernel_size, stride, padding, output_size),
        out,
    )


@MAX_UNPOOL[3].backward.public
def max_unpool3d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    indices: T | HostArray,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
    *,
    out: T | None = None,
) -> T:
    """The gradient of `max_unpool3d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape. The gradient has the input's
    shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 8, 8, 8), "float32")
    >>> indices = np.zeros((1, 3, 4, 4, 4), "int64")
    >>> vkops.grad.max_unpool3d(grad_output, (1, 3, 4, 4, 4), indices, 2).shape
    (1, 3, 4, 4, 4)
    """
    return MAX_UNPOOL[3].backward(
        (grad_output, indices),
        (shape_of("input", input), kernel_size, stride, padding, output_size),
        out,
    )
