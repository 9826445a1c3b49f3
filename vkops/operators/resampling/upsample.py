"""The `upsample_*` operators, which follow ATen's `.vec` forms."""

from __future__ import annotations

from typing import Any

import numpy as np

from vkops.calls.operator import Sample
from vkops.calls.spec import Operand, Spec
from vkops.dtypes import (
    FILTERED,
    FLOAT32,
    INT64,
    MOVED,
    Shape,
)
from vkops.operators.common import arguments as check
from vkops.operators.common.arguments import shape_of
from vkops.operators.common.linear import Linear
from vkops.operators.common.types import ArrayOrShape, HostArray, Scales, Sizes, T
from vkops.operators.resampling.checks import draw_resize, resample, resizes_of

_NAMES = ("output_size", "scale_factors")


class _Upsample(Linear):
    rank: int

    def __init__(self, mode: str, rank: int, *samples: Sample) -> None:
        super().__init__(f"upsample_{mode}{rank}d", rank)
        self._mode, self._samples = mode, samples

    def describe(
        self,
        input: Operand,
        output_size: Sizes | None,
        align_corners: bool,
        scale_factors: Scales | None,
    ) -> Spec:
        _, sizes = check.split_shape(input.shape, self.rank, needs_batch=True)
        resizes = resizes_of(sizes, output_size, scale_factors, _NAMES)
        return resample(
            input, self._mode, resizes, _NAMES, check.flag("align_corners", align_corners)
        )

    def samples(self) -> list[Sample]:
        return list(self._samples)

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        return draw_resize(rng, sizes, _NAMES) | {"align_corners": rng.random() < 0.3}


class _UpsampleNearest(Linear):
    rank: int

    def describe(
        self, input: Operand, output_size: Sizes | None, scale_factors: Scales | None
    ) -> Spec:
        _, sizes = check.split_shape(input.shape, self.rank, needs_batch=True)
        return resample(
            input, "nearest", resizes_of(sizes, output_size, scale_factors, _NAMES), _NAMES
        )

    def samples(self) -> list[Sample]:
        widths = (FLOAT32, np.dtype("float16"), np.dtype("bool"), INT64)
        whole = Sample(2, widths, {"scale_factors": (2, 3)}, specialised=True)
        return [Sample(self.rank, MOVED, {"scale_factors": 1.7}), *[whole] * (self.rank == 2)]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        return draw_resize(rng, sizes, _NAMES)


NEAREST = {rank: _UpsampleNearest(f"upsample_nearest{rank}d", rank) for rank in (1, 2, 3)}
LINEAR = _Upsample("linear", 1, Sample(1, FILTERED, {"output_size": 40, "align_corners": True}))
BILINEAR = _Upsample(
    "bilinear",
    2,
    Sample(2, FILTERED, {"scale_factors": (2.3, 0.6)}),
    Sample(2, FILTERED, {"scale_factors": (2.3, 2)}, specialised=True),
)
BICUBIC = _Upsample(
    "bicubic",
    2,
    Sample(2, FILTERED, {"output_size": (14, 7), "align_corners": True}),
    Sample(2, (FLOAT32,), {"output_size": (14, 7), "align_corners": True}, specialised=True),
)
TRILINEAR = _Upsample(
    "trilinear",
    3,
    Sample(3, FILTERED, {"scale_factors": 1.5}),
    Sample(3, (FLOAT32,), {"scale_factors": 2}, specialised=True),
)


@NEAREST[1].public
def upsample_nearest1d(
    input: T | HostArray,
    output_size: Sizes | None = None,
    scale_factors: Scales | None = None,
    *,
    out: T | None = None,
) -> T:
    """Resize by copying. Give exactly one of `output_size` and `scale_factors`.

    `input` is (N, C, W), of any type. The result is (N, C, W'), of the same type.

    >>> x = np.zeros((1, 3, 8), "float32")
    >>> vkops.upsample_nearest1d(x, 12).shape
    (1, 3, 12)
    """
    return NEAREST[1]((input,), (output_size, scale_factors), out)


