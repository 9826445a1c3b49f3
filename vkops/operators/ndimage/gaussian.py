"""`ndimage.gaussian_filter`, and the smoothing that `ndimage.resize` shares with it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vkops.calls.spec import Operand, Spec
from vkops.compiler.axes import Axis
from vkops.compiler.expressions import Read, cast
from vkops.compiler.splines import Convolution
from vkops.compiler.windows import identity
from vkops.dtypes import BOOL, FLOAT32, FLOAT64, Shape, arange
from vkops.errors import Argument, ArgumentError, ArgumentTypeError
from vkops.operators.common import arguments as check
from vkops.operators.common.filtering import WeightedSum
from vkops.operators.common.types import HostArray, T
from vkops.operators.ndimage.steps import (
    Method,
    Mode,
    NdimageOperator,
    Resampling,
    checked_mode,
    destination,
    result_type,
)
from vkops.operators.tensor.mapped import Mapped, placeholder

_LEAST_SIGMA = 1e-15  # SciPy leaves an axis alone below this.
_MOST_RADIUS = 1 << 14
# Sums that will be truncated are raised by more than their error, so that a flat 100 stays 100.
_TOTALS = {FLOAT32: 1 + 1e-6, FLOAT64: 1 + 2e-15}


class Bell(NamedTuple):
    """The Gaussian filter of one axis."""

    sigma: float
    radius: int
    mode: Mode

    @classmethod
    def of(cls, sigma: float, mode: Mode, truncate: float = 4.0, radius: int | None = None) -> Bell:
        if radius is None:
            radius = int(min(truncate * sigma + 0.5, _MOST_RADIUS + 1))
        if radius > _MOST_RADIUS:
            raise ArgumentError(
                f"sigma={sigma:g} reaches past the limit of {_MOST_RADIUS} cells each way",
                fix="shrink the input first, or give a smaller radius",
            )
        return cls(sigma, radius, mode)

    @property
    def margin(self) -> int:
        """How many cells of `cval` go at each end. Taps that lie farther out read those."""
        return int(self.mode in ("constant", "grid-constant"))

    def axis(self, size: int, total: float) -> Axis:
        """Return the filter as an axis of `size` outputs, whose weights add up to `total`."""
        extension: Any = "nearest" if self.margin else self.mode
        bell = np.exp(-0.5 * (arange(-self.radius, self.radius + 1) / self.sigma) ** 2)
        kernel = tuple((bell * (total / bell.sum())).tolist())
        return Convolution(size + 2 * self.margin, size, extension, kernel)


@dataclass(frozen=True)
class _Smoothed(Resampling):
    bells: Mapping[int, Bell]  # Each key is an axis of the input.

    def _filters(self, operand: Operand, chosen: Sequence[int], total: float) -> Iterator[Spec]:
        """Yield the steps that smooth along these of the input's axes."""
        sides = zip(self.places[2:], operand.shape[2:], strict=True)
        axes = [
            self.bells[a].axis(size, total) if a in chosen else identity(size) for a, size in sides
        ]
        if any(margins := [(axis.size_in - axis.size_out) // 2 for axis in axes]):
            yield self.method.padding(operand, [(margin, margin) for margin in margins])
        yield WeightedSum(operand.shape[:2], tuple(axes), self.precision)

    def resampling(self, operand: Operand, sizes: Shape) -> Iterator[Spec]:
        if self.result.dtype.kind not in "iu":
            yield from self._filters(operand, self.changed, 1)
            return
        for axis in self.bells:  # SciPy truncates integers after each axis.
            yield from self._filters(operand, [axis], _TOTALS[self.precision])
            source = placeholder(operand := Operand(operand.shape, self.precision))
            whole = cast(Read.whole(source), self.result.dtype)
            yield Mapped((source,), cast(whole, self.precision), operand.shape)


def smoothed(input: Operand, output: Any, bells: Mapping[int, Bell], cval: float = 0) -> Resampling:
    """Return the call that smooths an array, given a filter for each of some axes."""
    bells = {axis: bell for axis, bell in bells.items() if bell.sigma > _LEAST_SIGMA}
    pads = any(bell.margin for bell in bells.values())
    method = Method(1, "grid-constant" if pads else "reflect", cval, prefilters=False)
    result = Operand(input.shape, result_type(input, output, method))
    return _Smoothed(input, result, tuple(sorted(bells)), method, bells)


def _size(name: str, value: Any) -> float:
    if not (size := check.number(name, value)) >= 0:
        raise ArgumentError(Argument(name), f" holds {value!r}", fix="give a number of 0 or more")
    return size


def _checked_bell(truncate: Any, sigma: Any, order: Any, mode: Any, radius: Any) -> Bell:
    if check.integer("order", order, 0):
        raise ArgumentError(
            Argument("order", order), " asks for a derivative, which this lacks", fix="give 0"
        )
    radius = None if radius is None else check.integer("radius", radius, 0, _MOST_RADIUS)
    return Bell.of(_size("sigma", sigma), checked_mode(mode), _size("truncate", truncate), radius)


def _checked_axes(axes: Any, shape: Shape) -> list[int]:
    if axes is None:
        return list(range(len(shape)))
    chosen = [check.axis("axes", x, shape) for x in (axes if check.is_sequence(axes) else [axes])]
    if len(set(chosen)) < len(chosen):
        raise ArgumentError(Argument("axes", axes), " names an axis twice", fix="give each once")
    return chosen


class _GaussianFilter(NdimageOperator):
    def describe(
        self, input: Operand, output: Any, cval: Any, truncate: Any, axes: Any, *per_axis: Any
    ) -> Spec:
        if input.dtype == BOOL and output is None:
            raise ArgumentTypeError(
                Argument("input"),
                " has type bool, which cannot hold a blend",
                fix='give output="float32"',
            )
        chosen = _checked_axes(axes, input.shape)
        named = zip(("sigma", "order", "mode", "radius"), per_axis, strict=True)
        columns = (check.per_axis(name, given, len(chosen)) for name, given in named)
        rows = zip(chosen, *columns, strict=True)
        bells = {axis: _checked_bell(truncate, *options) for axis, *options in rows}
        return smoothed(input, output, bells, check.number("cval", cval))


GAUSSIAN_FILTER = _GaussianFilter("ndimage.gaussian_filter")


@GAUSSIAN_FILTER.public
def gaussian_filter(
    input: T | HostArray,
    sigma: float | Sequence[float],
    order: int | Sequence[int] = 0,
    output: Any = None,
    mode: Mode | Sequence[Mode] = "reflect",
    cval: float = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | Sequence[int | None] | None = None,
    axes: int | Sequence[int] | None = None,
    out: T | None = None,
) -> T:
    """Return an array smoothed along up to three axes, as `scipy.ndimage.gaussian_filter` does.

    `order` must be 0, since there are no derivatives. As in SciPy, an integer result is truncated
    after each axis, so give `output="float32"` to keep the fractions.

    The filter reaches `truncate` deviations each way, unless `radius` is given. By default all the
    axes are smoothed, the edges reflect, and the result has the input's type.

    >>> vkops.ndimage.gaussian_filter(np.array([0, 0, 100, 0, 0], "uint8"), 1).tolist()
    [5, 24, 39, 24, 5]
    """
    output, out = destination(GAUSSIAN_FILTER.name, output, out)
    options = output, cval, truncate, axes, sigma, order, mode, radius
    return GAUSSIAN_FILTER.run(input, (GAUSSIAN_FILTER.accepted(input),), options, out)
