"""`max_pool1d`, `max_pool2d` and `max_pool3d`."""

from __future__ import annotations

from typing import Any, Literal, overload

import numpy as np

from vkops.calls.operator import Options, Sample
from vkops.calls.spec import Operand, Spec
from vkops.dtypes import (
    AVERAGED,
    COMPARED,
    FLOAT32,
    UINT8,
    Shape,
)
from vkops.operators.common import arguments as check, draws, windows
from vkops.operators.common.types import ArrayOrShape, HostArray, Sizes, T
from vkops.operators.common.windows import WINDOW
from vkops.operators.maximum.spec import MaxOperator


class _MaxPool(MaxOperator):
    def describe(
        self,
        input: Operand,
        kernel_size: Sizes,
        stride: Sizes | None,
        padding: Sizes,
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
            2: [(COMPARED, {"kernel_size": 2}), ((*AVERAGED, UINT8), WINDOW | indexed)],
            3: [((FLOAT32,), {"kernel_size": 2, "stride": 1} | indexed)],
        }
        return [
            Sample(self.rank, COMPARED, WINDOW | indexed | {"dilation": 2}),
            *(
                Sample(self.rank, types, options, specialised=True)
                for types, options in tiled[self.rank]
            ),
        ]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        options = windows.draw_window(rng, sizes) | draws.flags(rng, "ceil_mode", "return_indices")
        return options | {"dilation": draws.pick(rng, (1, 1, 2))}


MAX_POOL = {rank: _MaxPool(f"max_pool{rank}d", rank) for rank in (1, 2, 3)}


@overload
def max_pool1d(
    input: T | HostArray,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
    *,
    out: T | None = None,
) -> T: ...
@overload
def max_pool1d(
    input: T | HostArray,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[True],
    out: tuple[T, T] | None = None,
) -> tuple[T, T]: ...
@overload
def max_pool1d(
    input: T | HostArray,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    out: Any | None = None,
) -> Any: ...
@MAX_POOL[1].public
def max_pool1d(
    input: T | HostArray,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    out: Any | None = None,
) -> Any:
    """Take the maximum of sliding windows. `stride` defaults to `kernel_size`.

    `input` is (N, C, W) or (C, W), of float32, float16, bfloat16, int32, a smaller integer or bool.
    The result is (N, C, W'), of the same type.

    The first of equal values wins, and the last NaN wins over all. With `return_indices` the result
    is a pair: the values, and each one's int64 position within its input plane.

    >>> x = np.zeros((1, 3, 8), "float32")
    >>> vkops.max_pool1d(x, 2).shape
    (1, 3, 4)
    """
    return MAX_POOL[1](
        (input,), (kernel_size, stride, padding, dilation, ceil_mode, return_indices), out
    )


@overload
def max_pool2d(
    input: T | HostArray,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
    *,
    out: T | None = None,
) -> T: ...
@overload
def max_pool2d(
    input: T | HostArray,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[True],
    out: tuple[T, T] | None = None,
) -> tuple[T, T]: ...
@overload
def max_pool2d(
    input: T | HostArray,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    out: Any | None = None,
) -> Any: ...
@MAX_POOL[2].public
def max_pool2d(
    input: T | HostArray,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    out: Any | None = None,
) -> Any:
    """Take the maximum of sliding windows. `stride` defaults to `kernel_size`.

    `input` is (N, C, H, W) or (C, H, W), of float32, float16, bfloat16, int32, a smaller integer or
    bool. The result is (N, C, H', W'), of the same type.

    The first of equal values wins, and the last NaN wins over all. With `return_indices` the result
    is a pair: the values, and each one's int64 position within its input plane.

    >>> x = np.zeros((1, 3, 8, 8), "float32")
    >>> vkops.max_pool2d(x, 2).shape
    (1, 3, 4, 4)
    """
    return MAX_POOL[2](
        (input,), (kernel_size, stride, padding, dilation, ceil_mode, return_indices), out
    )


@overload
def max_pool3d(
    input: T | HostArray,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
    *,
    out: T | None = None,
) -> T: ...
@overload
def max_pool3d(
    input: T | HostArray,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[True],
    out: tuple[T, T] | None = None,
) -> tuple[T, T]: ...
@overload
def max_pool3d(
    input: T | HostArray,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    out: Any | None = None,
) -> Any: ...
@MAX_POOL[3].public
def max_pool3d(
    input: T | HostArray,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    out: Any | None = None,
) -> Any:
    """Take the maximum of sliding windows. `stride` defaults to `kernel_size`.

    `input` is (N, C, D, H, W) or (C, D, H, W), of float32, float16, bfloat16, int32, a smaller
    integer or bool. The result is (N, C, D', H', W'), of the same type.

    The first of equal values wins, and the last NaN wins over all. With `return_indices` the result
    is a pair: the values, and each one's int64 position within its input plane.

    >>> x = np.zeros((1, 3, 8, 8, 8), "float32")
    >>> vkops.max_pool3d(x, 2).shape
    (1, 3, 4, 4, 4)
    """
    return MAX_POOL[3](
        (input,), (kernel_size, stride, padding, dilation, ceil_mode, return_indices), out
    )


@MAX_POOL[1].backward.public
def max_pool1d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    indices: T | HostArray | None = None,
    out: T | None = None,
) -> T:
    """The gradient of `max_pool1d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape if the forward call's `indices`
    are given. The gradient has the input's shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 4), "float32")
    >>> vkops.grad.max_pool1d(grad_output, np.zeros((1, 3, 8), "float32"), 2).shape
    (1, 3, 8)
    """
    return MAX_POOL[1].gradient(
        grad_output, input, (kernel_size, stride, padding, dilation, ceil_mode), indices, out
    )


@MAX_POOL[2].backward.public
def max_pool2d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    indices: T | HostArray | None = None,
    out: T | None = None,
) -> T:
    """The gradient of `max_pool2d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape if the forward call's `indices`
    are given. The gradient has the input's shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 4, 4), "float32")
    >>> vkops.grad.max_pool2d(grad_output, np.zeros((1, 3, 8, 8), "float32"), 2).shape
    (1, 3, 8, 8)
    """
    return MAX_POOL[2].gradient(
        grad_output, input, (kernel_size, stride, padding, dilation, ceil_mode), indices, out
    )


@MAX_POOL[3].backward.public
def max_pool3d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    indices: T | HostArray | None = None,
    out: T | None = None,
) -> T:
    """The gradient of `max_pool3d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape if the forward call's `indices`
    are given. The gradient has the input's shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 4, 4, 4), "float32")
    >>> vkops.grad.max_pool3d(grad_output, np.zeros((1, 3, 8, 8, 8), "float32"), 2).shape
    (1, 3, 8, 8, 8)
    """
    return MAX_POOL[3].gradient(
        grad_output, input, (kernel_size, stride, padding, dilation, ceil_mode), indices, out
    )
