"""`fractional_max_pool2d` and `fractional_max_pool3d`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal, overload

import numpy as np

from vkops import dtypes
from vkops.calls import arrays
from vkops.calls.operator import Options, Sample
from vkops.calls.options import Option
from vkops.calls.spec import Operand, Spec
from vkops.dtypes import AVERAGED, COMPARED, FLOAT32, Array, Shape
from vkops.errors import ArgumentError
from vkops.operators.common import arguments as check, draws
from vkops.operators.common.types import ArrayOrShape, HostArray, Scales, Sizes, T
from vkops.operators.maximum.fractional_spec import Fractional
from vkops.operators.maximum.spec import MaxBackward, MaxOperator


class _FractionalBackward(MaxBackward):
    forward: _FractionalMaxPool

    def transposed(self, grad_output: Operand, shape: Shape, *arguments: Any) -> Spec:
        samples = Operand(self.forward.samples_shape(shape), FLOAT32)
        return super().transposed(grad_output, shape, samples, *arguments)


class _FractionalMaxPool(MaxOperator):
    operands = ("input", "_random_samples")
    is_command = False
    options = (
        Option("kernel_size", int, is_list=True),
        Option("output_size", int, True, True, None),
        Option("output_ratio", float, True, True, None),
        Option("return_indices", bool, default=False),
    )

    def __init__(self, rank: int) -> None:
        super().__init__(f"fractional_max_pool{rank}d", rank, _FractionalBackward)

    def samples_shape(self, shape: Shape) -> Shape:
        return (1, 1, *shape[: -self.rank], self.rank)[-3:]

    def samples_for(self, input: Any, given: Any) -> Any:
        if given is not None:
            return given
        if arrays.is_torch(input):
            dtype = input.dtype if input.is_floating_point() else None
            shape = self.samples_shape(tuple(input.shape))
            return sys.modules["torch"].rand(shape, dtype=dtype, device=input.device)
        shape = self.samples_shape(check.shape_of(f"{self.name}: input", input))
        return np.random.randint(1 << 24, size=shape).astype(FLOAT32) / (1 << 24)

    def indices_for(self, input: Any, options: Options, samples: Any, chosen: Any) -> Any:
        if chosen is None and samples is None:
            raise ArgumentError(
                f"grad.{self.name}: the windows were random; give indices=, or _random_samples"
            )
        return self((input, samples), (*options, True))[1] if chosen is None else chosen

    def _size(self, plane: Shape, size: Sizes | None, ratio: Scales | None) -> Shape:
        if size is not None:
            return check.integers("output_size", size, self.rank, 1, spread=True)
        if ratio is None:
            raise ArgumentError("there is no output_size or output_ratio; give one")
        ratios = check.per_axis("output_ratio", ratio, self.rank, spread=True)
        return tuple(
            int(n * check.scale("output_ratio", r)) for n, r in zip(plane, ratios, strict=True)
        )

    def describe(
        self,
        input: Operand,
        samples: Operand,
        kernel_size: Sizes,
        output_size: Sizes | None,
        output_ratio: Scales | None,
        return_indices: bool = False,
    ) -> Spec:
        dtype = dtypes.result_type(input.dtype, COMPARED)
        drawn = dtypes.result_type(samples.dtype, AVERAGED, "_random_samples")
        _, plane = check.split_shape(input.shape, self.rank)
        window = check.integers("kernel_size", kernel_size, self.rank, 1, spread=True)
        size = self._size(plane, output_size, output_ratio)
        if any(not 0 < n <= whole - k + 1 for n, whole, k in zip(size, plane, window, strict=True)):
            raise ArgumentError(
                f"an output of {size} does not fit kernel_size={window} in {plane};"
                " give sizes from 1 to the input's less the kernel's plus 1"
            )
        if tuple(samples.shape) != (wanted := self.samples_shape(input.shape)):
            raise ArgumentError(f"_random_samples has shape {samples.shape}; give one of {wanted}")
        return Fractional(
            input.shape, window, size, dtype, drawn, check.flag("return_indices", return_indices)
        )

    def autocasts(self, ndim: int, options: Options) -> bool:
        return True

    def samples(self) -> list[Sample]:
        size = {"output_ratio": (0.7, 0.6)} if self.rank == 2 else {"output_size": 3}
        return [Sample(self.rank, COMPARED, {"kernel_size": 2, **size})]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        window, size = draws.each(rng, self.rank, 1, 4), draws.each(rng, self.rank, 1, sizes)
        return {"kernel_size": window, "output_size": size} | draws.flags(rng, "return_indices")

    def call_on(
        self, x: Array, options: dict[str, Any]
    ) -> tuple[tuple[Array, ...], dict[str, Any]]:
        return (
            x,
            np.random.default_rng(x.size).random(self.samples_shape(x.shape), np.float32),
        ), options

    def invoke(self, function: Callable[..., Any], operands: Sequence[Any], **named: Any) -> Any:
        return function(operands[0], **named, _random_samples=operands[1])


FRACTIONAL = {rank: _FractionalMaxPool(rank) for rank in (2, 3)}


@overload
def fractional_max_pool2d(
    input: T | HostArray,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Scales | None = None,
    return_indices: Literal[False] = False,
    _random_samples: T | HostArray | None = None,
    *,
    out: T | None = None,
) -> T: ...
@overload
def fractional_max_pool2d(
    input: T | HostArray,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Scales | None = None,
    return_indices: bool = False,
    _random_samples: T | HostArray | None = None,
    *,
    out: Any | None = None,
) -> Any: ...
@FRACTIONAL[2].public
def fractional_max_pool2d(
    input: T | HostArray,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Scales | None = None,
    return_indices: bool = False,
    _random_samples: T | HostArray | None = None,
    *,
    out: Any | None = None,
) -> Any:
    """Take the maximum of windows at random, nearly even steps, which give `output_size`.

    `input` is (N, C, H, W) or (C, H, W), of any type that `max_pool2d` takes, and the
    result is of the same. `_random_samples` is (N, C, 2), from 0 up to 1. Without it, they come
    from PyTorch's generator for a torch tensor, and otherwise from `numpy.random`.

    >>> vkops.fractional_max_pool2d(np.zeros((1, 3, 8, 8), "float32"), 2, output_size=5).shape
    (1, 3, 5, 5)
    """
    operands = input, FRACTIONAL[2].samples_for(input, _random_samples)
    return FRACTIONAL[2](operands, (kernel_size, output_size, output_ratio, return_indices), out)


@FRACTIONAL[2].backward.public
def fractional_max_pool2d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Scales | None = None,
    return_indices: bool = False,
    _random_samples: T | HostArray | None = None,
    *,
    indices: T | HostArray | None = None,
    out: T | None = None,
) -> T:
    """The gradient of `fractional_max_pool2d` by its input.

    It needs the forward call's `indices`, and then `input` may be just its shape; or else its
    `_random_samples`. The gradient has `grad_output`'s type: float32, float16 or bfloat16.

    >>> x = np.zeros((1, 3, 8, 8), "float32")
    >>> y, indices = vkops.fractional_max_pool2d(x, 2, 5, return_indices=True)
    >>> vkops.grad.fractional_max_pool2d(y, x.shape, 2, 5, indices=indices).shape
    (1, 3, 8, 8)
    """
    options = kernel_size, output_size, output_ratio
    chosen = FRACTIONAL[2].indices_for(input, options, _random_samples, indices)
    return FRACTIONAL[2].gradient(grad_output, input, options, chosen, out)


@overload
def fractional_max_pool3d(
    input: T | HostArray,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Scales | None = None,
    return_indices: Literal[False] = False,
    _random_samples: T | HostArray | None = None,
    *,
    out: T | None = None,
) -> T: ...
@overload
def fractional_max_pool3d(
    input: T | HostArray,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Scales | None = None,
    return_indices: bool = False,
    _random_samples: T | HostArray | None = None,
    *,
    out: Any | None = None,
) -> Any: ...
@FRACTIONAL[3].public
def fractional_max_pool3d(
    input: T | HostArray,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Scales | None = None,
    return_indices: bool = False,
    _random_samples: T | HostArray | None = None,
    *,
    out: Any | None = None,
) -> Any:
    """Take the maximum of windows at random, nearly even steps, which give `output_size`.

    `input` is (N, C, D, H, W) or (C, D, H, W), of any type that `max_pool3d` takes, and the
    result is of the same. `_random_samples` is (N, C, 3), from 0 up to 1. Without it, they come
    from PyTorch's generator for a torch tensor, and otherwise from `numpy.random`.

    >>> vkops.fractional_max_pool3d(np.zeros((1, 3, 8, 8, 8), "float32"), 2, output_size=5).shape
    (1, 3, 5, 5, 5)
    """
    operands = input, FRACTIONAL[3].samples_for(input, _random_samples)
    return FRACTIONAL[3](operands, (kernel_size, output_size, output_ratio, return_indices), out)


@FRACTIONAL[3].backward.public
def fractional_max_pool3d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Scales | None = None,
    return_indices: bool = False,
    _random_samples: T | HostArray | None = None,
    *,
    indices: T | HostArray | None = None,
    out: T | None = None,
) -> T:
    """The gradient of `fractional_max_pool3d` by its input.

    It needs the forward call's `indices`, and then `input` may be just its shape; or else its
    `_random_samples`. The gradient has `grad_output`'s type: float32, float16 or bfloat16.

    >>> x = np.zeros((1, 3, 8, 8, 8), "float32")
    >>> y, indices = vkops.fractional_max_pool3d(x, 2, 5, return_indices=True)
    >>> vkops.grad.fractional_max_pool3d(y, x.shape, 2, 5, indices=indices).shape
    (1, 3, 8, 8, 8)
    """
    options = kernel_size, output_size, output_ratio
    chosen = FRACTIONAL[3].indices_for(input, options, _random_samples, indices)
    return FRACTIONAL[3].gradient(grad_output, input, options, chosen, out)
