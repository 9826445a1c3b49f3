"""`interpolate`, which resizes 1 to 3 spatial axes in any mode, and its backward pass."""

from __future__ import annotations

from typing import Any

import numpy as np

from vkops import dtypes
from vkops.calls.operator import Options, Sample
from vkops.calls.spec import Operand, Spec
from vkops.compiler.windows import Adaptive
from vkops.dtypes import FILTERED, MOVED, Shape
from vkops.errors import Argument, ArgumentError
from vkops.operators.average.spec import Average
from vkops.operators.common import arguments as check, draws
from vkops.operators.common.linear import Linear
from vkops.operators.common.types import ArrayOrShape, HostArray, Scales, Sizes, T
from vkops.operators.resampling.checks import (
    FILTERS,
    MODES,
    Mode,
    draw_resize,
    resample,
    resizes_of,
)
from vkops.operators.resampling.taps import LinearAxis

_NAMES = ("size", "scale_factor")


def _modes(rank: int) -> list[str]:
    return [name for name in MODES if name not in FILTERS or FILTERS[name].rank == rank]


def _check_mode(mode: str, rank: int, align_corners: bool | None, antialias: bool) -> None:
    if not isinstance(mode, str) or mode not in MODES:
        raise ArgumentError(
            Argument("mode", mode), " is unknown", fix=f"give one of {', '.join(MODES)}"
        )
    chosen = FILTERS.get(mode)
    if chosen and chosen.rank != rank:
        raise ArgumentError(
            Argument("mode", mode),
            f" needs {chosen.rank} spatial axes and the input has {rank}",
            fix=f"give one of {', '.join(_modes(rank))}",
        )
    if not chosen and align_corners is not None:
        raise ArgumentError(
            Argument("align_corners", align_corners),
            f" does not apply to {mode}",
            fix="leave it out",
        )
    if antialias and not chosen:
        smooth = [name for name in _modes(rank) if name in FILTERS]
        raise ArgumentError(
            Argument("antialias", True),
            f" does not apply to {mode}",
            fix=f"use {', '.join(smooth)}",
        )
    if chosen and not chosen.plain and (align_corners or not antialias):
        raise ArgumentError(
            Argument("mode", mode),
            " needs ",
            Argument("antialias", True),
            " and no ",
            Argument("align_corners"),
            fix="set them so",
        )


class _Interpolate(Linear):
    takes_nodata, takes_unbatched = True, False

    def describe(
        self,
        input: Operand,
        size: Sizes | None,
        scale_factor: Scales | None,
        mode: Mode,
        align_corners: bool | None,
        recompute_scale_factor: bool | None,
        antialias: bool,
    ) -> Spec:
        rank = len(input.shape) - 2
        if rank not in (1, 2, 3):
            raise ArgumentError(
                Argument("input"),
                f" has shape {input.shape}",
                fix="give (N, C) and 1 to 3 spatial axes, or say how many axes are spatial with a"
                " size or a scale_factor for each",
            )
        antialias = check.flag("antialias", antialias)
        aligned = check.flag("align_corners", align_corners)
        _check_mode(mode, rank, align_corners, antialias)
        needs_channels = mode != "area" or rank == 3
        planes, sizes = check.split_shape(input.shape, rank, needs_channels=needs_channels)
        for name, given in zip(_NAMES, (size, scale_factor), strict=True):
            if isinstance(given, (tuple, list)) and len(given) > rank:
                raise ArgumentError(
                    Argument(name, given),
                    f" has {len(given)} values, and the input's shape {input.shape} has {rank}"
                    " after N and C",
                    fix=f"give {rank}",
                )
        resizes = resizes_of(sizes, size, scale_factor, _NAMES)
        if check.flag("recompute_scale_factor", recompute_scale_factor):
            if size is not None:
                raise ArgumentError(
                    Argument("recompute_scale_factor", True),
                    " with ",
                    Argument("size", size),
                    fix="leave it out",
                )
            resizes = [resize._replace(factor=None) for resize in resizes]
        if mode == "area":
            axes = tuple(Adaptive(resize.size_in, resize.size_out) for resize in resizes)
            return Average(planes, axes, dtypes.result_type(input.dtype, dtypes.FILTERED))
        return resample(input, mode, resizes, _NAMES, aligned, antialias)

    def describe_masked(self, input: Operand, options: Options, nodata: Any) -> Spec:
        spec, mode = super().describe_masked(input, options, nodata), options[2]
        if mode in FILTERS and FILTERS[mode].plain is not LinearAxis:
            raise ArgumentError(
                Argument("mode", mode),
                " cannot leave out no-data cells, since some of its weights are negative",
                fix="give a linear mode, or area",
            )
        return spec

    def fixed_rank(self, options: Options) -> int | None:
        size, scale_factor, mode = options[:3]
        if isinstance(mode, str) and mode in FILTERS:
            return FILTERS[mode].rank
        given = scale_factor if size is None else size
        is_array = isinstance(given, np.ndarray) and given.ndim == 1
        return len(given) if is_array or isinstance(given, (tuple, list)) else None

    def autocasts(self, ndim: int, options: Options) -> bool:
        return ndim == 5 and options[2] == "area"

    def samples(self) -> list[Sample]:
        smooth = {"bicubic": (3, 4), "bilinear": (5, 3), "lanczos": (13, 5)}
        return [
            Sample(2, MOVED, {"size": (4, 17), "mode": "nearest-exact"}),
            Sample(2, FILTERED, {"scale_factor": 0.6, "mode": "area"}),
            *(
                Sample(2, FILTERED, {"size": size, "mode": mode, "antialias": True})
                for mode, size in smooth.items()
            ),
            Sample(
                1, FILTERED, {"scale_factor": 1.3, "mode": "linear", "recompute_scale_factor": True}
            ),
            Sample(1, FILTERED, {"size": 31, "mode": "cubic"}),
            Sample(3, FILTERED, {"size": (3, 8, 4), "mode": "tricubic", "antialias": True}),
        ]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        options = draw_resize(rng, sizes, _NAMES) | {"mode": draws.pick(rng, _modes(len(sizes)))}
        if options["mode"] in FILTERS:
            options["antialias"] = rng.random() < 0.5
            options["align_corners"] = rng.random() < 0.3
        return options


