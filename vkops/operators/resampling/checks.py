"""The resampling modes, and the checks that turn sizes and scales into axes."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from vkops import dtypes
from vkops.calls.spec import Operand, Spec
from vkops.compiler import filters
from vkops.compiler.axes import Axis
from vkops.compiler.windows import identity
from vkops.dtypes import Shape
from vkops.errors import Argument, ArgumentError
from vkops.operators.common import arguments as check, draws
from vkops.operators.common.filtering import WeightedSum
from vkops.operators.common.types import Scales, Sizes
from vkops.operators.resampling import taps
from vkops.operators.resampling.nearest import Copied


class FilterMode(NamedTuple):
    """A mode's rank, its axis without `antialias` if it has one, and its filter with that."""

    rank: int
    plain: type[taps.Interpolated] | None
    antialiased: filters.Filter


FILTERS = {
    "linear": FilterMode(1, taps.LinearAxis, filters.FILTERS["bilinear"]),
    "bilinear": FilterMode(2, taps.LinearAxis, filters.FILTERS["bilinear"]),
    "trilinear": FilterMode(3, taps.LinearAxis, filters.FILTERS["bilinear"]),
    "cubic": FilterMode(1, taps.Cubic, filters.FILTERS["bicubic"]),
    "bicubic": FilterMode(2, taps.Cubic, filters.FILTERS["bicubic"]),
    "tricubic": FilterMode(3, taps.Cubic, filters.FILTERS["bicubic"]),
    "lanczos": FilterMode(2, None, filters.FILTERS["lanczos"]),
}
Mode = Literal[
    "nearest",
    "nearest-exact",
    "area",
    "linear",
    "bilinear",
    "trilinear",
    "cubic",
    "bicubic",
    "tricubic",
    "lanczos",
]
MODES: tuple[str, ...] = get_args(Mode)


class Resize(NamedTuple):
    """One axis's sizes, and the factor that gave them if it also places the samples."""

    size_in: int
    size_out: int
    factor: float | None

    def scale(self, align_corners: bool = False, real: Any = np.float32) -> float:
        """Return the distance between outputs, in inputs, as ATen computes it in `real`."""
        if not (isinstance(self.size_in, int) and isinstance(self.size_out, int)):
            # A call with symbolic sizes is only asked for its shape, so it needs no scale.
            return math.nan
        if align_corners:
            gaps = self.size_out - 1
            return float(real(self.size_in - 1) / real(gaps)) if gaps else 0.0
        if self.factor is None:
            return float(real(self.size_in) / real(self.size_out))
        return float(real(1 / self.factor))


def resizes_of(
    sizes: Shape, size: Sizes | None, scale: Scales | None, names: tuple[str, str]
) -> list[Resize]:
    """Check a size or a scale, and return each axis's `Resize`. Errors call the two `names`."""
    size_name, scale_name = names
    if (size is None) == (scale is None):
        raise ArgumentError(
            Argument(size_name, size), " and ", Argument(scale_name, scale), fix="give exactly one"
        )
    if size is not None:
        counts = check.integers(size_name, size, len(sizes), 0)
        return [Resize(*pair, None) for pair in zip(sizes, counts, strict=True)]
    factors = [check.scale(scale_name, f) for f in check.per_axis(scale_name, scale, len(sizes))]
    # A whole factor stays an integer, which keeps PyTorch's symbolic sizes free of guards.
    return [
        Resize(n, n * int(f) if f.is_integer() else math.floor(n * f), f)
        for n, f in zip(sizes, factors, strict=True)
    ]


def _filter_axis(
    mode: FilterMode, resize: Resize, align_corners: bool, antialias: bool, real: type
) -> Axis:
    sizes, scale = (resize.size_in, resize.size_out), resize.scale(align_corners, real)
    if not antialias and mode.plain:
        return mode.plain(*sizes, scale, align_corners, real=real)
    if not math.isnan(scale) and resize.size_in == resize.size_out:
        return identity(resize.size_in)
    return taps.Antialiased(*sizes, scale, mode.antialiased, real=real)


def resample(
    input: Operand,
    mode: str,
    resizes: list[Resize],
    names: tuple[str, str],
    align_corners: bool = False,
    antialias: bool = False,
) -> Spec:
    """Return the checked resize of an input in this mode, which is any but "area"."""
    planes, counts = input.shape[: -len(resizes)], tuple(resize.size_out for resize in resizes)
    if any(isinstance(count, int) and count == 0 for count in counts):
        name = names[resizes[0].factor is not None]
        raise ArgumentError(
            Argument(name),
            f" resizes {input.shape[len(planes) :]} to {counts}",
            fix="leave at least 1",
            depends_on_input=True,
        )
    if mode in FILTERS:
        real = np.float64 if input.dtype == dtypes.FLOAT64 else np.float32
        axes = tuple(
            _filter_axis(FILTERS[mode], r, align_corners, antialias, real) for r in resizes
        )
        return WeightedSum(planes, axes, dtypes.result_type(input.dtype, dtypes.FILTERED))
    small = len(counts) == 2 and all(isinstance(n, int) for n in counts) and sum(counts) <= 128
    exact = mode == "nearest-exact"
    axes = tuple(taps.Nearest(r.size_in, r.size_out, r.scale(), exact, small) for r in resizes)
    return Copied(planes, axes, dtypes.result_type(input.dtype, dtypes.MOVED))


def draw_resize(rng: np.random.Generator, sizes: Shape, names: tuple[str, str]) -> dict[str, Any]:
    """Return a random size or a random scale, under its name from `names`."""
    if rng.random() < 0.6:
        return {names[1]: draws.pick(rng, (2, 2, 3, 0.5, round(rng.uniform(0.2, 2.5), 2)))}
    return {names[0]: draws.output_size(rng, sizes)}
