"""The checks that the `ndimage` functions share, and the steps around their resampling."""

from __future__ import annotations

import functools
import itertools
import math
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from vkops import dtypes
from vkops.calls import arrays
from vkops.calls.operator import Operator, Options
from vkops.calls.spec import Composite, Operand, Spec
from vkops.compiler.axes import Axis
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import Box
from vkops.compiler.expressions import Apply, AxisMap, Expression, Read, cast, reads
from vkops.compiler.passes import Axes
from vkops.compiler.spline_sampling import Affine, Sampler
from vkops.compiler.splines import REACH, Extension, prefilters
from vkops.compiler.stages import Value
from vkops.compiler.windows import identity
from vkops.dtypes import BOOL, FLOAT32, FLOAT64, DType, Shape
from vkops.errors import Argument, ArgumentError, ArgumentTypeError
from vkops.operators.common import arguments as check
from vkops.operators.common.filtering import WeightedSum
from vkops.operators.common.host_numbers import numbers_of
from vkops.operators.common.separable import Separable
from vkops.operators.ndimage.sampled import Sampled
from vkops.operators.tensor.elementwise import CAST
from vkops.operators.tensor.mapped import Mapped, check_operand, check_rank, number, placeholder
from vkops.operators.tensor.views import PAD

Mode = Literal["constant", "grid-constant", "nearest", "mirror", "reflect"]
_EXTENSIONS: dict[str, Extension] = {"constant": "mirror", "grid-constant": "nearest"}
# In these modes SciPy pads an array before it prefilters it, and then extends that in another way.
_PADDED_EXTENSIONS: dict[str, Extension] = {"nearest": "reflect", "grid-constant": "mirror"}
_PADDING = 12


def checked_mode(mode: Any) -> Mode:
    return check.choice("mode", "reflect" if mode == "grid-mirror" else mode, Mode)


class Method(NamedTuple):
    """A call's checked choices of how to interpolate, and of what lies past the edges."""

    order: int
    mode: Mode
    cval: float
    prefilters: bool
    votes: bool = False  # Each output is the label with the most linear weight.

    @classmethod
    def checked(cls, order: Any, mode: Any, cval: Any, prefilter: Any, labels: Any) -> Method:
        if check.integer("order", order, 0) not in (0, 1, 3):
            raise ArgumentError(Argument("order", order), " is not supported", fix="give 0, 1 or 3")
        mode, prefilters = checked_mode(mode), check.flag("prefilter", prefilter) and order == 3
        cval = cval if isinstance(cval, int) else check.number("cval", cval)
        if check.flag("labels", labels) and order:
            return cls(1, mode, cval, prefilters=False, votes=True)
        return cls(int(order), mode, cval, prefilters)

    @property
    def selects(self) -> bool:
        """Whether each output is one of the input's values, and not a blend of them."""
        return self.votes or self.order == 0

    @property
    def extension(self) -> Extension:
        """The rule by which taps past an edge find their cells.

        For grid-constant, the input has been padded so that its edges hold `cval`.
        """
        return _EXTENSIONS.get(self.mode, self.mode)  # type: ignore[arg-type]

    @property
    def blurs(self) -> bool:
        """Whether it changes even an axis that keeps its positions."""
        return self.order == 3 and not self.prefilters

    def fill(self, dtype: DType) -> Any:
        """Return `cval` as this type holds it.

        An integer is rounded and saturated, and NaN is 0.
        """
        if dtype.kind not in "iu":
            return bool(self.cval) if dtype == BOOL else self.cval
        limits, cval = np.iinfo(dtype), self.cval if self.cval == self.cval else 0
        cval = min(max(cval, limits.min), limits.max)
        return cval if isinstance(cval, int) else int(cval + math.copysign(0.5, cval))

    def padding(self, operand: Operand, widths: list[tuple[int, int]]) -> Spec:
        """Return the step that extends the last axes by these widths, as its mode does."""
        flat = [width for pair in reversed(widths) for width in pair]
        if self.mode == "nearest":
            return PAD.describe(operand, flat, "replicate", None)
        return PAD.describe(operand, flat, "constant", self.fill(operand.dtype))


def check_input(shape: Any) -> Shape:
    """Return the input's shape, if it has one to five axes and none is empty."""
    check_rank("input", shape := tuple(shape))
    if not shape or 0 in shape:
        raise ArgumentError(
            Argument("input"), f" has shape {shape}", fix="give one with axes, and none empty"
        )
    return shape


def checked_sizes(output_shape: Any) -> Shape:
    """Return `output_shape` as a tuple of integers."""
    if not check.is_sequence(output_shape):
        raise ArgumentTypeError(
            Argument("output_shape", output_shape),
            " is no sequence",
            fix="give a size for each axis",
        )
    return check.sizes_in("output_shape", output_shape)


