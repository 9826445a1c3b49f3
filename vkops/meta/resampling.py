"""The meta functions of resampling. Parameters after `mode` and `rank` are the operators' own."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vkops import dtypes
from vkops.dtypes import Array, Shape
from vkops.errors import ArgumentError
from vkops.meta import arguments as check
from vkops.meta import taps
from vkops.meta.arguments import Scales, Sizes
from vkops.meta.axes import Axis
from vkops.meta.spec import Kind, Operand, Spec
from vkops.meta.windows import Adaptive, identity


class Filter(NamedTuple):
    rank: int
    plain: type[taps.Interpolated] | None
    antialiased: tuple[Callable[[Array], Array], int] | None = None  # A profile and its radius.


FILTERS = {
    "linear": Filter(1, taps.Linear),
    "bilinear": Filter(2, taps.Linear, (taps.triangle, 1)),
    "trilinear": Filter(3, taps.Linear),
    "bicubic": Filter(2, taps.Cubic, (taps.catmull_rom, 2)),
    "lanczos": Filter(2, None, (taps.lanczos, 3)),
}
MODES = ("nearest", "nearest-exact", "area", *FILTERS)


class _Resize(NamedTuple):
    """One axis's sizes, and the factor that gave them if it also places the samples."""

    size_in: int
    size_out: int
    factor: float | None

    def scale(self, align_corners: bool = False) -> float:
        if not all(isinstance(size, int) for size in (self.size_in, self.size_out)):
            return math.nan  # Symbolic sizes are only ever asked for a shape.
        if align_corners:
            gaps = self.size_out - 1
            return float(np.float32(self.size_in - 1) / np.float32(gaps)) if gaps else 0.0
        if self.factor is None:
            return float(np.float32(self.size_in) / np.float32(self.size_out))
        return float(np.float32(1 / self.factor))


def _resizes(
    sizes: Shape, size: Sizes | None, scale: Scales | None, names: tuple[str, str]
) -> list[_Resize]:
    size_name, scale_name = names
    if (size is None) == (scale is None):
        raise ArgumentError(f"{size_name}={size!r} and {scale_name}={scale!r}; give exactly one")
    if size is not None:
        counts = check.integers(size_name, size, len(sizes), 0)
        return [_Resize(*pair, None) for pair in zip(sizes, counts, strict=True)]
    factors = [check.scale(scale_name, f) for f in check.per_axis(scale_name, scale, len(sizes))]
    # A whole factor stays an integer, which keeps PyTorch's symbolic sizes free of guards.
    return [
        _Resize(n, n * int(f) if f.is_integer() else math.floor(n * f), f)
        for n, f in zip(sizes, factors, strict=True)
    ]


def _filter_axis(mode: Filter, resize: _Resize, align_corners: bool, antialias: bool) -> Axis:
    sizes, scale = (resize.size_in, resize.size_out), resize.scale(align_corners)
    if not antialias and mode.plain:
        return mode.plain(*sizes, scale, align_corners)
    assert mode.antialiased
    if not math.isnan(scale) and resize.size_in == resize.size_out:
        return identity(resize.size_in)
    return taps.Antialiased(*sizes, scale, *mode.antialiased)


def _resample(
    input: Operand,
    mode: str,
    resizes: list[_Resize],
    names: tuple[str, str],
    align_corners: bool = False,
    antialias: bool = False,
) -> Spec:
    planes, counts = input.shape[:2], tuple(resize.size_out for resize in resizes)
    if any(count == 0 for count in counts):
        name = names[resizes[0].factor is not None]
        raise ArgumentError(f"{name} resizes {input.shape[2:]} to {counts}; leave at least 1")
    if mode in FILTERS:
        axes = tuple(_filter_axis(FILTERS[mode], r, align_corners, antialias) for r in resizes)
        return Spec(Kind.FILTER, planes, axes, dtypes.result_type(input.dtype, dtypes.FILTERED))
    small = len(counts) == 2 and all(isinstance(n, int) for n in counts) and sum(counts) <= 128
    exact = mode == "nearest-exact"
    axes = tuple(taps.Nearest(r.size_in, r.size_out, r.scale(), exact, small) for r in resizes)
    return Spec(Kind.NEAREST, planes, axes, dtypes.result_type(input.dtype, dtypes.MOVED))


