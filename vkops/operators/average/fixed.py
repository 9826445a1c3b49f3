"""Average pooling over sliding windows: `avg_pool1d`, `avg_pool2d` and `avg_pool3d`."""

from __future__ import annotations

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
from vkops.errors import Argument, ArgumentError
from vkops.operators.average.spec import Average
from vkops.operators.common import arguments as check, draws, windows
from vkops.operators.common.linear import Linear
from vkops.operators.common.types import ArrayOrShape, HostArray, Padding, Sizes, T
from vkops.operators.common.windows import WINDOW


def _is_pytorchs(padding: Any) -> bool:
    """Return whether PyTorch takes such padding, so that its limits apply."""
    has_pairs = check.is_sequence(padding) and any(map(check.is_sequence, padding))
    return not (has_pairs or isinstance(padding, str))


class _AvgPool(Linear):
    rank: int
    takes_specials = takes_nodata = True

    def describe(
        self,
        input: Operand,
        kernel_size: Sizes,
        stride: Sizes | None,
        padding: Padding,
        ceil_mode: bool,
        count_include_pad: bool,
        divisor_override: int | None = None,
    ) -> Average:
        planes, sizes = check.split_shape(input.shape, self.rank)
        padded = check.flag("count_include_pad", count_include_pad)
        counted, divisor = Counted.PADDED if padded else Counted.INPUT, 1
        if divisor_override is not None:
            counted = Counted.NONE
            divisor = check.integer("divisor_override", divisor_override, -check.INT32_MAX)
            if divisor == 0:
                raise ArgumentError(
                    Argument("divisor_override"), " is 0", fix="give another integer, or None"
                )
        axes = windows.fixed_axes(sizes, kernel_size, stride, padding, 1, ceil_mode, counted)
        if self.rank == 3 and _is_pytorchs(padding) and any(a.size_in < a.kernel for a in axes):
            raise ArgumentError(
                Argument("kernel_size", kernel_size),
                f" is larger than the input's {sizes}",
                fix="give a smaller window",
                depends_on_input=True,
            )
        return Average(planes, axes, dtypes.result_type(input.dtype, FILTERED), divisor)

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

    def forward(
        self,
        input: T | HostArray,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        channel_axis: int | None = None,
        nodata: float | None = None,
        out: T | None = None,
    ) -> T:
        """Return the average of each sliding window. `stride` defaults to `kernel_size`.

        `input` is (N, C, H, W), (C, H, W) or (H, W). If its channels are elsewhere, as a
        photograph's are, `channel_axis` says where. It holds floats, or integers of 8 or 16 bits,
        and the result has the same axes and type.

        `padding` is a number for both sides, a `(before, after)` pair for each axis, or "same",
        which gives `ceil(size / stride)` cells as Keras and ONNX do.

        Each sum is divided by the number of cells in its window. Those in the padding count if
        `count_include_pad` is set, unless it is "same". Those that `ceil_mode` adds never do.
        In two and three dimensions, `divisor_override` takes that number's place.

        Cells that equal `nodata`, which may be NaN, are left out. Where none is left, the result is
        `nodata`. Padding is then never counted.

        >>> x = np.zeros((1, 3, 8, 8), "float32")
        >>> vkops.avg_pool2d(x, 2).shape
        (1, 3, 4, 4)
        """
        options = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
        return self.call((input,), options, out, channel_axis, nodata)

    def gradient(
        self,
        grad_output: T | HostArray,
        input: ArrayOrShape,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        channel_axis: int | None = None,
        out: T | None = None,
    ) -> T:
        """Return the gradient of `avg_pool2d` with respect to its input.

        `grad_output` has the result's shape, and any floating-point type. After it come the forward
        call's arguments, where `input` may be just its shape. The gradient has the input's shape
        and `grad_output`'s type.

        >>> grad_output = np.ones((1, 3, 4, 4), "float32")
        >>> vkops.grad.avg_pool2d(grad_output, (1, 3, 8, 8), 2).shape
        (1, 3, 8, 8)
        """
        options = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
        return self.call_backward((grad_output,), input, options, out, channel_axis)

    # As in PyTorch, one dimension has no `divisor_override`.

    def forward_1d(
        self,
        input: T | HostArray,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        *,
        channel_axis: int | None = None,
        nodata: float | None = None,
        out: T | None = None,
    ) -> T:
        options = kernel_size, stride, padding, ceil_mode, count_include_pad
        return self.call((input,), options, out, channel_axis, nodata)

    def gradient_1d(
        self,
        grad_output: T | HostArray,
        input: ArrayOrShape,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        *,
        channel_axis: int | None = None,
        out: T | None = None,
    ) -> T:
        options = kernel_size, stride, padding, ceil_mode, count_include_pad
        return self.call_backward((grad_output,), input, options, out, channel_axis)

    forward_1d.__doc__, gradient_1d.__doc__ = forward.__doc__, gradient.__doc__


AVG_POOL = {rank: _AvgPool(f"avg_pool{rank}d", rank) for rank in (1, 2, 3)}
avg_pool1d = AVG_POOL[1].public(AVG_POOL[1].forward_1d)
avg_pool2d = AVG_POOL[2].public(AVG_POOL[2].forward)
avg_pool3d = AVG_POOL[3].public(AVG_POOL[3].forward)
avg_pool1d_backward = AVG_POOL[1].backward.public(AVG_POOL[1].gradient_1d)
avg_pool2d_backward = AVG_POOL[2].backward.public(AVG_POOL[2].gradient)
avg_pool3d_backward = AVG_POOL[3].backward.public(AVG_POOL[3].gradient)
