"""`ndimage.zoom`, which is a product of axes."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from vkops.calls.spec import Operand, Spec
from vkops.compiler.axes import Axis
from vkops.compiler.descs import Box
from vkops.compiler.expressions import reads
from vkops.compiler.passes import Axes
from vkops.compiler.splines import Spline
from vkops.compiler.windows import identity
from vkops.dtypes import FLOAT32, FLOATS, Shape
from vkops.errors import ArgumentError
from vkops.operators.common import arguments as check
from vkops.operators.common.filtering import WeightedSum
from vkops.operators.common.separable import Separable
from vkops.operators.common.types import HostArray, T
from vkops.operators.ndimage.steps import (
    Method,
    Mode,
    NdimageOperator,
    Resampling,
    call,
    destination,
    result_type,
)
from vkops.operators.resampling.nearest import Copied
from vkops.operators.tensor.mapped import Mapped

_TWO_STEPS_FROM = 1.3  # An axis that grows so much is prefiltered first, and then needs four taps.
_MARGIN = 2  # The coefficients past each end that those taps reach.


@dataclass(frozen=True)
class _Zoomed(Resampling):
    grid_mode: bool

    def _axis(self, size_in: int, size_out: int) -> tuple[Spline, tuple[int, int]]:
        """The outputs that read the input, and how many before and after them are `cval`."""
        order, mode, *_ = self.method
        gaps, half = (size_out, 0.5) if self.grid_mode else (size_out - 1, 0)
        scale = (size_in - (not self.grid_mode)) / gaps if gaps else 1
        axis = Spline(
            size_in, size_out, half, scale, -half, order, self.reach, self.method.extension
        )
        if mode == "grid-constant" and order:
            return replace(axis, size_in=size_in + 2, after=1 - half), (0, 0)
        if mode != "constant":
            return axis, (0, 0)
        outputs, position = range(size_out), cast("Callable[[int], float]", axis.positions)
        start = bisect.bisect_left(outputs, 0.0, key=position)
        stop = bisect.bisect_right(outputs, size_in - 1.0, key=position)
        return replace(axis, size_out=stop - start, before=half + start), (start, size_out - stop)

    def _steps(self, axis: Spline) -> tuple[Axis, Axis]:
        if not self.reach or axis.size_out < _TWO_STEPS_FROM * axis.size_in:
            return axis, identity(axis.size_out)
        first = self.prefilter(axis.size_in, _MARGIN)
        taps = replace(axis, size_in=first.size_out, after=axis.after + _MARGIN, prefilter_reach=0)
        return first, taps

    def _step(self, planes: Shape, axes: Axes, is_last: bool) -> Separable:
        if self.is_exact:
            return Copied(planes, axes, self.result.dtype)
        # A filter would round an integer's halves to even, and SciPy does not.
        is_final = is_last and self.result.dtype in FLOATS and self.precision == FLOAT32
        return WeightedSum(planes, axes, self.result.dtype if is_final else self.precision)

    def resampling(self, operand: Operand, sizes: Shape) -> Iterator[Spec]:
        planes, pairs, before, after = operand.shape[:2], [], [], []
        for place, size_in, size_out in zip(self.places[2:], operand.shape[2:], sizes, strict=True):
            axis, outside = self._axis(size_in, size_out)
            changes = place in self.changed
            pairs.append(self._steps(axis) if changes else (identity(size_in),) * 2)
            before.append(((axis.size_in - size_in) // 2 * changes,) * 2)
            after.append(outside if changes else (0, 0))
        if any(map(any, before)):
            yield self.method.padding(operand, before)
        steps = [axes for axes in zip(*pairs, strict=True) if not all(a.is_identity for a in axes)]
        for axes in steps:
            yield (last := self._step(planes, axes, is_last=axes is steps[-1]))
        if any(map(any, after)):
            yield self.method.padding(last.results[0], after)

    def reads(self, box: Box) -> tuple[Box]:
        """What a box of the result needs of the input."""
        for step in reversed(self.steps):
            if isinstance(step, Separable):
                box = step.reads(box)[0]
                continue
            assert isinstance(step, Mapped)
            if not (found := reads(step.expression)):  # All of the result is `cval`.
                return ((range(1),) * len(self.input.shape),)
            box = tuple(axis.span(box) for axis in found[0].map)
        return (box,)


def zoomed_shape(shape: Shape, zoom: Any) -> Shape:
    factors = [check.number("zoom", factor) for factor in check.per_axis("zoom", zoom, len(shape))]
    if not all(0 <= factor <= check.INT32_MAX for factor in factors):
        raise ArgumentError(f"zoom={zoom!r}; give numbers from 0 to {check.INT32_MAX}")
    return tuple(round(size * factor) for size, factor in zip(shape, factors, strict=True))


class _Zoom(NdimageOperator):
    def describe(self, input: Operand, zoom: Any, output: Any, *rest: Any) -> Spec:
        method, grid_mode = Method.checked(*rest[:4]), check.flag("grid_mode", rest[4])
        dtype, shape = result_type(input, output, method.order), zoomed_shape(input.shape, zoom)
        pairs = enumerate(zip(input.shape, shape, strict=True))
        changed = tuple(axis for axis, (old, new) in pairs if old != new or method.blurs)
        return _Zoomed(input, Operand(shape, dtype), changed, method, grid_mode)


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
    out: T | None = None,
) -> T:
    """Resize an array by a spline of order 0, 1 or 3, as `scipy.ndimage.zoom` does.

    `input` has up to five axes, of which up to three change. Each gets `round(size * zoom)` cells.
    With `grid_mode` the arrays' edges align, and otherwise their corners' centres.

    >>> vkops.ndimage.zoom(np.arange(5, dtype="uint8"), 1.5, order=0).tolist()
    [0, 1, 1, 2, 2, 3, 3, 4]
    """
    output, out = destination(ZOOM.name, output, out)
    return call(ZOOM, input, (zoom, output, order, mode, cval, prefilter, grid_mode), out)
