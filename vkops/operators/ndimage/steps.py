"""What `zoom` and `affine_transform` share: their checks, and the steps around the resampling."""

from __future__ import annotations

import functools
import math
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from vkops import dtypes
from vkops.calls import arrays
from vkops.calls.operator import Operator
from vkops.calls.spec import Composite, Operand, Spec
from vkops.compiler.axes import Axis
from vkops.compiler.builder import Builder, Values
from vkops.compiler.expressions import Apply, AxisMap, Expression, Read, cast
from vkops.compiler.splines import REACH, Extension, Spline
from vkops.compiler.stages import Value
from vkops.dtypes import BOOL, FLOAT32, FLOAT64, DType, Shape
from vkops.errors import ArgumentError, ArgumentTypeError
from vkops.operators.common import arguments as check
from vkops.operators.tensor.elementwise import CAST
from vkops.operators.tensor.mapped import Mapped, check_operand, number, placeholder
from vkops.operators.tensor.views import PAD

Mode = Literal["constant", "grid-constant", "nearest", "mirror", "reflect"]
_EXTENSIONS: dict[str, Extension] = {"constant": "mirror", "grid-constant": "nearest"}


class Method(NamedTuple):
    order: int
    mode: Mode
    cval: float
    prefilters: bool

    @classmethod
    def checked(cls, order: Any, mode: Any, cval: Any, prefilter: Any) -> Method:
        if check.integer("order", order, 0) not in (0, 1, 3):
            raise ArgumentError(f"order={order} is not supported; give 0, 1 or 3")
        mode = check.choice("mode", "reflect" if mode == "grid-mirror" else mode, Mode)
        cval = cval if isinstance(cval, int) else check.number("cval", cval)
        return cls(int(order), mode, cval, check.flag("prefilter", prefilter) and order == 3)

    @property
    def extension(self) -> Extension:
        """For grid-constant, that of an array with a cell of `cval` around it."""
        return _EXTENSIONS.get(self.mode, self.mode)  # type: ignore[arg-type]

    @property
    def blurs(self) -> bool:
        """Whether it changes even an axis that keeps its positions."""
        return self.order == 3 and not self.prefilters

    def fill(self, dtype: DType) -> Any:
        if dtype.kind not in "iu":
            return bool(self.cval) if dtype == BOOL else self.cval
        limits, cval = np.iinfo(dtype), self.cval if self.cval == self.cval else 0
        cval = min(max(cval, limits.min), limits.max)
        return cval if isinstance(cval, int) else int(cval + math.copysign(0.5, cval))

    def padding(self, operand: Operand, widths: list[tuple[int, int]]) -> Spec:
        """`widths` are for the last axes."""
        flat = [width for pair in reversed(widths) for width in pair]
        if self.mode == "nearest":
            return PAD.describe(operand, flat, "replicate", None)
        return PAD.describe(operand, flat, "constant", self.fill(operand.dtype))


def result_type(input: Operand, output: Any, order: int) -> DType:
    check_operand("input", input)
    if not input.shape or 0 in input.shape:
        raise ArgumentError(f"input has shape {input.shape}; give one with axes, and none empty")
    try:
        dtype = input.dtype if output is None else CAST.describe(input, output).results[0].dtype
    except ArgumentTypeError:
        known = ", ".join(map(dtypes.name_of, dtypes.MOVED))
        raise ArgumentTypeError(f"output={output!r}; give an array, or one of {known}") from None
    if dtype == BOOL and order:
        raise ArgumentTypeError(
            f"order={order} cannot give bool; give order=0, or output='float32'"
        )
    return dtype


def destination(name: str, output: Any, out: Any) -> tuple[Any, Any]:
    """The result's type or None, and `out`. SciPy's `output` is either a type or an array."""
    if not arrays.is_array_like(output):
        if output is None and arrays.is_torch(out):
            return out.dtype, out
        is_typed = output is None and isinstance(getattr(out, "dtype", None), np.dtype)
        return dtypes.native(out.dtype) if is_typed else output, out
    if out is not None:
        raise ArgumentError(f"{name}: output and out are both arrays; give one")
    return destination(name, None, output)


def _converted(term: Expression, dtype: DType) -> Expression:
    """SciPy rounds halves away from zero."""
    if dtype.kind not in "iu" or term.dtype.kind in "iub":
        return cast(term, dtype)
    real = FLOAT64 if term.dtype == FLOAT64 else FLOAT32
    term = cast(term, real)
    zero, down, up = (number("", x, real) for x in (0, -0.5, 0.5))
    half = Apply("WHERE", real, (Apply("LESS", BOOL, (term, zero)), down, up))
    return cast(Apply("ADD", real, (term, half)), dtype)


