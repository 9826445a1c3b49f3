"""Max pooling over sliding windows: `max_pool1d`, `max_pool2d` and `max_pool3d`."""

from __future__ import annotations

from typing import Any, Literal, overload

import numpy as np

from vkops.calls.operator import Options, Sample
from vkops.calls.spec import Operand, Spec
from vkops.dtypes import (
    FLOAT32,
    FLOATS,
    MOVED,
    UINT8,
    Shape,
)
from vkops.operators.common import arguments as check, draws, windows
from vkops.operators.common.types import ArrayOrShape, HostArray, Padding, Sizes, T
from vkops.operators.common.windows import WINDOW
from vkops.operators.maximum.spec import MaxOperator


class _MaxPool(MaxOperator):
    def describe(
        self,
        input: Operand,
        kernel_size: Sizes,
        stride: Sizes | None,
        padding: Padding,
        dilation: Sizes,
        ceil_mode: bool,
        return_indices: bool = False,
    ) -> Spec:
        _, sizes = check.split_shape(input.shape, self.rank)
        axes = windows.fixed_axes(sizes, kernel_size, stride, padding, dilation, ceil_mode)
        return self.spec(input, axes, return_indices)

    def autocasts(self, ndim: int, options: Options) -> bool:
        return self.rank == 3 and not options[-1]

    def samples(self) -> list[Sample]:
        indexed = {"return_indices": True}
        tiled: dict[int, list[Any]] = {
            1: [((FLOAT32,), {"kernel_size": 5, "stride": 1, "padding": 2})],
            2: [(MOVED, {"kernel_size": 2}), ((*FLOATS, UINT8), WINDOW | indexed)],
            3: [((FLOAT32,), {"kernel_size": 2, "stride": 1} | indexed)],
        }
        return [
            Sample(self.rank, MOVED, WINDOW | indexed | {"dilation": 2}),
            *(
                Sample(self.rank, types, options, specialised=True)
                for types, options in tiled[self.rank]
            ),
        ]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        options = windows.draw_window(rng, sizes) | draws.flags(rng, "ceil_mode", "return_indices")
        return options | {"dilation": draws.pick(rng, (1, 1, 2))}

    @overload
    def forward(
        self,
        input: T | HostArray,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: Literal[False] = False,
        *,
        channel_axis: int | None = None,
        nodata: float | None = None,
        out: T | None = None,
    ) -> T: ...
    @overload
    def forward(
        self,
        input: T | HostArray,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        *,
        return_indices: Literal[True],
        channel_axis: int | None = None,
        out: tuple[T, T] | None = None,
    ) -> tuple[T, T]: ...
    @overload
    def forward(
        self,
        input: T | HostArray,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
        *,
        channel_axis: int | None = None,
        nodata: float | None = None,
        out: Any | None = None,
    ) -> Any: ...
    def forward(
        self,
        input: T | HostArray,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
        *,
        channel_axis: int | None = None,
        nodata: float | None = None,
        out: Any | None = None,
    ) -> Any:
        """Return the maximum of each sliding window. `stride` defaults to `kernel_size`.

        `input` is (N, C, H, W), (C, H, W) or (H, W). If its channels are elsewhere, as a
        photograph's are, `channel_axis` says where. It may be of any type, and the result has
        the same axes and type.

        `padding` is a number for both sides, a `(before, after)` pair for each axis, or "same",
        which gives `ceil(size / stride)` cells as Keras and ONNX do.

        The first of equal values wins, and the last NaN wins over all. With `return_indices` the
        result is a pair: the values, and each one's int64 position within its input plane.

        Cells that equal `nodata`, which may be NaN, are left out. Where none is left, the result is
        `nodata`. There are then no indices.

        With `ceil_mode`, a last window may reach past the padding. `dilation` is the step between a
        window's cells.

        >>> x = np.zeros((1, 3, 8, 8), "float32")
        >>> vkops.max_pool2d(x, 2).shape
        (1, 3, 4, 4)
        """
        options = kernel_size, stride, padding, dilation, ceil_mode, return_indices
        return self.call((input,), options, out, channel_axis, nodata)

    def gradient(
        self,
        grad_output: T | HostArray,
        input: ArrayOrShape,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
        *,
        indices: T | HostArray | None = None,
        channel_axis: int | None = None,
        out: T | None = None,
    ) -> T:
        """Return the gradient of `max_pool2d` with respect to its input.

        `grad_output` has the result's shape, and any floating-point type. After it come the forward
        call's arguments. `input` may be just its shape if the forward call's `indices` are given.
        The gradient has the input's shape and `grad_output`'s type.

        >>> grad_output = np.ones((1, 3, 4, 4), "float32")
        >>> vkops.grad.max_pool2d(grad_output, np.zeros((1, 3, 8, 8), "float32"), 2).shape
        (1, 3, 8, 8)
        """
        options = kernel_size, stride, padding, dilation, ceil_mode
        chosen = self.indices_of(input, options, channel_axis) if indices is None else indices
        return self.call_backward((grad_output, chosen), input, options, out, channel_axis)


MAX_POOL = {rank: _MaxPool(f"max_pool{rank}d", rank) for rank in (1, 2, 3)}
max_pool1d = MAX_POOL[1].public(MAX_POOL[1].forward)
max_pool2d = MAX_POOL[2].public(MAX_POOL[2].forward)
max_pool3d = MAX_POOL[3].public(MAX_POOL[3].forward)
max_pool1d_backward = MAX_POOL[1].backward.public(MAX_POOL[1].gradient)
max_pool2d_backward = MAX_POOL[2].backward.public(MAX_POOL[2].gradient)
max_pool3d_backward = MAX_POOL[3].backward.public(MAX_POOL[3].gradient)
