"""`ndimage.resize`, which smooths, zooms and clips as scikit-image's does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from vkops.calls.spec import Composite, Operand, Spec
from vkops.dtypes import BOOL, Shape
from vkops.errors import Argument, ArgumentError
from vkops.operators.common import arguments as check
from vkops.operators.common.types import HostArray, T
from vkops.operators.ndimage.clipping import clipping, extremes, widened_to_zero
from vkops.operators.ndimage.gaussian import Bell, smoothed
from vkops.operators.ndimage.steps import (
    Method,
    Mode,
    NdimageOperator,
    Resampling,
    checked_sizes,
    destination,
    precision_of,
    result_type,
)
from vkops.operators.ndimage.zoom import zoomed

EdgeMode = Literal["edge", "constant", "reflect", "symmetric"]
_SCIPY_MODES: dict[str, Mode] = {
    "edge": "nearest",
    "constant": "grid-constant",
    "reflect": "mirror",
    "symmetric": "reflect",
}


@dataclass(frozen=True)
class _Resized(Composite):
    input: Operand
    smoothing: Resampling | None
    zooming: Resampling
    clips: bool

    @property
    def results(self) -> tuple[Operand, ...]:
        return self.zooming.results

    @property
    def is_exact(self) -> bool:
        return self.zooming.is_exact and not self.smoothing

    @property
    def batched(self) -> bool:
        return self.zooming.batched

    def check_limits(self) -> None:
        self.zooming.check_limits()

    def expand(self, apply: Callable[..., Any], *operands: Any) -> Any:
        (input,), (result,) = operands, self.results
        (smooth,) = apply(self.smoothing, input) if self.smoothing else operands
        (found,) = apply(self.zooming, smooth)
        if not self.clips:
            return (found,)
        ends = extremes(apply, self.input, input, result.dtype)
        if self.zooming.method.mode == "grid-constant":
            reached = extremes(apply, result, found, result.dtype)
            ends = widened_to_zero(apply, result.dtype, *ends, *reached)
        return apply(clipping(result), found, *ends)


def _checked_shape(output_shape: Any, whole: Shape) -> Shape:
    shape, rank = checked_sizes(output_shape), len(whole)
    if len(shape) not in (rank, rank - 1) or 0 in shape:
        raise ArgumentError(
            Argument("output_shape", output_shape),
            f", for an input of shape {whole}",
            fix=f"give {rank} sizes above 0, or {rank - 1} to keep the last axis",
        )
    return shape + whole[len(shape) :]


def _smooths(anti_aliasing: Any, input: Operand, order: int, labels: bool) -> bool:
    """Return whether to smooth first.

    By default all is smoothed but labels and integers at order 0.
    """
    holds_classes = labels or input.dtype == BOOL
    if anti_aliasing is None:
        return not (holds_classes or (input.dtype.kind in "iu" and order == 0))
    if check.flag("anti_aliasing", anti_aliasing) and holds_classes:
        raise ArgumentError(
            Argument("anti_aliasing", True), " would blend labels", fix="leave it out"
        )
    return bool(anti_aliasing)


class _Resize(NdimageOperator):
    def describe(self, input: Operand, output_shape: Any, output: Any, *rest: Any) -> Spec:
        order, mode, anti_aliasing, clip, labels = rest
        scipy_mode = _SCIPY_MODES[check.choice("mode", mode, EdgeMode)]
        method = Method.checked(order, scipy_mode, 0, True, labels)
        dtype = result_type(input, output, method)
        result = Operand(_checked_shape(output_shape, input.shape), dtype)
        bells, smoothing = {}, None
        if _smooths(anti_aliasing, input, order, labels):
            factors = [old / new for old, new in zip(input.shape, result.shape, strict=True)]
            bells = {n: Bell.of((f - 1) / 2, scipy_mode) for n, f in enumerate(factors) if f > 1}
        # These zooms cannot merge the Gaussian into their own filter, so it is a step of its own.
        if bells and (order == 0 or mode == "constant"):
            smoothing = smoothed(input, precision_of(input, result), bells)
            zooming = zoomed(smoothing.result, result, method, True, {})
        else:
            filters = {axis: bell.axis(input.shape[axis], 1) for axis, bell in bells.items()}
            zooming = zoomed(input, result, method, True, filters)
        # Linear weights keep a result in range, but for the last bit of a float.
        is_linear = order <= 1 and dtype.kind in "iu" and mode != "constant"
        stays = is_linear or (method.selects and not smoothing)
        return _Resized(input, smoothing, zooming, check.flag("clip", clip) and not stays)


RESIZE = _Resize("ndimage.resize")


@RESIZE.public
def resize(
    input: T | HostArray,
    output_shape: Sequence[int],
    order: int = 1,
    *,
    mode: EdgeMode = "edge",
    anti_aliasing: bool | None = None,
    clip: bool = True,
    labels: bool = False,
    output: Any = None,
    out: T | None = None,
) -> T:
    """Return an array resized as by `skimage.transform.resize` with `preserve_range=True`.

    The arrays' edges align. By default, each axis that shrinks is first smoothed with a Gaussian,
    and the result is clipped to the input's range. With `labels`, each output is the label that has
    the most linear weight there. The result has the input's type, unless `output` names another.

    `order` is 0 (nearest), 1 (linear) or 3 (cubic), and the default `mode` repeats the edge cells.
    Labels, bools and integers at order 0 are not smoothed by default.

    >>> vkops.ndimage.resize(np.array([0, 100], "uint8"), (4,)).tolist()
    [0, 25, 75, 100]
    """
    output, out = destination(RESIZE.name, output, out)
    options = output_shape, output, order, mode, anti_aliasing, clip, labels
    return RESIZE.run(input, (RESIZE.accepted(input),), options, out)