@dataclass(frozen=True)
class Resampling(Composite):
    """The axes that change become the last ones of N x C planes, and go back afterwards."""

    input: Operand
    result: Operand  # It may lack some first axes of the input, which then have a size of 1.
    changed: tuple[int, ...]
    method: Method

    @abstractmethod
    def resampling(self, operand: Operand, sizes: Shape) -> Iterator[Spec]:
        """The steps from N x C planes to planes of `sizes`."""

    def check_limits(self) -> None:
        super().check_limits()
        if len(self.changed) > 3:
            raise ArgumentError(
                f"the axes {self.changed} all change, past the limit of three; do it in two calls"
            )

    @property
    def results(self) -> tuple[Operand, ...]:
        return (self.result,)

    @property
    def is_exact(self) -> bool:
        return self.method.order == 0

    @property
    def batched(self) -> bool:
        return len(self.input.shape) > 2

    @property
    def precision(self) -> DType:
        """The type of its sums: float64 if it is asked for, or if float32 cannot hold the input."""
        is_wide = self.input.dtype in (FLOAT64, *dtypes.WIDE_INTEGERS)
        return FLOAT64 if is_wide or self.result.dtype == FLOAT64 else FLOAT32

    @property
    def reach(self) -> int:
        """The cells that its prefilter reads each way, or 0 if it has none."""
        return REACH[self.precision] * self.method.prefilters

    def prefilter(self, size: int, margin: int) -> Axis:
        """Return the axis that gives the spline's coefficients, with `margin` more at each end."""
        return Spline(size, size + 2 * margin, -margin, 1, 0, 0, self.reach, self.method.extension)

    @functools.cached_property
    def places(self) -> list[Any]:
        """Which of the input's axes each of the planes' is. None is a new one."""
        order, rank = list(range(len(self.input.shape))), len(self.input.shape)
        if self.changed and self.changed[0] < rank - 3:
            order.sort(key=self.changed.__contains__)
        spatial = rank - min(map(order.index, self.changed), default=rank - 1)
        return [None] * (2 + spatial - rank) + order

    @functools.cached_property
    def steps(self) -> list[Spec]:
        (shape, dtype), places, rank = self.input, self.places, len(self.input.shape)
        given = (1,) * (rank - len(self.result.shape)) + self.result.shape
        arranged, sizes = (tuple(1 if a is None else x[a] for a in places) for x in (shape, given))
        # Filters read narrow types as they are, unless `cval` has to stand among them.
        is_read = dtype in dtypes.SAMPLED and self.precision == FLOAT32
        is_read &= self.method.mode != "grid-constant"
        working = self.result.dtype if self.is_exact else dtype if is_read else self.precision
        source = placeholder(self.input)
        read = Read(source, tuple(AxisMap(places.index(axis)) for axis in range(rank)))
        steps: list[Spec] = [Mapped((source,), _converted(read, working), arranged)]
        steps += self.resampling(steps[0].results[0], sizes[2:]) if self.changed else ()
        source, missing = placeholder(steps[-1].results[0]), rank - len(self.result.shape)
        axes = (AxisMap(None if a is None or a < missing else a - missing) for a in places)
        read = Read(source, tuple(axes))
        return [*steps, Mapped((source,), _converted(read, self.result.dtype), self.result.shape)]

    def lower(self, builder: Builder, *operands: Value) -> Values:
        return super().lower(builder, builder.relayout(operands[0], "planar"))

    def expand(self, apply: Callable[..., Any], *operands: Any) -> Any:
        return functools.reduce(lambda values, step: apply(step, *values), self.steps, operands)


class NdimageOperator(Operator):
    is_bridged = False

    def register(self, name: str) -> None:
        """They are in `vkops.ndimage` alone."""


def call(operator: Operator, input: Any, options: tuple[Any, ...], out: Any) -> Any:
    """As for SciPy, a list is an array. A torch tensor comes back as one."""
    if isinstance(input, (list, tuple)):
        input = np.asarray(input)
    name, target = operator.name, out
    if arrays.is_torch(input) and input.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise ArgumentError(f"{name}: input requires a gradient, which this lacks; detach it")
    if arrays.is_torch(out):
        target = arrays.as_array(f"{name}: out", out)
    held = arrays.as_array(operator.labels[0], input) if arrays.is_torch(input) else input
    result = operator((held,), options, target)
    return arrays.in_kind_of(input, result) if out is None else out
