"""`ndimage.zoom`, which is a product of axes."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from vkops.calls.spec import Operand, Spec
from vkops.compiler.axes import Axis
from vkops.compiler.passes import Axes, planes_and_depth
from vkops.compiler.spline_sampling import Affine
from vkops.compiler.splines import Composed, Spline, prefilters
from vkops.compiler.windows import identity
from vkops.dtypes import FLOAT32, FLOATS, Shape
from vkops.errors import Argument, ArgumentError
from vkops.operators.common import arguments as check
from vkops.operators.common.filtering import WeightedSum
from vkops.operators.common.separable import Separable
from vkops.operators.common.types import HostArray, T
from vkops.operators.ndimage.steps import (
    Method,
    Mode,
    NdimageOperator,
    Resampling,
    destination,
    result_type,
    together,
)
from vkops.operators.resampling.nearest import Copied

# An axis that grows by this factor is prefiltered in a pass of its own, and then needs four taps.
_TWO_STEPS_FROM = 1.3
_LONGEST_TABLE = 1 << 16
_MARGIN = 2  # Those taps reach this many coefficients past each end.


@dataclass(frozen=True)
class _Zoomed(Resampling):
    grid_mode: bool
    smoothing: Mapping[int, Axis]  # These filters come first, along some of the input's axes.

    def _placement(self, size_in: int, size_out: int) -> tuple[float, float, float]:
        """Return the numbers that put output `o` at `(o + before) * scale + after`."""
        gaps, half = (size_out, 0.5) if self.grid_mode else (size_out - 1, 0)
        return half, (size_in - (not self.grid_mode)) / gaps if gaps else 1, -half

    def _axis(self, size_in: int, size_out: int) -> tuple[Spline, tuple[int, int]]:
        """Return the outputs that read the input, and how many before and after them are `cval`."""
        (order, mode, *_), (half, scale, _) = self.method, self._placement(size_in, size_out)
        axis = Spline(
            size_in, size_out, self.method.extension, half, scale, -half, order, self.reach
        )
        if mode == "grid-constant" and order:
            return replace(axis, size_in=size_in + 2, after=1 - half), (0, 0)
        if mode != "constant":
            return axis, (0, 0)
        outputs, position = range(size_out), cast("Callable[[int], float]", axis.positions)
        start = bisect.bisect_left(outputs, 0.0, key=position)
        stop = bisect.bisect_right(outputs, size_in - 1.0, key=position)
        return replace(axis, size_out=stop - start, before=half + start), (start, size_out - stop)

    def _passes(self, axis: Spline) -> list[Axis]:
        """Return an axis's passes: any separate ones of the prefilter, and then the spline's."""
        is_cheap = self.precision == FLOAT32 and axis.size_out < _TWO_STEPS_FROM * axis.size_in
        if is_cheap or not self.reach:
            return [axis]
        first = prefilters(axis.size_in, _MARGIN, self.method.extension, self.precision)
        size, after = first[-1].size_out, axis.after + _MARGIN
        return [*first, replace(axis, size_in=size, after=after, prefilter_reach=0)]

    def _step(self, planes: Shape, axes: Axes, is_last: bool) -> Separable:
        if self.is_exact:
            return Copied(planes, axes, self.result.dtype)
        # A filter would round an integer's halves to even, and SciPy does not.
        is_final = is_last and self.result.dtype in FLOATS and self.precision == FLOAT32
        return WeightedSum(planes, axes, self.result.dtype if is_final else self.precision)

    def resampling(self, operand: Operand, sizes: Shape) -> Iterator[Spec]:
        # A filter has a table row for each output of an axis, which a long signal could not afford.
        is_signal = sizes[-1] > _LONGEST_TABLE and math.prod(self.result.shape) < 16 * sizes[-1]
        is_signal &= self.sampled[-1] and self.method.order > 0 and not self.smoothing
        if not (self.method.votes or is_signal):
            return self._filters(operand, sizes)
        axes = zip(operand.shape[2:], sizes, self.sampled, strict=True)
        placements = (self._placement(old, new) if moves else (0, 1, 0) for old, new, moves in axes)
        before, scales, after = zip(*placements, strict=True)
        affine = Affine.diagonal(scales, after, before)
        return self.sampling(operand, (*operand.shape[:2], *sizes), affine)

    def _filters(self, operand: Operand, sizes: Shape) -> Iterator[Spec]:
        """Yield the steps that zoom by filtering, with any padding before and after them."""
        planes, before, after = operand.shape[:2], [], []
        passes: list[list[Axis]] = []
        for place, size_in, size_out in zip(self.places[2:], operand.shape[2:], sizes, strict=True):
            axis, outside = self._axis(size_in, size_out)
            changes = place in self.changed
            passes.append(self._passes(axis) if changes else [identity(size_in)])
            if smooth := self.smoothing.get(place):
                own = passes[-1][0]
                passes[-1][0] = Composed(size_in, own.size_out, smooth, own)
            before.append(((axis.size_in - size_in) // 2 * changes,) * 2)
            after.append(outside if changes else (0, 0))
        if any(map(any, before)):
            yield self.method.padding(operand, before)
        steps = together(passes, tuple(own[-1].size_out for own in passes))
        # H and W go apart from D, since a filter of two axes has a faster kernel.
        if self.method.order == 1 and self.precision == FLOAT32:
            steps = planes_and_depth(*steps)
        for axes in steps:
            yield (last := self._step(planes, axes, is_last=axes is steps[-1]))
        if any(map(any, after)):
            yield self.method.padding(last.results[0], after)


def zoomed_shape(shape: Shape, zoom: Any) -> Shape:
    factors = [check.number("zoom", factor) for factor in check.per_axis("zoom", zoom, len(shape))]
    if not all(0 <= factor <= check.INT32_MAX for factor in factors):
        raise ArgumentError(Argument("zoom", zoom), fix=f"give numbers from 0 to {check.INT32_MAX}")
    return tuple(round(size * factor) for size, factor in zip(shape, factors, strict=True))


def zoomed(
    input: Operand, result: Operand, method: Method, grid_mode: bool, smoothing: Mapping[int, Axis]
) -> Resampling:
    """Return the checked zoom from `input` to the shape and type of `result`."""
    pairs = enumerate(zip(input.shape, result.shape, strict=True))
    changed = tuple(axis for axis, (old, new) in pairs if old != new or method.blurs)
    return _Zoomed(input, result, changed, method, grid_mode, smoothing)


class _Zoom(NdimageOperator):
    def describe(self, input: Operand, zoom: Any, output: Any, grid_mode: Any, *rest: Any) -> Spec:
        method = Method.checked(*rest)
        dtype = result_type(input, output, method)
        result = Operand(zoomed_shape(input.shape, zoom), dtype)
        return zoomed(input, result, method, check.flag("grid_mode", grid_mode), {})


ZOOM = _Zoom("ndimage.zoom")


@ZOOM.public
def zoom(
    input: T | HostArray,
    zoom: float | Sequence[float],
    output: Any = None,
    order: int = 3,
    mode: Mode = "constant",
    cval: float = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
    labels: bool = False,
    out: T | None = None,
) -> T:
    """Return an array resized by a spline of order 0, 1 or 3, as `scipy.ndimage.zoom` does.

    `input` has up to five axes, of which up to three change. Each gets `round(size * zoom)` cells.
    With `grid_mode` the arrays' edges align, and otherwise their corners' centres. With `labels`,
    each output is the label that has the most linear weight there.

    The result has the input's type, unless `output` is another type or an array to fill. By default
    the spline is cubic, and positions outside the input give `cval`.

    >>> vkops.ndimage.zoom(np.arange(5, dtype="uint8"), 1.5, order=0).tolist()
    [0, 1, 1, 2, 2, 3, 3, 4]
    """
    output, out = destination(ZOOM.name, output, out)
    options = zoom, output, grid_mode, order, mode, cval, prefilter, labels
    return ZOOM.run(input, (ZOOM.accepted(input),), options, out)