def result_type(input: Operand, output: Any, method: Method) -> DType:
    """Check the input, and return the result's type, which is `output` or else the input's."""
    check_operand("input", input)
    check_input(input.shape)
    try:
        dtype = input.dtype if output is None else CAST.describe(input, output).results[0].dtype
    except ArgumentTypeError:
        known = ", ".join(map(dtypes.name_of, dtypes.MOVED))
        raise ArgumentTypeError(
            Argument("output", output), fix=f"give an array, or one of {known}"
        ) from None
    if dtype == BOOL and not method.selects:
        raise ArgumentTypeError(
            Argument("order", method.order),
            " cannot give bool",
            fix="give order=0, labels=True or output='float32'",
        )
    return dtype


def precision_of(input: Operand, result: Operand) -> DType:
    """Return the type of a call's sums: float64 if the result is that, or the input needs it."""
    return FLOAT64 if result.dtype == FLOAT64 else dtypes.float_for(input.dtype)


def destination(name: str, output: Any, out: Any) -> tuple[Any, Any]:
    """Return the result's type or None, and `out`. SciPy's `output` is a type or an array."""
    if not arrays.is_array_like(output):
        if output is None and arrays.is_torch(out):
            return out.dtype, out
        is_typed = output is None and isinstance(getattr(out, "dtype", None), np.dtype)
        return dtypes.native(out.dtype) if is_typed else output, out
    if out is not None:
        raise ArgumentError(f"{name}: output and out are both arrays", fix="give one")
    return destination(name, None, output)


def converted(term: Expression, dtype: DType) -> Expression:
    """Return the term in another type. SciPy rounds halves away from zero."""
    if dtype.kind not in "iu" or term.dtype.kind in "iub":
        return cast(term, dtype)
    real = FLOAT64 if term.dtype == FLOAT64 else FLOAT32
    term = cast(term, real)
    zero, down, up = (number("", x, real) for x in (0, -0.5, 0.5))
    half = Apply("WHERE", real, (Apply("LESS", BOOL, (term, zero)), down, up))
    return cast(Apply("ADD", real, (term, half)), dtype)


def together(passes: Sequence[Sequence[Axis]], sizes: Shape) -> list[Axes]:
    """Return steps that each take the next pass of every axis. `sizes` are those at the end."""
    return [
        tuple([axis or identity(size) for axis, size in zip(axes, sizes, strict=True)])
        for axes in itertools.zip_longest(*passes)
    ]


def check_changed(changed: Shape) -> None:
    if len(changed) > 3:
        raise ArgumentError(
            f"the axes {changed} all change, past the limit of three", fix="do it in two calls"
        )


@functools.lru_cache(64)
def places_of(rank: int, changed: Shape) -> tuple[Any, ...]:
    """Return the input's axis for each axis of the N×C planes, or None for an added axis."""
    order = list(range(rank))
    if changed and changed[0] < rank - 3:
        order.sort(key=changed.__contains__)
    spatial = rank - min(map(order.index, changed), default=rank - 1)
    return *[None] * (2 + spatial - rank), *order