@NEAREST[2].public
def upsample_nearest2d(
    input: T | HostArray,
    output_size: Sizes | None = None,
    scale_factors: Scales | None = None,
    *,
    out: T | None = None,
) -> T:
    """Resize by copying. Give exactly one of `output_size` and `scale_factors`.

    `input` is (N, C, H, W), of any type. The result is (N, C, H', W'), of the same type.

    >>> x = np.zeros((1, 3, 8, 8), "float32")
    >>> vkops.upsample_nearest2d(x, 12).shape
    (1, 3, 12, 12)
    """
    return NEAREST[2]((input,), (output_size, scale_factors), out)


@NEAREST[3].public
def upsample_nearest3d(
    input: T | HostArray,
    output_size: Sizes | None = None,
    scale_factors: Scales | None = None,
    *,
    out: T | None = None,
) -> T:
    """Resize by copying. Give exactly one of `output_size` and `scale_factors`.

    `input` is (N, C, D, H, W), of any type. The result is (N, C, D', H', W'), of the same type.

    >>> x = np.zeros((1, 3, 8, 8, 8), "float32")
    >>> vkops.upsample_nearest3d(x, 12).shape
    (1, 3, 12, 12, 12)
    """
    return NEAREST[3]((input,), (output_size, scale_factors), out)


@LINEAR.public
def upsample_linear1d(
    input: T | HostArray,
    output_size: Sizes | None = None,
    align_corners: bool = False,
    scale_factors: Scales | None = None,
    *,
    out: T | None = None,
) -> T:
    """Resize by linear interpolation. Give exactly one of `output_size` and `scale_factors`.

    `input` is (N, C, W), of floats or 8- or 16-bit integers. The result is (N, C, W'), of the
    same type.

    With `align_corners` the first and last samples of input and output coincide; without it, their
    outer edges do.

    >>> x = np.zeros((1, 3, 8), "float32")
    >>> vkops.upsample_linear1d(x, 12).shape
    (1, 3, 12)
    """
    return LINEAR((input,), (output_size, align_corners, scale_factors), out)


@BILINEAR.public
def upsample_bilinear2d(
    input: T | HostArray,
    output_size: Sizes | None = None,
    align_corners: bool = False,
    scale_factors: Scales | None = None,
    *,
    out: T | None = None,
) -> T:
    """Resize by bilinear interpolation. Give exactly one of `output_size` and `scale_factors`.

    `input` is (N, C, H, W), of floats or 8- or 16-bit integers. The result is (N, C, H', W'),
    of the same type.

    With `align_corners` the first and last samples of input and output coincide; without it, their
    outer edges do.

    >>> x = np.zeros((1, 3, 8, 8), "float32")
    >>> vkops.upsample_bilinear2d(x, 12).shape
    (1, 3, 12, 12)
    """
    return BILINEAR((input,), (output_size, align_corners, scale_factors), out)


@BICUBIC.public
def upsample_bicubic2d(
    input: T | HostArray,
    output_size: Sizes | None = None,
    align_corners: bool = False,
    scale_factors: Scales | None = None,
    *,
    out: T | None = None,
) -> T:
    """Resize by bicubic interpolation. Give exactly one of `output_size` and `scale_factors`.

    `input` is (N, C, H, W), of floats or 8- or 16-bit integers. The result is (N, C, H', W'),
    of the same type.

    With `align_corners` the first and last samples of input and output coincide; without it, their
    outer edges do.

    >>> x = np.zeros((1, 3, 8, 8), "float32")
    >>> vkops.upsample_bicubic2d(x, 12).shape
    (1, 3, 12, 12)
    """
    return BICUBIC((input,), (output_size, align_corners, scale_factors), out)


@TRILINEAR.public
def upsample_trilinear3d(
    input: T | HostArray,
    output_size: Sizes | None = None,
    align_corners: bool = False,
    scale_factors: Scales | None = None,
    *,
    out: T | None = None,
) -> T:
    """Resize by trilinear interpolation. Give exactly one of `output_size` and `scale_factors`.

    `input` is (N, C, D, H, W), of floats or 8- or 16-bit integers. The result is (N, C, D', H',
    W'), of the same type.

    With `align_corners` the first and last samples of input and output coincide; without it, their
    outer edges do.

    >>> x = np.zeros((1, 3, 8, 8, 8), "float32")
    >>> vkops.upsample_trilinear3d(x, 12).shape
    (1, 3, 12, 12, 12)
    """
    return TRILINEAR((input,), (output_size, align_corners, scale_factors), out)


