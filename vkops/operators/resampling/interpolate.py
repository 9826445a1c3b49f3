"""`interpolate`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from vkops import dtypes
from vkops.calls.operator import Options, Sample
from vkops.calls.spec import Operand, Spec
from vkops.compiler.windows import Adaptive
from vkops.dtypes import (
    FILTERED,
    MOVED,
    Shape,
)
from vkops.errors import ArgumentError
from vkops.operators.average.spec import Average
from vkops.operators.common import arguments as check, draws
from vkops.operators.common.arguments import shape_of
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

_NAMES = ("size", "scale_factor")
_BARE = ". If it is a bare array, add N and C with x[None, None], or use vkops.ndimage.zoom"


def _modes(rank: int) -> list[str]:
    return [name for name in MODES if name not in FILTERS or FILTERS[name].rank == rank]


def _check_mode(mode: str, rank: int, align_corners: bool | None, antialias: bool) -> None:
    if not isinstance(mode, str) or mode not in MODES:
        raise ArgumentError(f"mode={mode!r} is unknown; give one of {', '.join(MODES)}")
    chosen = FILTERS.get(mode)
    if chosen and chosen.rank != rank:
        raise ArgumentError(
            f"mode={mode!r} needs {chosen.rank} spatial axes and the input has {rank};"
            f" give one of {', '.join(_modes(rank))}{_BARE * (rank < chosen.rank)}"
        )
    if not chosen and align_corners is not None:
        raise ArgumentError(f"align_corners={align_corners} does not apply to {mode}; leave it out")
    if antialias and not chosen:
        smooth = [name for name in _modes(rank) if name in FILTERS]
        raise ArgumentError(f"antialias=True does not apply to {mode}; use {', '.join(smooth)}")
    if chosen and not chosen.plain and (align_corners or not antialias):
        raise ArgumentError(f"mode={mode!r} needs antialias=True and no align_corners; set them so")


class _Interpolate(Linear):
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
                f"input has shape {input.shape};"
                " reshape it to (N, C, W), (N, C, H, W) or (N, C, D, H, W)" + _BARE * (rank < 1)
            )
        antialias = check.flag("antialias", antialias)
        aligned = check.flag("align_corners", align_corners)
        _check_mode(mode, rank, align_corners, antialias)
        needs_channels = mode != "area" or rank == 3
        planes, sizes = check.split_shape(input.shape, rank, needs_channels=needs_channels)
        for name, given in zip(_NAMES, (size, scale_factor), strict=True):
            if isinstance(given, (tuple, list)) and len(given) > rank:
                raise ArgumentError(
                    f"{name}={given!r} has {len(given)} values, and the input's shape {input.shape}"
                    f" has {rank} after N and C; give {rank}{_BARE}"
                )
        resizes = resizes_of(sizes, size, scale_factor, _NAMES)
        if check.flag("recompute_scale_factor", recompute_scale_factor):
            if size is not None:
                raise ArgumentError(f"recompute_scale_factor=True with size={size!r}; leave it out")
            resizes = [resize._replace(factor=None) for resize in resizes]
        if mode == "area":
            axes = tuple(Adaptive(resize.size_in, resize.size_out) for resize in resizes)
            return Average(planes, axes, dtypes.result_type(input.dtype, dtypes.FILTERED))
        return resample(input, mode, resizes, _NAMES, aligned, antialias)

    def rank_of(self, options: Mapping[str, Any]) -> int | None:
        return FILTERS[mode].rank if (mode := options.get("mode")) in FILTERS else None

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
    out: T | None = None,
) -> T:
    """Resize a batch of signals, images or volumes. Give exactly one of `size` and `scale_factor`.

    `input` is (N, C) and then 1 to 3 spatial axes, of any type in the nearest modes, and otherwise
    of floats or 8- or 16-bit integers. The result has the same type, and new spatial sizes.

    `antialias` widens the filter when shrinking, as Pillow does. `recompute_scale_factor` places
    the samples by the ratio of the sizes instead of by `scale_factor`.

    >>> x = np.zeros((1, 3, 8, 8), "float32")
    >>> vkops.interpolate(x, (6, 20), mode="bilinear").shape
    (1, 3, 6, 20)
    """
    return INTERPOLATE(
        (input,), (size, scale_factor, mode, align_corners, recompute_scale_factor, antialias), out
    )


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
    out: T | None = None,
) -> T:
    """The gradient of `interpolate` by its input.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come the
    forward call's arguments, where `input` may be just its shape. The gradient has the input's
    shape and `grad_output`'s type.

    >>> grad_output = np.ones((1, 3, 6, 20), "float32")
    >>> vkops.grad.interpolate(grad_output, (1, 3, 8, 8), (6, 20), mode="bilinear").shape
    (1, 3, 8, 8)
    """
    return INTERPOLATE.backward(
        (grad_output,),
        (
            shape_of("input", input),
            size,
            scale_factor,
            mode,
            align_corners,
            recompute_scale_factor,
            antialias,
        ),
        out,
    )
