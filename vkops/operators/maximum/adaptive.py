"""Max pooling to a given size: `adaptive_max_pool1d`, `2d` and `3d`."""

from __future__ import annotations

from typing import Any, Literal, overload

import numpy as np

from vkops.calls.operator import Options, Sample
from vkops.calls.spec import Operand, Spec
from vkops.dtypes import (
    MOVED,
    Shape,
)
from vkops.operators.common import arguments as check, draws, windows
from vkops.operators.common.types import ArrayOrShape, HostArray, OptionalSizes, T
from vkops.operators.maximum.spec import MaxOperator


class _AdaptiveMaxPool(MaxOperator):
    def describe(
        self, input: Operand, output_size: OptionalSizes, return_indices: bool = False
    ) -> Spec:
        needs_channels = len(input.shape) > self.rank + 1
        _, sizes = check.split_shape(input.shape, self.rank, needs_channels=needs_channels)
        return self.spec(input, windows.adaptive_axes(sizes, output_size), return_indices)

    def autocasts(self, ndim: int, options: Options) -> bool:
        return self.rank == 3

    def samples(self) -> list[Sample]:
        return [Sample(self.rank, MOVED, {"output_size": 3})]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        return {"output_size": draws.output_size(rng, sizes)} | draws.flags(rng, "return_indices")

    @overload
    def forward(
        self,
        input: T | HostArray,
        output_size: OptionalSizes,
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
        output_size: OptionalSizes,
        *,
        return_indices: Literal[True],
        channel_axis: int | None = None,
        out: tuple[T, T] | None = None,
    ) -> tuple[T, T]: ...
    @overload
    def forward(
        self,
        input: T | HostArray,
        output_size: OptionalSizes,
        return_indices: bool = False,
        *,
        channel_axis: int | None = None,
        nodata: float | None = None,
        out: Any | None = None,
    ) -> Any: ...
    def forward(
        self,
        input: T | HostArray,
        output_size: OptionalSizes,
        return_indices: bool = False,
        *,
        channel_axis: int | None = None,
        nodata: float | None = None,
        out: Any | None = None,
    ) -> Any:
        """Return the maxima of windows that give `output_size`, in which None keeps a size.

        `input` is (N, C, H, W), (C, H, W) or (H, W). If its channels are elsewhere, as a
        photograph's are, `channel_axis` says where. It may be of any type, and the result has
        the same axes and type.

        The first of equal values wins, and the last NaN wins over all. With `return_indices` the
        result is a pair: the values, and each one's int64 position within its input plane.

        Cells that equal `nodata`, which may be NaN, are left out. Where none is left, the result is
        `nodata`. There are then no indices.

        >>> x = np.zeros((1, 3, 8, 8), "float32")
        >>> vkops.adaptive_max_pool2d(x, 5).shape
        (1, 3, 5, 5)
        """
        return self.call((input,), (output_size, return_indices), out, channel_axis, nodata)

    def gradient(
        self,
        grad_output: T | HostArray,
        input: ArrayOrShape,
        output_size: OptionalSizes,
        return_indices: bool = False,
        *,
        indices: T | HostArray | None = None,
        channel_axis: int | None = None,
        out: T | None = None,
    ) -> T:
        """Return the gradient of `adaptive_max_pool2d` with respect to its input.

        `grad_output` has the result's shape, and any floating-point type. After it come the forward
        call's arguments. `input` may be just its shape if the forward call's `indices` are given.
        The gradient has the input's shape and `grad_output`'s type.

        >>> grad_output = np.ones((1, 3, 5, 5), "float32")
        >>> vkops.grad.adaptive_max_pool2d(grad_output, np.zeros((1, 3, 8, 8), "float32"), 5).shape
        (1, 3, 8, 8)
        """
        options = (output_size,)
        chosen = self.indices_of(input, options, channel_axis) if indices is None else indices
        return self.call_backward((grad_output, chosen), input, options, out, channel_axis)


ADAPTIVE_MAX = {rank: _AdaptiveMaxPool(f"adaptive_max_pool{rank}d", rank) for rank in (1, 2, 3)}
adaptive_max_pool1d = ADAPTIVE_MAX[1].public(ADAPTIVE_MAX[1].forward)
adaptive_max_pool2d = ADAPTIVE_MAX[2].public(ADAPTIVE_MAX[2].forward)
adaptive_max_pool3d = ADAPTIVE_MAX[3].public(ADAPTIVE_MAX[3].forward)
adaptive_max_pool1d_backward = ADAPTIVE_MAX[1].backward.public(ADAPTIVE_MAX[1].gradient)
adaptive_max_pool2d_backward = ADAPTIVE_MAX[2].backward.public(ADAPTIVE_MAX[2].gradient)
adaptive_max_pool3d_backward = ADAPTIVE_MAX[3].backward.public(ADAPTIVE_MAX[3].gradient)