@NEAREST[1].backward.public
def upsample_nearest1d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    output_size: Sizes | None = None,
    scale_factors: Scales | None = None,
    *,
    out: T | None = None,
) -> T:
    """The gradient of `upsample_nearest1d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape. The gradient has the input's
    shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 12), "float32")
    >>> vkops.grad.upsample_nearest1d(grad_output, (1, 3, 8), 12).shape
    (1, 3, 8)
    """
    return NEAREST[1].backward(
        (grad_output,), (shape_of("input", input), output_size, scale_factors), out
    )


@NEAREST[2].backward.public
def upsample_nearest2d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    output_size: Sizes | None = None,
    scale_factors: Scales | None = None,
    *,
    out: T | None = None,
) -> T:
    """The gradient of `upsample_nearest2d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape. The gradient has the input's
    shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 12, 12), "float32")
    >>> vkops.grad.upsample_nearest2d(grad_output, (1, 3, 8, 8), 12).shape
    (1, 3, 8, 8)
    """
    return NEAREST[2].backward(
        (grad_output,), (shape_of("input", input), output_size, scale_factors), out
    )


@NEAREST[3].backward.public
def upsample_nearest3d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    output_size: Sizes | None = None,
    scale_factors: Scales | None = None,
    *,
    out: T | None = None,
) -> T:
    """The gradient of `upsample_nearest3d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape. The gradient has the input's
    shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 12, 12, 12), "float32")
    >>> vkops.grad.upsample_nearest3d(grad_output, (1, 3, 8, 8, 8), 12).shape
    (1, 3, 8, 8, 8)
    """
    return NEAREST[3].backward(
        (grad_output,), (shape_of("input", input), output_size, scale_factors), out
    )


@LINEAR.backward.public
def upsample_linear1d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    output_size: Sizes | None = None,
    align_corners: bool = False,
    scale_factors: Scales | None = None,
    *,
    out: T | None = None,
) -> T:
    """The gradient of `upsample_linear1d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape. The gradient has the input's
    shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 12), "float32")
    >>> vkops.grad.upsample_linear1d(grad_output, (1, 3, 8), 12).shape
    (1, 3, 8)
    """
    return LINEAR.backward(
        (grad_output,), (shape_of("input", input), output_size, align_corners, scale_factors), out
    )


@BILINEAR.backward.public
def upsample_bilinear2d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    output_size: Sizes | None = None,
    align_corners: bool = False,
    scale_factors: Scales | None = None,
    *,
    out: T | None = None,
) -> T:
    """The gradient of `upsample_bilinear2d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape. The gradient has the input's
    shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 12, 12), "float32")
    >>> vkops.grad.upsample_bilinear2d(grad_output, (1, 3, 8, 8), 12).shape
    (1, 3, 8, 8)
    """
    return BILINEAR.backward(
        (grad_output,), (shape_of("input", input), output_size, align_corners, scale_factors), out
    )


@BICUBIC.backward.public
def upsample_bicubic2d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    output_size: Sizes | None = None,
    align_corners: bool = False,
    scale_factors: Scales | None = None,
    *,
    out: T | None = None,
) -> T:
    """The gradient of `upsample_bicubic2d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape. The gradient has the input's
    shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 12, 12), "float32")
    >>> vkops.grad.upsample_bicubic2d(grad_output, (1, 3, 8, 8), 12).shape
    (1, 3, 8, 8)
    """
    return BICUBIC.backward(
        (grad_output,), (shape_of("input", input), output_size, align_corners, scale_factors), out
    )


@TRILINEAR.backward.public
def upsample_trilinear3d_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    output_size: Sizes | None = None,
    align_corners: bool = False,
    scale_factors: Scales | None = None,
    *,
    out: T | None = None,
) -> T:
    """The gradient of `upsample_trilinear3d` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape. The gradient has the input's
    shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 12, 12, 12), "float32")
    >>> vkops.grad.upsample_trilinear3d(grad_output, (1, 3, 8, 8, 8), 12).shape
    (1, 3, 8, 8, 8)
    """
    return TRILINEAR.backward(
        (grad_output,), (shape_of("input", input), output_size, align_corners, scale_factors), out
    )
