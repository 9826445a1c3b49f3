"""`avg_pool1d`, `avg_pool2d` and `avg_pool3d`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from vkops import dtypes
from vkops.calls.operator import Options, Sample
from vkops.calls.spec import Operand
from vkops.compiler.windows import Counted
from vkops.dtypes import (
    FILTERED,
    FLOAT32,
    Shape,
)
from vkops.errors import ArgumentError
from vkops.operators.average.spec import Average
from vkops.operators.common import arguments as check, draws, windows
from vkops.operators.common.arguments import shape_of
from vkops.operators.common.linear import Linear
from vkops.operators.common.types import ArrayOrShape, HostArray, Sizes, T
from vkops.operators.common.windows import WINDOW


class _AvgPool(Linear):
    rank: int
    takes_specials = True

    def describe(
        self,
        input: Operand,
        kernel_size: Sizes,
        stride: Sizes | None,
        padding: Sizes,
        ceil_mode: bool,
        count_include_pad: bool,
        divisor_override: int | None = None,
    ) -> Average:
        planes, sizes = check.split_shape(input.shape, self.rank)
        axes = windows.fixed_axes(sizes, kernel_size, stride, padding, 1, ceil_mode)
        if self.rank == 3 and any(axis.size_in < axis.kernel for axis in axes):
            raise ArgumentError(
                f"kernel_size={kernel_size!r} is larger than the input's {sizes};"
                " give a smaller window"
            )
        padded = check.flag("count_include_pad", count_include_pad)
        counted, divisor = Counted.PADDED if padded else Counted.INPUT, 1
        if divisor_override is not None:
            counted = Counted.NONE
            divisor = check.integer("divisor_override", divisor_override, -check.INT32_MAX)
            if divisor == 0:
                raise ArgumentError("divisor_override is 0; give another integer, or None")
        dtype = dtypes.result_type(input.dtype, FILTERED)
        return Average(
            planes, tuple(replace(axis, counted=counted) for axis in axes), dtype, divisor
        )

    def autocasts(self, ndim: int, options: Options) -> bool:
        return self.rank == 3

    def samples(self) -> list[Sample]:
        ragged = WINDOW | {"stride": 3, "ceil_mode": True, "count_include_pad": False}
        tiled = {
            2: [Sample(2, FILTERED, WINDOW | {"ceil_mode": True}, specialised=True)],
            3: [
                Sample(3, (FLOAT32,), {"kernel_size": 2, "divisor_override": -3}, specialised=True)
            ],
        }
        return [Sample(self.rank, FILTERED, ragged), *tiled.get(self.rank, ())]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        options = windows.draw_window(rng, sizes) | draws.flags(
            rng, "ceil_mode", "count_include_pad"
        )
        divisor = draws.pick(rng, (None, None, 3, -2))
        return options if self.rank == 1 else options | {"divisor_override": divisor}


AVG_POOL = {rank: _AvgPool(f"avg_pool{rank}d", rank) for rank in (1, 2, 3)}


@AVG_POOL[1].public
def avg_pool1d(
    input: T | HostArray,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    out: T | None = None,
) -> T:
    """Average over sliding windows. `stride` defaults to `kernel_size`.

    `input` is (N, C, W) or (C, W), of floats or of 8- or 16-bit integers. The result is (N, C, W'),
    of the same type.

    Each sum is divided by the number of cells in the window: those in the padding count if
    `count_include_pad` is set, and those that `ceil_mode` adds past the padding never do.

    >>> x = np.zeros((1, 3, 8), "float32")
    >>> vkops.avg_pool1d(x, 2).shape
    (1, 3, 4)
    """
    return AVG_POOL[1]((input,), (kernel_size, stride, padding, ceil_mode, count_include_pad), out)


@AVG_POOL[2].public
def avg_pool2d(
    input: T | HostArray,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    out: T | None = None,
) -> T:
    """Average over sliding windows. `stride` defaults to `kernel_size`.

    `input` is (N, C, H, W) or (C, H, W), of floats or of 8- or 16-bit integers. The result is (N,
    C, H', W'), of the same type.

    Each sum is divided by the number of cells in the window: those in the padding count if
    `count_include_pad` is set, and those that `ceil_mode` adds past the padding never do.
    `divisor_override` takes that number's place.

    >>> x = np.zeros((1, 3, 8, 8), "float32")
    >>> vkops.avg_pool2d(x, 2).shape
    (1, 3, 4, 4)
    """
    return AVG_POOL[2](
        (input,),
        (kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override),
        out,
    )


@AVG_POOL[3].public
def avg_pool3d(
    input: T | HostArray,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    out: T | None = None,
) -> T:
    """Average over sliding windows. `stride` defaults to `kernel_size`.

    `input` is (N, C, D, H, W) or (C, D, H, W), of floats or of 8- or 16-bit integers. The result is
    (N, C, D', H', W'), of the same type.

    Each sum is divided by the number of cells in the window: those in the padding count if
    `count_include_pad` is set, and those that `ceil_mode` adds past the padding never do.
    `divisor_override` takes that number's place.

    >>> x = np.zeros((1, 3, 8, 8, 8), "float32")
    >>> vkops.avg_pool3d(x, 2).shape
    (1, 3, 4, 4, 4)
    """
    return AVG_POOL[3](
        (input,),
        (kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override),
        out,
    )


@AVG_POOL[1].backward.public
def avg_pool1d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    out: T | None = None,
) -> T:
    """The gradient of `avg_pool1d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape. The gradient has the input's
    shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 4), "float32")
    >>> vkops.grad.avg_pool1d(grad_output, (1, 3, 8), 2).shape
    (1, 3, 8)
    """
    return AVG_POOL[1].backward(
        (grad_output,),
        (shape_of("input", input), kernel_size, stride, padding, ceil_mode, count_include_pad),
        out,
    )


@AVG_POOL[2].backward.public
def avg_pool2d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    out: T | None = None,
) -> T:
    """The gradient of `avg_pool2d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape. The gradient has the input's
    shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 4, 4), "float32")
    >>> vkops.grad.avg_pool2d(grad_output, (1, 3, 8, 8), 2).shape
    (1, 3, 8, 8)
    """
    return AVG_POOL[2].backward(
        (grad_output,),
        (
            shape_of("input", input),
            kernel_size,
            stride,
            padding,
            ceil_mode,
            count_include_pad,
            divisor_override,
        ),
        out,
    )


@AVG_POOL[3].backward.public
def avg_pool3d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    out: T | None = None,
) -> T:
    """The gradient of `avg_pool3d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape. The gradient has the input's
    shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 4, 4, 4), "float32")
    >>> vkops.grad.avg_pool3d(grad_output, (1, 3, 8, 8, 8), 2).shape
    (1, 3, 8, 8, 8)
    """
    return AVG_POOL[3].backward(
        (grad_output,),
        (
            shape_of("input", input),
            kernel_size,
            stride,
            padding,
            ceil_mode,
            count_include_pad,
            divisor_override,
        ),
        out,
    )