def upsample(
    mode: str,
    rank: int,
    input: Operand,
    output_size: Sizes | None = None,
    align_corners: bool = False,
    scale_factors: Scales | None = None,
) -> Spec:
    """Resize, up or down, by interpolating. Give exactly one of `output_size` and `scale_factors`.

    With `align_corners` the first and last samples of input and output coincide; without it,
    their outer edges do.
    """
    names = ("output_size", "scale_factors")
    _, sizes = check.split_shape(input.shape, rank, needs_batch=True)
    resizes = _resizes(sizes, output_size, scale_factors, names)
    return _resample(input, mode, resizes, names, check.flag("align_corners", align_corners))


def upsample_nearest(
    rank: int, input: Operand, output_size: Sizes | None = None, scale_factors: Scales | None = None
) -> Spec:
    """Resize, up or down, by copying. Give exactly one of `output_size` and `scale_factors`."""
    return upsample("nearest", rank, input, output_size, False, scale_factors)


def _check_mode(mode: str, rank: int, align_corners: bool | None, antialias: bool) -> None:
    if not isinstance(mode, str) or mode not in MODES:
        raise ArgumentError(f"mode={mode!r} is unknown; give one of {', '.join(MODES)}")
    chosen = FILTERS.get(mode)
    if chosen and chosen.rank != rank:
        fitting = [name for name in MODES if name not in FILTERS or FILTERS[name].rank == rank]
        raise ArgumentError(
            f"mode={mode!r} needs {chosen.rank} spatial axes and the input has {rank};"
            f" give one of {', '.join(fitting)}"
        )
    if not chosen and align_corners is not None:
        raise ArgumentError(f"align_corners={align_corners} does not apply to {mode}; leave it out")
    if antialias and not (chosen and chosen.antialiased):
        smooth = [name for name, known in FILTERS.items() if known.antialiased]
        raise ArgumentError(f"antialias=True does not apply to {mode}; use {', '.join(smooth)}")
    if chosen and not chosen.plain and (align_corners or not antialias):
        raise ArgumentError(f"mode={mode!r} needs antialias=True and no align_corners; set them so")


def interpolate(
    input: Operand,
    size: Sizes | None = None,
    scale_factor: Scales | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Spec:
    """Resize a batch of signals, images or volumes. Give exactly one of `size` and `scale_factor`.

    `mode` is nearest, nearest-exact, area, linear, bilinear, bicubic, lanczos or trilinear.
    `antialias` widens the filter when shrinking, as Pillow does. `recompute_scale_factor` places
    the samples by the ratio of the sizes instead of by `scale_factor`.
    """
    rank, names = len(input.shape) - 2, ("size", "scale_factor")
    if rank not in (1, 2, 3):
        raise ArgumentError(
            f"input has shape {input.shape};"
            " reshape it to (N, C, W), (N, C, H, W) or (N, C, D, H, W)"
        )
    antialias = check.flag("antialias", antialias)
    aligned = align_corners is not None and check.flag("align_corners", align_corners)
    _check_mode(mode, rank, align_corners, antialias)
    needs_channels = mode != "area" or rank == 3
    planes, sizes = check.split_shape(input.shape, rank, needs_channels=needs_channels)
    resizes = _resizes(sizes, size, scale_factor, names)
    if recompute_scale_factor is not None and check.flag(
        "recompute_scale_factor", recompute_scale_factor
    ):
        if size is not None:
            raise ArgumentError(f"recompute_scale_factor=True with size={size!r}; leave it out")
        resizes = [resize._replace(factor=None) for resize in resizes]
    if mode == "area":
        axes = tuple(Adaptive(resize.size_in, resize.size_out) for resize in resizes)
        return Spec(Kind.AVERAGE, planes, axes, dtypes.result_type(input.dtype, dtypes.FILTERED))
    return _resample(input, mode, resizes, names, aligned, antialias)