@dataclass(frozen=True)
class Resampling(Composite):
    """A checked `ndimage` call, as a chain of steps.

    The axes that change become the last axes of N×C planes, and are moved back afterwards.
    """

    input: Operand
    result: Operand  # It may lack some first axes of the input, which then have a size of 1.
    changed: tuple[int, ...]
    method: Method

    @abstractmethod
    def resampling(self, operand: Operand, sizes: Shape) -> Iterator[Spec]:
        """Yield the steps from N×C planes to planes of `sizes`."""

    def check_limits(self) -> None:
        super().check_limits()
        check_changed(self.changed)

    @property
    def results(self) -> tuple[Operand, ...]:
        return (self.result,)

    @property
    def is_exact(self) -> bool:
        return self.method.selects

    @property
    def batched(self) -> bool:
        return len(self.input.shape) > 2

    @property
    def precision(self) -> DType:
        return precision_of(self.input, self.result)

    @property
    def reach(self) -> int:
        """How many cells its prefilter reads each way, or 0 if it has none."""
        return REACH[self.precision] * self.method.prefilters

    @property
    def places(self) -> tuple[Any, ...]:
        return places_of(len(self.input.shape), self.changed)

    @property
    def sampled(self) -> tuple[bool, ...]:
        """Whether each spatial axis of the planes changes."""
        return tuple([place in self.changed for place in self.places[2:]])

    def first_step(self) -> Spec:
        """Return the step that makes N×C planes of the input, in a type that the others read."""
        (shape, dtype), places = self.input, self.places
        # Filters read narrow types as they are, unless the input has to be padded with `cval`.
        is_read = dtype in dtypes.SAMPLED and self.precision == FLOAT32
        is_read &= self.method.mode != "grid-constant"
        working = self.result.dtype if self.is_exact else dtype if is_read else self.precision
        source = placeholder(self.input)
        read = Read(source, tuple(AxisMap(places.index(axis)) for axis in range(len(shape))))
        arranged = tuple(1 if place is None else shape[place] for place in places)
        return Mapped((source,), converted(read, working), arranged)

    @functools.cached_property
    def steps(self) -> list[Spec]:
        """All the steps, from the one that makes planes to the one that restores the axes."""
        places, missing = self.places, len(self.input.shape) - len(self.result.shape)
        sizes = tuple(((1,) * missing + self.result.shape)[place] for place in places[2:])
        steps = [self.first_step()]
        steps += self.resampling(steps[0].results[0], sizes) if self.changed else ()
        source = placeholder(steps[-1].results[0])
        axes = (AxisMap(None if a is None or a < missing else a - missing) for a in places)
        read = Read(source, tuple(axes))
        return [*steps, Mapped((source,), converted(read, self.result.dtype), self.result.shape)]

    def lower(self, builder: Builder, *operands: Value) -> Values:
        return super().lower(builder, *(builder.relayout(x, "planar") for x in operands))

    def expand(self, apply: Callable[..., Any], *operands: Any) -> Any:
        """Run each step on the last one's result. The step that samples gets the positions too."""
        values, *positions = operands
        for step in self.steps:
            (values,) = apply(step, values, *positions if isinstance(step, Sampled) else ())
        return (values,)

    def reads(self, box: Box) -> tuple[Box]:
        """Return what a box of the result needs of the input."""
        for step in reversed(self.steps):
            if isinstance(step, (Separable, Sampled)):
                box = step.reads(box)[0]
                continue
            assert isinstance(step, Mapped)
            if not (found := reads(step.expression)):  # All of the result is `cval`.
                return ((range(1),) * len(self.input.shape),)
            box = tuple(axis.span(box) for axis in found[0].map)
        return (box,)

    def sampling(self, operand: Operand, shape: Shape, affine: Affine | None) -> Iterator[Spec]:
        """Yield the steps that sample a spline. Without `affine`, an operand says where."""
        method, sampled, margin = self.method, self.sampled, 0
        if method.prefilters:
            if method.mode in _PADDED_EXTENSIONS:
                yield (
                    step := method.padding(operand, [(_PADDING * x, _PADDING * x) for x in sampled])
                )
                operand, margin = step.results[0], _PADDING
            extension = _PADDED_EXTENSIONS.get(method.mode, method.extension)
            sides = zip(operand.shape[2:], sampled, strict=True)
            passes = [prefilters(size, 0, extension, self.precision) * x for size, x in sides]
            for axes in together(passes, operand.shape[2:]):
                yield (step := WeightedSum(operand.shape[:2], axes, self.precision))
            operand = step.results[0]
        if method.mode == "grid-constant":
            yield (step := method.padding(operand, [(int(x), int(x)) for x in sampled]))
            operand, margin = step.results[0], margin + 1
        # The kernel itself rounds float32 sums to the result's type.
        can_round = self.precision == FLOAT32 and self.result.dtype in dtypes.SAMPLED
        dtype = self.result.dtype if self.is_exact or can_round else self.precision
        fill, fills = number("cval", method.fill(dtype), dtype).bits, method.mode == "constant"
        sampler = Sampler(
            sampled, method.order, method.extension, margin, fill, fills, method.votes
        )
        yield Sampled(operand, Operand(shape, dtype), sampler, affine)


class NdimageOperator(Operator):
    """The base class of the operators of `vkops.ndimage`."""

    is_bridged = False

    def register(self, name: str) -> None:
        """Do nothing, since these operators are in `vkops.ndimage` and not in `vkops`."""

    def accepted(self, given: Any, position: int = 0) -> Any:
        """Return an operand as the engine takes it. As for SciPy, a list is an array."""
        label, is_torch = self.labels[position], arrays.is_torch(given)
        if isinstance(given, (list, tuple)):
            return numbers_of(label, given, dtype=None)
        if is_torch and given.requires_grad and sys.modules["torch"].is_grad_enabled():
            raise ArgumentError(
                Argument(label), " requires a gradient, which this lacks", fix="detach it"
            )
        return given if hasattr(given, "shape") and not is_torch else arrays.as_array(label, given)

    def run(self, input: Any, operands: tuple[Any, ...], options: Options, out: Any) -> Any:
        """Make a call on accepted operands. The result is a torch tensor if `input` is one."""
        target = arrays.as_array(f"{self.name}: out", out) if arrays.is_torch(out) else out
        result = self(operands, options, target)
        return arrays.in_kind_of(input, result) if out is None else out
