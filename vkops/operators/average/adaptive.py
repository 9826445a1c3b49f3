"""Average pooling to a given size: `adaptive_avg_pool1d`, `2d` and `3d`."""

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
from vkops.operators.common.linear import Linear
from vkops.operators.common.types import ArrayOrShape, HostArray, OptionalSizes, T


class _AdaptiveAvgPool(Linear):
    rank: int
    takes_specials = takes_nodata = True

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

    def forward(
        self,
        input: T | HostArray,
        output_size: OptionalSizes,
        *,
        channel_axis: int | None = None,
        nodata: float | None = None,
        out: T | None = None,
    ) -> T:
        """Return the averages of windows that give `output_size`, in which None keeps a size.

        `input` is (N, C, H, W), (C, H, W) or (H, W). If its channels are elsewhere, as a
        photograph's are, `channel_axis` says where. It holds floats, or integers of 8 or 16 bits,
        and the result has the same axes and type.

        Cells that equal `nodata`, which may be NaN, are left out. Where none is left, the result is
        `nodata`.

        >>> x = np.zeros((1, 3, 8, 8), "float32")
        >>> vkops.adaptive_avg_pool2d(x, 5).shape
        (1, 3, 5, 5)
        """
        return self.call((input,), (output_size,), out, channel_axis, nodata)

    def gradient(
        self,
        grad_output: T | HostArray,
        input: ArrayOrShape,
        output_size: OptionalSizes,
        *,
        channel_axis: int | None = None,
        out: T | None = None,
    ) -> T:
        """Return the gradient of `adaptive_avg_pool2d` with respect to its input.

        `grad_output` has the result's shape, and any floating-point type. After it come the forward
        call's arguments, where `input` may be just its shape. The gradient has the input's shape
        and `grad_output`'s type.

        >>> grad_output = np.ones((1, 3, 5, 5), "float32")
        >>> vkops.grad.adaptive_avg_pool2d(grad_output, (1, 3, 8, 8), 5).shape
        (1, 3, 8, 8)
        """
        return self.call_backward((grad_output,), input, (output_size,), out, channel_axis)


ADAPTIVE_AVG = {rank: _AdaptiveAvgPool(f"adaptive_avg_pool{rank}d", rank) for rank in (1, 2, 3)}
adaptive_avg_pool1d = ADAPTIVE_AVG[1].public(ADAPTIVE_AVG[1].forward)
adaptive_avg_pool2d = ADAPTIVE_AVG[2].public(ADAPTIVE_AVG[2].forward)
adaptive_avg_pool3d = ADAPTIVE_AVG[3].public(ADAPTIVE_AVG[3].forward)
adaptive_avg_pool1d_backward = ADAPTIVE_AVG[1].backward.public(ADAPTIVE_AVG[1].gradient)
adaptive_avg_pool2d_backward = ADAPTIVE_AVG[2].backward.public(ADAPTIVE_AVG[2].gradient)
adaptive_avg_pool3d_backward = ADAPTIVE_AVG[3].backward.public(ADAPTIVE_AVG[3].gradient)
