"""`adaptive_max_pool1d`, `adaptive_max_pool2d` and `adaptive_max_pool3d`."""

from __future__ import annotations

from typing import Any, Literal, overload

import numpy as np

from vkops.calls.operator import Options, Sample
from vkops.calls.spec import Operand, Spec
from vkops.dtypes import (
    COMPARED,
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
        return [Sample(self.rank, COMPARED, {"output_size": 3})]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        return {"output_size": draws.output_size(rng, sizes)} | draws.flags(rng, "return_indices")


ADAPTIVE_MAX_POOL = {
    rank: _AdaptiveMaxPool(f"adaptive_max_pool{rank}d", rank) for rank in (1, 2, 3)
}


@overload
def adaptive_max_pool1d(
    input: T | HostArray,
    output_size: OptionalSizes,
    return_indices: Literal[False] = False,
    *,
    out: T | None = None,
) -> T: ...
@overload
def adaptive_max_pool1d(
    input: T | HostArray,
    output_size: OptionalSizes,
    *,
    return_indices: Literal[True],
    out: tuple[T, T] | None = None,
) -> tuple[T, T]: ...
@overload
def adaptive_max_pool1d(
    input: T | HostArray,
    output_size: OptionalSizes,
    return_indices: bool = False,
    *,
    out: Any | None = None,
) -> Any: ...
@ADAPTIVE_MAX_POOL[1].public
def adaptive_max_pool1d(
    input: T | HostArray,
    output_size: OptionalSizes,
    return_indices: bool = False,
    *,
    out: Any | None = None,
) -> Any:
    """Take the maximum of windows chosen to give `output_size`.

    `input` is (N, C, W) or (C, W), of float32, float16, bfloat16, int32, a smaller integer or bool.
    The result is (N, C, W'), of the same type.

    The first of equal values wins, and the last NaN wins over all. With `return_indices` the result
    is a pair: the values, and each one's int64 position within its input plane.

    >>> x = np.zeros((1, 3, 8), "float32")
    >>> vkops.adaptive_max_pool1d(x, 3).shape
    (1, 3, 3)
    """
    return ADAPTIVE_MAX_POOL[1]((input,), (output_size, return_indices), out)


@overload
def adaptive_max_pool2d(
    input: T | HostArray,
    output_size: OptionalSizes,
    return_indices: Literal[False] = False,
    *,
    out: T | None = None,
) -> T: ...
@overload
def adaptive_max_pool2d(
    input: T | HostArray,
    output_size: OptionalSizes,
    *,
    return_indices: Literal[True],
    out: tuple[T, T] | None = None,
) -> tuple[T, T]: ...
@overload
def adaptive_max_pool2d(
    input: T | HostArray,
    output_size: OptionalSizes,
    return_indices: bool = False,
    *,
    out: Any | None = None,
) -> Any: ...
@ADAPTIVE_MAX_POOL[2].public
def adaptive_max_pool2d(
    input: T | HostArray,
    output_size: OptionalSizes,
    return_indices: bool = False,
    *,
    out: Any | None = None,
) -> Any:
    """Take the maximum of windows chosen to give `output_size`, where None keeps a size.

    `input` is (N, C, H, W) or (C, H, W), of float32, float16, bfloat16, int32, a smaller integer or
    bool. The result is (N, C, H', W'), of the same type.

    The first of equal values wins, and the last NaN wins over all. With `return_indices` the result
    is a pair: the values, and each one's int64 position within its input plane.

    >>> x = np.zeros((1, 3, 8, 8), "float32")
    >>> vkops.adaptive_max_pool2d(x, 3).shape
    (1, 3, 3, 3)
    """
    return ADAPTIVE_MAX_POOL[2]((input,), (output_size, return_indices), out)


@overload
def adaptive_max_pool3d(
    input: T | HostArray,
    output_size: OptionalSizes,
    return_indices: Literal[False] = False,
    *,
    out: T | None = None,
) -> T: ...
@overload
def adaptive_max_pool3d(
    input: T | HostArray,
    output_size: OptionalSizes,
    *,
    return_indices: Literal[True],
    out: tuple[T, T] | None = None,
) -> tuple[T, T]: ...
@overload
def adaptive_max_pool3d(
    input: T | HostArray,
    output_size: OptionalSizes,
    return_indices: bool = False,
    *,
    out: Any | None = None,
) -> Any: ...
@ADAPTIVE_MAX_POOL[3].public
def adaptive_max_pool3d(
    input: T | HostArray,
    output_size: OptionalSizes,
    return_indices: bool = False,
    *,
    out: Any | None = None,
) -> Any:
    """Take the maximum of windows chosen to give `output_size`, where None keeps a size.

    `input` is (N, C, D, H, W) or (C, D, H, W), of float32, float16, bfloat16, int32, a smaller
    integer or bool. The result is (N, C, D', H', W'), of the same type.

    The first of equal values wins, and the last NaN wins over all. With `return_indices` the result
    is a pair: the values, and each one's int64 position within its input plane.

    >>> x = np.zeros((1, 3, 8, 8, 8), "float32")
    >>> vkops.adaptive_max_pool3d(x, 3).shape
    (1, 3, 3, 3, 3)
    """
    return ADAPTIVE_MAX_POOL[3]((input,), (output_size, return_indices), out)


@ADAPTIVE_MAX_POOL[1].backward.public
def adaptive_max_pool1d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    output_size: OptionalSizes,
    return_indices: bool = False,
    *,
    indices: T | HostArray | None = None,
    out: T | None = None,
) -> T:
    """The gradient of `adaptive_max_pool1d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape if the forward call's `indices`
    are given. The gradient has the input's shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 3), "float32")
    >>> vkops.grad.adaptive_max_pool1d(grad_output, np.zeros((1, 3, 8), "float32"), 3).shape
    (1, 3, 8)
    """
    return ADAPTIVE_MAX_POOL[1].gradient(grad_output, input, (output_size,), indices, out)


@ADAPTIVE_MAX_POOL[2].backward.public
def adaptive_max_pool2d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    output_size: OptionalSizes,
    return_indices: bool = False,
    *,
    indices: T | HostArray | None = None,
    out: T | None = None,
) -> T:
    """The gradient of `adaptive_max_pool2d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape if the forward call's `indices`
    are given. The gradient has the input's shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 3, 3), "float32")
    >>> vkops.grad.adaptive_max_pool2d(grad_output, np.zeros((1, 3, 8, 8), "float32"), 3).shape
    (1, 3, 8, 8)
    """
    return ADAPTIVE_MAX_POOL[2].gradient(grad_output, input, (output_size,), indices, out)


@ADAPTIVE_MAX_POOL[3].backward.public
def adaptive_max_pool3d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    output_size: OptionalSizes,
    return_indices: bool = False,
    *,
    indices: T | HostArray | None = None,
    out: T | None = None,
) -> T:
    """The gradient of `adaptive_max_pool3d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape if the forward call's `indices`
    are given. The gradient has the input's shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 3, 3, 3), "float32")
    >>> vkops.grad.adaptive_max_pool3d(grad_output, np.zeros((1, 3, 8, 8, 8), "float32"), 3).shape
    (1, 3, 8, 8, 8)
    """
    return ADAPTIVE_MAX_POOL[3].gradient(grad_output, input, (output_size,), indices, out)
