"""`adaptive_avg_pool1d`, `adaptive_avg_pool2d` and `adaptive_avg_pool3d`."""

from __future__ import annotations

from typing import Any

import numpy as np

from vkops import dtypes
from vkops.calls.operator import Options, Sample
from vkops.calls.spec import Operand
from vkops.dtypes import (
    FILTERED,
    Shape,
)
from vkops.operators.average.spec import Average
from vkops.operators.common import arguments as check, draws, windows
from vkops.operators.common.arguments import shape_of
from vkops.operators.common.linear import Linear
from vkops.operators.common.types import ArrayOrShape, HostArray, OptionalSizes, T


class _AdaptiveAvgPool(Linear):
    rank: int
    takes_specials = True

    def describe(self, input: Operand, output_size: OptionalSizes) -> Average:
        needs_channels = self.rank == 3 and len(input.shape) == 5
        planes, sizes = check.split_shape(input.shape, self.rank, needs_channels=needs_channels)
        dtype = dtypes.result_type(input.dtype, FILTERED)
        return Average(planes, windows.adaptive_axes(sizes, output_size), dtype)

    def autocasts(self, ndim: int, options: Options) -> bool:
        return self.rank == 3

    def samples(self) -> list[Sample]:
        return [Sample(self.rank, FILTERED, {"output_size": 4})]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        return {"output_size": draws.output_size(rng, sizes)}


ADAPTIVE_AVG_POOL = {
    rank: _AdaptiveAvgPool(f"adaptive_avg_pool{rank}d", rank) for rank in (1, 2, 3)
}


@ADAPTIVE_AVG_POOL[1].public
def adaptive_avg_pool1d(
    input: T | HostArray, output_size: OptionalSizes, *, out: T | None = None
) -> T:
    """Average over windows chosen to give `output_size`.

    `input` is (N, C, W) or (C, W), of floats or of 8- or 16-bit integers. The result is (N, C, W'),
    of the same type.

    >>> x = np.zeros((1, 3, 8), "float32")
    >>> vkops.adaptive_avg_pool1d(x, 3).shape
    (1, 3, 3)
    """
    return ADAPTIVE_AVG_POOL[1]((input,), (output_size,), out)


@ADAPTIVE_AVG_POOL[2].public
def adaptive_avg_pool2d(
    input: T | HostArray, output_size: OptionalSizes, *, out: T | None = None
) -> T:
    """Average over windows chosen to give `output_size`, in which None keeps an axis's size.

    `input` is (N, C, H, W) or (C, H, W), of floats or of 8- or 16-bit integers. The result is (N,
    C, H', W'), of the same type.

    >>> x = np.zeros((1, 3, 8, 8), "float32")
    >>> vkops.adaptive_avg_pool2d(x, 3).shape
    (1, 3, 3, 3)
    """
    return ADAPTIVE_AVG_POOL[2]((input,), (output_size,), out)


@ADAPTIVE_AVG_POOL[3].public
def adaptive_avg_pool3d(
    input: T | HostArray, output_size: OptionalSizes, *, out: T | None = None
) -> T:
    """Average over windows chosen to give `output_size`, in which None keeps an axis's size.

    `input` is (N, C, D, H, W) or (C, D, H, W), of floats or of 8- or 16-bit integers. The result is
    (N, C, D', H', W'), of the same type.

    >>> x = np.zeros((1, 3, 8, 8, 8), "float32")
    >>> vkops.adaptive_avg_pool3d(x, 3).shape
    (1, 3, 3, 3, 3)
    """
    return ADAPTIVE_AVG_POOL[3]((input,), (output_size,), out)


@ADAPTIVE_AVG_POOL[1].backward.public
def adaptive_avg_pool1d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    output_size: OptionalSizes,
    *,
    out: T | None = None,
) -> T:
    """The gradient of `adaptive_avg_pool1d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape. The gradient has the input's
    shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 3), "float32")
    >>> vkops.grad.adaptive_avg_pool1d(grad_output, (1, 3, 8), 3).shape
    (1, 3, 8)
    """
    return ADAPTIVE_AVG_POOL[1].backward(
        (grad_output,), (shape_of("input", input), output_size), out
    )


@ADAPTIVE_AVG_POOL[2].backward.public
def adaptive_avg_pool2d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    output_size: OptionalSizes,
    *,
    out: T | None = None,
) -> T:
    """The gradient of `adaptive_avg_pool2d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape. The gradient has the input's
    shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 3, 3), "float32")
    >>> vkops.grad.adaptive_avg_pool2d(grad_output, (1, 3, 8, 8), 3).shape
    (1, 3, 8, 8)
    """
    return ADAPTIVE_AVG_POOL[2].backward(
        (grad_output,), (shape_of("input", input), output_size), out
    )


@ADAPTIVE_AVG_POOL[3].backward.public
def adaptive_avg_pool3d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    output_size: OptionalSizes,
    *,
    out: T | None = None,
) -> T:
    """The gradient of `adaptive_avg_pool3d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape. The gradient has the input's
    shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 3, 3, 3), "float32")
    >>> vkops.grad.adaptive_avg_pool3d(grad_output, (1, 3, 8, 8, 8), 3).shape
    (1, 3, 8, 8, 8)
    """
    return ADAPTIVE_AVG_POOL[3].backward(
        (grad_output,), (shape_of("input", input), output_size), out
    )
