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
        _, sizes = check.split_shape(input.shape, self.rank)
        resizes = resizes_of(sizes, output_size, scale_factors, _NAMES)
        return resample(
            input, self._mode, resizes, _NAMES, check.flag("align_corners", align_corners)
        )

    def samples(self) -> list[Sample]:
        return list(self._samples)

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        return draw_resize(rng, sizes, _NAMES) | {"align_corners": rng.random() < 0.3}

    def document(self, text: str) -> str:
        return super().document(text).replace("bilinear", self._mode)

    def forward(
        self,
        input: T | HostArray,
        output_size: Sizes | None = None,
        align_corners: bool = False,
        scale_factors: Scales | None = None,
        *,
        channel_axis: int | None = None,
        out: T | None = None,
    ) -> T:
        """Return the input resized by bilinear interpolation.

        Give exactly one of `output_size` and `scale_factors`.

        `input` is (N, C, H, W), (C, H, W) or (H, W). If its channels are elsewhere, as a
        photograph's are, `channel_axis` says where. It holds floats, or integers of 8 or 16 bits,
        and the result has the same axes and type.

        With `align_corners` the first and last samples of input and output coincide; without it,
        their outer edges do.

        >>> x = np.zeros((1, 3, 8, 8), "float32")
        >>> vkops.upsample_bilinear2d(x, 12).shape
        (1, 3, 12, 12)
        """
        return self.call((input,), (output_size, align_corners, scale_factors), out, channel_axis)

    def gradient(
        self,
        grad_output: T | HostArray,
        input: ArrayOrShape,
        output_size: Sizes | None = None,
        align_corners: bool = False,
        scale_factors: Scales | None = None,
        *,
        channel_axis: int | None = None,
        out: T | None = None,
    ) -> T:
        """Return the gradient of `upsample_bilinear2d` with respect to its input.

        `grad_output` has the result's shape, and any floating-point type. After it come the forward
        call's arguments, where `input` may be just its shape. The gradient has the input's shape
        and `grad_output`'s type.

        >>> grad_output = np.ones((1, 3, 12, 12), "float32")
        >>> vkops.grad.upsample_bilinear2d(grad_output, (1, 3, 8, 8), 12).shape
        (1, 3, 8, 8)
        """
        options = output_size, align_corners, scale_factors
        return self.call_backward((grad_output,), input, options, out, channel_axis)


class _UpsampleNearest(Linear):
    rank: int

    def describe(
        self, input: Operand, output_size: Sizes | None, scale_factors: Scales | None
    ) -> Spec:
        _, sizes = check.split_shape(input.shape, self.rank)
        return resample(
            input, "nearest", resizes_of(sizes, output_size, scale_factors, _NAMES), _NAMES
        )

    def samples(self) -> list[Sample]:
        widths = (FLOAT32, np.dtype("float16"), np.dtype("bool"), INT64)
        whole = Sample(2, widths, {"scale_factors": (2, 3)}, specialised=True)
        return [Sample(self.rank, MOVED, {"scale_factors": 1.7}), *[whole] * (self.rank == 2)]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        return draw_resize(rng, sizes, _NAMES)

    def forward(
        self,
        input: T | HostArray,
        output_size: Sizes | None = None,
        scale_factors: Scales | None = None,
        *,
        channel_axis: int | None = None,
        out: T | None = None,
    ) -> T:
        """Return the input resized by copying the nearest cell.

        Give exactly one of `output_size` and `scale_factors`.

        `input` is (N, C, H, W), (C, H, W) or (H, W). If its channels are elsewhere, as a
        photograph's are, `channel_axis` says where. It may be of any type, and the result has
        the same axes and type.

        >>> x = np.zeros((1, 3, 8, 8), "float32")
        >>> vkops.upsample_nearest2d(x, 12).shape
        (1, 3, 12, 12)
        """
        return self.call((input,), (output_size, scale_factors), out, channel_axis)

    def gradient(
        self,
        grad_output: T | HostArray,
        input: ArrayOrShape,
        output_size: Sizes | None = None,
        scale_factors: Scales | None = None,
        *,
        channel_axis: int | None = None,
        out: T | None = None,
    ) -> T:
        """Return the gradient of `upsample_nearest2d` with respect to its input.

        `grad_output` has the result's shape, and any floating-point type. After it come the forward
        call's arguments, where `input` may be just its shape. The gradient has the input's shape
        and `grad_output`'s type.

        >>> grad_output = np.ones((1, 3, 12, 12), "float32")
        >>> vkops.grad.upsample_nearest2d(grad_output, (1, 3, 8, 8), 12).shape
        (1, 3, 8, 8)
        """
        options = output_size, scale_factors
        return self.call_backward((grad_output,), input, options, out, channel_axis)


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

upsample_nearest1d = NEAREST[1].public(NEAREST[1].forward)
upsample_nearest2d = NEAREST[2].public(NEAREST[2].forward)
upsample_nearest3d = NEAREST[3].public(NEAREST[3].forward)
upsample_linear1d = LINEAR.public(LINEAR.forward)
upsample_bilinear2d = BILINEAR.public(BILINEAR.forward)
upsample_bicubic2d = BICUBIC.public(BICUBIC.forward)
upsample_trilinear3d = TRILINEAR.public(TRILINEAR.forward)
upsample_nearest1d_backward = NEAREST[1].backward.public(NEAREST[1].gradient)
upsample_nearest2d_backward = NEAREST[2].backward.public(NEAREST[2].gradient)
upsample_nearest3d_backward = NEAREST[3].backward.public(NEAREST[3].gradient)
upsample_linear1d_backward = LINEAR.backward.public(LINEAR.gradient)
upsample_bilinear2d_backward = BILINEAR.backward.public(BILINEAR.gradient)
upsample_bicubic2d_backward = BICUBIC.backward.public(BICUBIC.gradient)
upsample_trilinear3d_backward = TRILINEAR.backward.public(TRILINEAR.gradient)
