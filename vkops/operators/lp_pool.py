"""`lp_pool1d`, `lp_pool2d` and `lp_pool3d`: a power, an average and a root."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from vkops import dtypes
from vkops.calls.operator import Operator, Options, Sample, Saved
from vkops.calls.options import Option
from vkops.calls.spec import Composite, Operand, Spec
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import Box
from vkops.compiler.expressions import Apply, Expression, Read, cast
from vkops.compiler.windows import identity
from vkops.dtypes import (
    BOOL,
    FLOAT32,
    FLOATS32,
    Array,
    DType,
    Shape,
)
from vkops.errors import Argument, ArgumentError
from vkops.operators.average.fixed import AVG_POOL
from vkops.operators.average.spec import Average
from vkops.operators.common import arguments as check, draws, windows
from vkops.operators.common.linear import check_gradient
from vkops.operators.common.separable import Descs, Separable
from vkops.operators.common.spatial import Spatial
from vkops.operators.common.types import HostArray, Sizes, T
from vkops.operators.maximum.fixed import MAX_POOL
from vkops.operators.maximum.spec import Maximum
from vkops.operators.tensor.mapped import add_pointwise, number


class Power(NamedTuple):
    """The function `coefficient * (scale * x) ** exponent`, with its cases for `x <= 0`."""

    exponent: float
    coefficient: float
    scale: float
    of_negative: float  # For a negative `x`, the power of its magnitude is multiplied by this.
    of_zero: float

    @classmethod
    def of(cls, exponent: float, scale: float = 1.0) -> Power:
        of_negative = (-1.0) ** exponent if exponent.is_integer() else math.nan
        return cls(exponent, 1.0, scale, of_negative, 0.0 if exponent > 0 else math.inf)

    def derivative(self) -> Power:
        exponent = self.exponent - 1
        of_zero = 0.0 if exponent > 0 or self.exponent == 0 else math.inf if exponent else 1.0
        coefficient = self.coefficient * self.exponent * self.scale
        if not coefficient:  # The general form would give 0 times infinity for a small `x`.
            return Power(0.0, 0.0, 1.0, 1.0, 0.0)
        # The function is then `abs`, whose slope at 0 is taken to be 0.
        kink = self.exponent == 1 and self.of_negative == 1
        return Power(exponent, coefficient, self.scale, -self.of_negative, 0.0 if kink else of_zero)

    def expression(self, x: Expression) -> Expression:
        def constant(value: float) -> Expression:
            return number("a power", value, FLOAT32)

        def times(term: Expression, factor: float) -> Expression:
            return term if factor == 1 else Apply("MULTIPLY", FLOAT32, (term, constant(factor)))

        x = times(x, self.scale)
        raised = Apply("POWER", FLOAT32, (x, constant(self.exponent), constant(self.of_negative)))
        if self.of_zero != (0 if self.exponent > 0 else math.inf if self.exponent else 1):
            is_zero = Apply("EQUAL", BOOL, (x, constant(0)))
            raised = Apply("WHERE", FLOAT32, (is_zero, constant(self.of_zero), raised))
        return times(raised, self.coefficient)


@dataclass(frozen=True)
class _Raised(Separable):
    """A power of the first operand, times the second if there is one."""

    power: Power
    is_exact = False

    @classmethod
    def of(cls, shape: Shape, rank: int, dtype: DType, power: Power) -> _Raised:
        return cls(shape[:-rank], tuple(map(identity, shape[-rank:])), dtype, power)

    def stages(self, builder: Builder, sources: Values, results: Descs) -> Values:
        x, *factors = (cast(Read.whole(source), FLOAT32) for source in sources)
        whole = self.power.expression(x)
        for factor in factors:
            whole = Apply("MULTIPLY", FLOAT32, (whole, factor))
        return (add_pointwise(builder, cast(whole, self.dtype), results[0]),)

    def compute(self, values: Array, /, *factors: Array) -> tuple[Array, ...]:
        exponent, coefficient, scale, of_negative, of_zero = self.power
        x = values.astype(np.float64)
        raised = np.abs(x * scale) ** exponent * np.where(x < 0, of_negative, 1)
        return (math.prod(factors, start=coefficient * np.where(x == 0, of_zero, raised)),)


@dataclass(frozen=True)
class _LpPooled(Composite):
    input: Operand
    inner: Power
    pool: Average | Maximum  # It pools in float32.
    outer: Power
    dtype: DType
    is_exact = False

    @property
    def results(self) -> tuple[Operand, ...]:
        return (Operand(self.pool.shape, self.dtype),)

    @property
    def batched(self) -> bool:
        return self.pool.batched

    @property
    def slope(self) -> Power:
        """The root's derivative, which PyTorch takes to be 0 where a window's sum is 0."""
        slope = self.outer.derivative()
        return slope if isinstance(self.pool, Maximum) else slope._replace(of_zero=0.0)

    def reads(self, box: Box) -> tuple[Box, ...]:
        return self.pool.reads(box)

    def raised(self, shape: Shape, power: Power, dtype: DType = FLOAT32) -> _Raised:
        return _Raised.of(shape, len(self.pool.axes), dtype, power)

    def expand(self, apply: Callable[..., Any], *operands: Any) -> Any:
        pooled = apply(self.pool, *apply(self.raised(self.input.shape, self.inner), *operands))
        return apply(self.raised(self.pool.shape, self.outer, self.dtype), *pooled)


@dataclass(frozen=True)
class _LpGradient(_LpPooled):
    @property
    def results(self) -> tuple[Operand, ...]:
        return (Operand(self.input.shape, self.dtype),)

    def expand(self, apply: Callable[..., Any], *operands: Any) -> Any:
        (gradient, x), pool, shape = operands, self.pool, self.input.shape
        pool = replace(pool, returns_indices=True) if isinstance(pool, Maximum) else pool
        pooled, *indices = apply(pool, *apply(self.raised(shape, self.inner), x))
        scaled = apply(self.raised(pool.shape, self.slope), pooled, gradient)
        spread = apply(pool.transposed(FLOAT32), *scaled, *indices)
        return apply(self.raised(shape, self.inner.derivative(), self.dtype), x, *spread)


class _TimesPower(Operator):
    """The operator `factor * power(input)`. Its derivatives are of the same kind, to any order."""

    operands = ("input", "factor")
    options = (Option("power", float, is_list=True), Option("like_input", bool))

    def describe(
        self, input: Operand, factor: Operand, power: Sequence[float], like_input: bool
    ) -> Spec:
        dtype = dtypes.result_type(input.dtype, FLOATS32) if like_input else FLOAT32
        return _Raised.of(input.shape, max(len(input.shape) - 2, 1), dtype, Power(*power))

    def vjp(self, gradient: Any, saved: Saved) -> tuple[Any, ...]:
        (x, factor), power = saved.tensors, Power(*saved.options[0])
        product = _times(Power.of(1.0), factor, gradient)
        return _times(power.derivative(), x, product), _times(power, x, gradient)

    def jvp(self, tangents: tuple[Any, ...], saved: Saved) -> Any:
        return sum(self.vjp(tangent, saved)[n] for n, tangent in enumerate(tangents))


_TIMES_POWER = _TimesPower("times_power").internal()


def _times(power: Power, x: Any, factor: Any, like_input: bool = False) -> Any:
    return _TIMES_POWER((x, factor), (list(power), like_input))


class _LpBackward(Spatial):
    operands = ("grad_output", "input")

    def __init__(self, forward: _LpPool) -> None:
        super().__init__(f"grad.{forward.name}", forward.rank)
        self._forward = forward

    def describe(self, grad_output: Operand, input: Operand, *options: Any) -> Spec:
        spec = self._forward.describe(input, *options)
        dtype = check_gradient(grad_output, spec.pool.shape, FLOATS32)
        return _LpGradient(input, spec.inner, spec.pool, spec.outer, dtype)


class _LpPool(Spatial):
    rank: int
    backward: _LpBackward

    def __init__(self, rank: int) -> None:
        super().__init__(f"lp_pool{rank}d", rank)
        self.backward = _LpBackward(self)

    def describe(
        self,
        input: Operand,
        norm_type: float,
        kernel_size: Sizes,
        stride: Sizes | None,
        ceil_mode: bool,
    ) -> _LpPooled:
        dtype, p = dtypes.result_type(input.dtype, FLOATS32), check.number("norm_type", norm_type)
        if p == 0 or math.isnan(p):
            raise ArgumentError(
                Argument("norm_type", norm_type), " has no root", fix="give another number"
            )
        powers, window = Operand(input.shape, FLOAT32), (kernel_size, stride, 0)
        if math.isinf(p):
            sign = math.copysign(1, p)
            largest: Any = MAX_POOL[self.rank].describe(powers, *window, 1, ceil_mode)
            magnitude, same = Power(1.0, sign, 1.0, 1.0, 0.0), Power(1.0, sign, 1.0, -1.0, 0.0)
            return _LpPooled(input, magnitude, largest, same, dtype)
        mean = AVG_POOL[self.rank].describe(powers, *window, ceil_mode, True)
        cells = math.prod(check.integers("kernel_size", kernel_size, self.rank, 1, spread=True))
        return _LpPooled(input, Power.of(p), mean, Power.of(1 / p, cells), dtype)

    def _chain(self, saved: Saved) -> tuple[_LpPooled, Any, Operator, Saved]:
        """Redo the forward steps as calls that can be differentiated again, for the chain rule.

        It returns the `Spec`, the pooled powers, the pooling operator and what that operator saves.
        """
        (x,), (_, kernel_size, stride, ceil_mode) = saved.tensors, saved.options
        spec = self.describe(Operand(tuple(x.shape), FLOAT32), *saved.options)
        powers, window = (
            _times(spec.inner, x, x.new_ones(()).expand_as(x)),
            (kernel_size, stride, 0),
        )
        if isinstance(spec.pool, Maximum):
            options: Options = (*window, 1, ceil_mode, True)
            pooled, indices = MAX_POOL[self.rank]((powers,), options)
            return spec, pooled, MAX_POOL[self.rank], Saved((indices,), saved.shapes, options)
        pool = AVG_POOL[self.rank]
        options = (*window, ceil_mode, True, None)[: len(pool.options)]
        return spec, pool((powers,), options), pool, Saved((), saved.shapes, options)

    def vjp(self, gradient: Any, saved: Saved) -> tuple[Any, ...]:
        spec, pooled, pool, kept = self._chain(saved)
        (spread,) = pool.vjp(_times(spec.slope, pooled, gradient), kept)
        return (_times(spec.inner.derivative(), saved.tensors[0], spread, like_input=True),)

    def jvp(self, tangents: tuple[Any, ...], saved: Saved) -> Any:
        spec, pooled, pool, kept = self._chain(saved)
        gathered = pool.jvp((_times(spec.inner.derivative(), saved.tensors[0], tangents[0]),), kept)
        return _times(spec.slope, pooled, gathered).to(tangents[0].dtype)

    def autocasts(self, ndim: int, options: Options) -> bool:
        return self.rank == 3

    def samples(self) -> list[Sample]:
        options = {"norm_type": 2 * self.rank, "kernel_size": 3, "stride": 2, "ceil_mode": True}
        return [Sample(self.rank, FLOATS32, options)]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        window = windows.draw_window(rng, sizes) | draws.flags(rng, "ceil_mode")
        del window["padding"]
        # An odd power's sum may cancel, and its root then magnifies the rounding.
        return window | {"norm_type": draws.pick(rng, (2, 2, 4, math.inf, -math.inf))}

    def forward(
        self,
        input: T | HostArray,
        norm_type: float,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        ceil_mode: bool = False,
        *,
        channel_axis: int | None = None,
        out: T | None = None,
    ) -> T:
        """Return the p-norm of each sliding window, where p is `norm_type`.

        `input` is (N, C, H, W), (C, H, W) or (H, W). If its channels are elsewhere, as a
        photograph's are, `channel_axis` says where. It holds float32, float16 or bfloat16, and the
        result has the same axes and type.

        A window that `ceil_mode` cuts short counts as a whole one of the same mean. An infinite
        `norm_type` takes the largest magnitude, and its negative the smallest.

        The norm is the p-th root of the sum of p-th powers. `stride` defaults to `kernel_size`.

        >>> x = np.zeros((1, 3, 8, 8), "float32")
        >>> vkops.lp_pool2d(x, 2, kernel_size=2).shape
        (1, 3, 4, 4)
        """
        return self.call((input,), (norm_type, kernel_size, stride, ceil_mode), out, channel_axis)

    def gradient(
        self,
        grad_output: T | HostArray,
        input: T | HostArray,
        norm_type: float,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        ceil_mode: bool = False,
        *,
        channel_axis: int | None = None,
        out: T | None = None,
    ) -> T:
        """Return the gradient of `lp_pool2d` with respect to its input.

        `grad_output` has the result's shape, and is of float32, float16 or bfloat16. After it come
        the forward call's arguments, with the input's values. The gradient has the input's shape
        and `grad_output`'s type.

        >>> grad_output, x = np.ones((1, 3, 4, 4), "float32"), np.ones((1, 3, 8, 8), "float32")
        >>> vkops.grad.lp_pool2d(grad_output, x, 2, kernel_size=2).shape
        (1, 3, 8, 8)
        """
        options = norm_type, kernel_size, stride, ceil_mode
        return self.backward.call((grad_output, input), options, out, channel_axis)


LP_POOL = {rank: _LpPool(rank) for rank in (1, 2, 3)}
lp_pool1d = LP_POOL[1].public(LP_POOL[1].forward)
lp_pool2d = LP_POOL[2].public(LP_POOL[2].forward)
lp_pool3d = LP_POOL[3].public(LP_POOL[3].forward)
lp_pool1d_backward = LP_POOL[1].backward.public(LP_POOL[1].gradient)
lp_pool2d_backward = LP_POOL[2].backward.public(LP_POOL[2].gradient)
lp_pool3d_backward = LP_POOL[3].backward.public(LP_POOL[3].gradient)