INTERPOLATE = _Interpolate("interpolate", None)


@INTERPOLATE.public
def interpolate(
    input: T | HostArray,
    size: Sizes | None = None,
    scale_factor: Scales | None = None,
    mode: Mode = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    *,
    channel_axis: int | None = None,
    nodata: float | None = None,
    out: T | None = None,
) -> T:
    """Return resized signals, images or volumes. Give exactly one of `size` and `scale_factor`.

    `input` is (N, C) and then 1 to 3 spatial axes. N, or both N and C, may be missing if `mode` or
    a tuple of sizes says how many axes are spatial. If the channels are elsewhere, as a
    photograph's are, `channel_axis` says where. The nearest modes take any type, and the others
    take floats or integers of 8 or 16 bits. The result has the same axes and type.

    Cells that equal `nodata`, which may be NaN, are left out. Where none is left, the result is
    `nodata`. Cubic and Lanczos filters refuse it, since they have negative weights.

    `antialias` widens the filter when shrinking, as Pillow does. `recompute_scale_factor` places
    the samples by the ratio of the sizes instead of by `scale_factor`.

    `mode` is "nearest" by default. The others are "nearest-exact", "area", "linear", "bilinear",
    "trilinear", "cubic", "bicubic", "tricubic" and "lanczos", which needs `antialias`. With
    `align_corners` the first and last samples of input and output coincide. By default, their outer
    edges do.

    >>> x = np.zeros((1, 3, 8, 8), "float32")
    >>> vkops.interpolate(x, (6, 20), mode="bilinear").shape
    (1, 3, 6, 20)
    """
    options = size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    return INTERPOLATE.call((input,), options, out, channel_axis, nodata)


@INTERPOLATE.backward.public
def interpolate_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    size: Sizes | None = None,
    scale_factor: Scales | None = None,
    mode: Mode = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    *,
    channel_axis: int | None = None,
    out: T | None = None,
) -> T:
    """Return the gradient of `interpolate` with respect to its input.

    `grad_output` has the result's shape, and any floating-point type. After it come the forward
    call's arguments, where `input` may be just its shape. The gradient has the input's shape
    and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 6, 20), "float32")
    >>> vkops.grad.interpolate(grad_output, (1, 3, 8, 8), (6, 20), mode="bilinear").shape
    (1, 3, 8, 8)
    """
    options = size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    return INTERPOLATE.call_backward((grad_output,), input, options, out, channel_axis)
