"""`grid_sample`, which samples images at a grid of points, and its backward pass."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from vkops import dtypes
from vkops.calls.operator import Operator, Options, Sample, Saved
from vkops.calls.options import Option
from vkops.calls.spec import Operand, Spec
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import TensorDesc
from vkops.compiler.stages import Value
from vkops.dtypes import FLOAT32, FLOATS32, SAMPLED, Array, DType, Shape, arange
from vkops.errors import Argument, ArgumentError
from vkops.operators.common import arguments as check, draws, numerics, planes
from vkops.operators.common.linear import check_gradient
from vkops.operators.common.scatter import scattered
from vkops.operators.common.types import HostArray, T
from vkops.operators.sampling.affine_grid import AffinePoints
from vkops.operators.sampling.coordinates import TAPS, Mode, Padding, SamplingRule
from vkops.operators.sampling.stages import AffineSampling, GridScattering, Sampling, Slopes

_FIX = "cut it into parts, or use compile on grid_sample(x, affine_grid(...)), which streams"


def _decoded(x: Array) -> Array:
    return numerics.decode(x, planes.coordinate_type(x.dtype))


@dataclass(frozen=True)
class _Sampled(Spec):
    input: Shape
    points: Shape  # These are the grid's spatial sizes.
    dtype: DType
    rule: SamplingRule

    @property
    def shape(self) -> Shape:
        return *self.input[:2], *self.points

    @property
    def results(self) -> tuple[Operand, ...]:
        return (Operand(self.shape, self.dtype),)

    @property
    def is_exact(self) -> bool:
        return self.rule.mode == "nearest"

    @property
    def gain(self) -> float:
        return max(self.input[2:]) * self.input[1] ** 0.5

    def lower(self, builder: Builder, *operands: Value) -> Values:
        (x, grid), limit = operands, builder.limits.binding_bytes
        wanted = x.desc._replace(shape=self.shape, dtype=self.dtype, batched=True)
        like, origin = wanted, builder.origin(grid)
        kind: type[Sampling] = AffineSampling
        if isinstance(origin, AffinePoints):
            index_source, details = origin.sources[0], [origin]
        else:
            planes.check_plane(self.input[2:], self.dtype, limit, _FIX)
            like = planes.bindable(wanted._replace(shape=self.input), limit)
            kind, index_source, details = Sampling, planes.coordinates(builder, grid), []
        sources = planes.arranged(builder, x, like), index_source
        descs = builder.holdable(like._replace(shape=self.shape))
        (result,) = builder.add(kind, sources, descs, self.rule, *details)
        return (builder.convert(result, wanted),)

    def taps(
        self, grid: Array
    ) -> Iterator[tuple[tuple[Array, ...], Array, list[Array], list[Array]]]:
        """Yield each tap's channels-last index, whether it is inside, its weights and slopes."""
        rank, coordinates = len(self.points), _decoded(grid)
        axes = [self.rule.taps(coordinates[..., -1 - a], n) for a, n in enumerate(self.input[2:])]
        images = arange(len(grid)).reshape(-1, *[1] * rank)
        for numbers in itertools.product(range(TAPS[self.rule.mode]), repeat=rank):
            at, live, weights, slopes = (
                [column[..., k] for column, k in zip(columns, numbers, strict=True)]
                for columns in zip(*axes, strict=True)
            )
            yield (images, *at), np.all(live, axis=0)[..., None], weights, slopes

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        x, total = np.moveaxis(_decoded(operands[0]), 1, -1), np.zeros(())
        for at, live, weights, _ in self.taps(operands[1]):
            values = np.where(live, x[at], x.dtype.type(0))
            total = values if self.is_exact else total + values * np.prod(weights, 0)[..., None]
        return (numerics.encode(np.moveaxis(total, -1, 1), self.dtype),)


@dataclass(frozen=True)
class _Gradients(Spec):
    forward: _Sampled
    dtype: DType
    grid: Operand
    wanted: tuple[int, ...]  # Here 0 is the input's gradient, and 1 is the grid's.
    is_exact = False

    @property
    def results(self) -> tuple[Operand, ...]:
        return tuple((Operand(self.forward.input, self.dtype), self.grid)[n] for n in self.wanted)

    def lower(self, builder: Builder, *operands: Value) -> Values:
        (gradient, x, grid), rule = operands, self.forward.rule
        wanted = gradient.desc._replace(shape=self.forward.input, dtype=self.dtype, batched=True)
        like = planes.bindable(
            wanted.in_buffer()._replace(dtype=FLOAT32), builder.limits.binding_bytes
        )
        like, slopes = like._replace(dtype=self.dtype), TensorDesc(*self.grid, "planar", True)
        gradient, grid = planes.arranged(builder, gradient, like), planes.coordinates(builder, grid)
        spread = scattered(
            builder, GridScattering, (gradient, grid), like, len(like.shape) - 2, rule
        )
        if rule.mode == "nearest" or not gradient.desc.nbytes:
            moved = builder.zeros(slopes)
        else:
            sources = planes.arranged(builder, x, like), grid, gradient
            (moved,) = builder.add(Slopes, sources, [slopes._replace(dtype=FLOAT32)], rule)
        found = builder.convert(spread, wanted), planes.cast(builder, moved, slopes.dtype)
        return tuple(found[n] for n in self.wanted)

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        gradient, x = (np.moveaxis(_decoded(v), 1, -1).astype(float) for v in operands[:2])
        spread, moved = np.zeros(x.shape), np.zeros(self.grid.shape)
        for at, live, weights, slopes in self.forward.taps(operands[2]):
            np.add.at(spread, at, np.where(live, gradient * np.prod(weights, 0)[..., None], 0))
            product = (np.where(live, x[at], 0) * gradient).sum(-1)
            for a, slope in enumerate(slopes) if not self.forward.is_exact else ():
                moved[..., -1 - a] += product * math.prod([*weights[:a], slope, *weights[a + 1 :]])
        found = np.moveaxis(spread, -1, 1), moved
        pairs = zip(self.wanted, self.results, strict=True)
        return tuple(numerics.encode(found[n], result.dtype) for n, result in pairs)


class _Backward(Operator):
    operands = ("grad_output", "input", "grid")

    def __init__(self, name: str, *wanted: int) -> None:
        super().__init__(name)
        self.result_count, self._wanted = len(wanted), wanted

    def describe(self, grad_output: Operand, input: Operand, grid: Operand, *options: Any) -> Spec:
        forward = GRID_SAMPLE.describe(input, grid, *options)
        dtype = check_gradient(grad_output, forward.shape, FLOATS32)
        return _Gradients(forward, dtype, grid, self._wanted)


class _OneGradient(_Backward):
    """A backward pass that computes only one of the two gradients, for autograd."""

    options = (
        Option("mode", str),
        Option("padding_mode", str),
        Option("aligned", bool, False, True),
    )


_ONE_GRADIENT = [
    _OneGradient(f"grid_sample_{name}_backward", n).internal()
    for n, name in enumerate(("input", "grid"))
]


class _GridSample(Operator):
    operands = ("input", "grid")
    leading, is_command = None, False
    backward: _Backward = _Backward("grad.grid_sample", 0, 1)

    def describe(
        self, input: Operand, grid: Operand, mode: Mode, padding: Padding, aligned: bool | None
    ) -> _Sampled:
        dtype, rank = dtypes.result_type(input.dtype, SAMPLED), len(input.shape) - 2
        dtypes.result_type(grid.dtype, dtypes.FLOATS, "grid")
        if rank not in (2, 3) or any(size == 0 for size in input.shape[2:]):
            raise ArgumentError(
                Argument("input"),
                f" has shape {input.shape}",
                fix="give (N, C, H, W) or (N, C, D, H, W), with pixels",
            )
        if len(grid.shape) != rank + 2 or grid.shape[-1] != rank or grid.shape[0] != input.shape[0]:
            raise ArgumentError(
                Argument("grid"),
                f" has shape {grid.shape} for an input of {input.shape}",
                fix=f"give one of ({input.shape[0]}, {', '.join('DHW'[-rank:])}, {rank}), with x"
                " first in a point",
            )
        if mode == "bicubic" and rank == 3:
            raise ArgumentError("mode='bicubic' takes images, not volumes", fix="give 'bilinear'")
        modes = check.choice("mode", mode, Mode), check.choice("padding_mode", padding, Padding)
        rule = SamplingRule(*modes, check.flag("align_corners", aligned))
        return _Sampled(input.shape, grid.shape[1:-1], dtype, rule)

    def vjp(self, gradient: Any, saved: Saved) -> tuple[Any, ...]:
        operands = gradient, *saved.tensors
        pairs = zip(_ONE_GRADIENT, saved.needs, strict=False)
        return tuple(one(operands, saved.options) if needs else None for one, needs in pairs)

    def autocasts(self, ndim: int, options: Options) -> bool:
        return True

    def samples(self) -> list[Sample]:
        return [
            Sample(2, SAMPLED, {"mode": "bicubic", "padding_mode": "reflection"}),
            Sample(2, SAMPLED, {"mode": "nearest", "padding_mode": "border"}),
            Sample(3, SAMPLED, {"mode": "bilinear", "align_corners": True}),
        ]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        mode, padding = (draws.pick(rng, get_args(choices)) for choices in (Mode, Padding))
        return {"mode": mode, "padding_mode": padding} | draws.flags(rng, "align_corners")

    def call_on(
        self, x: Array, options: dict[str, Any]
    ) -> tuple[tuple[Array, ...], dict[str, Any]]:
        shape = len(x), *(n + 1 for n in x.shape[:1:-1]), x.ndim - 2
        grid = np.random.default_rng(x.size).uniform(-1.5, 1.5, shape)
        return (x, grid.astype(np.float32)), {"align_corners": False} | options


GRID_SAMPLE = _GridSample("grid_sample")


@GRID_SAMPLE.public
def grid_sample(
    input: T | HostArray,
    grid: T | HostArray,
    mode: Mode = "bilinear",
    padding_mode: Padding = "zeros",
    align_corners: bool | None = None,
    *,
    out: T | None = None,
) -> T:
    """Return each image sampled at a grid of points, whose coordinates go from -1 to 1 across it.

    `input` is (N, C, H, W) with a `grid` of (N, H', W', 2), or (N, C, D, H, W) with one of
    (N, D', H', W', 3). A point is (x, y) or (x, y, z). The result is (N, C, H', W') or
    (N, C, D', H', W'), of the input's type: a float, or an 8- or 16-bit integer.

    A coordinate is first clamped to ±2**24, and a NaN counts as the lowest.

    `mode` is "bilinear", "nearest" or, for images, "bicubic". Outside the input there are zeros,
    unless `padding_mode` is "border" or "reflection". With `align_corners`, -1 and 1 are the
    centres of the corner pixels. By default they are those pixels' outer edges.

    >>> row = np.array([[[[10, 20, 30, 40]]]], "float32")
    >>> vkops.grid_sample(row, np.array([[[[-1, 0], [0, 0]]]], "float32")).tolist()
    [[[[5.0, 25.0]]]]
    """
    return GRID_SAMPLE((input, grid), (mode, padding_mode, align_corners), out)


@GRID_SAMPLE.backward.public
def grid_sample_backward(
    grad_output: T | HostArray,
    input: T | HostArray,
    grid: T | HostArray,
    mode: Mode = "bilinear",
    padding_mode: Padding = "zeros",
    align_corners: bool | None = None,
    *,
    out: tuple[T, T] | None = None,
) -> tuple[T, T]:
    """Return the gradients of `grid_sample` with respect to its input and its grid.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16. The first gradient
    has its type, and the second the grid's. `compile` computes only those that are used. Their bits
    repeat on every run.

    >>> x, grid = np.ones((1, 3, 8, 8), "float32"), np.zeros((1, 4, 4, 2), "float32")
    >>> [g.shape for g in vkops.grad.grid_sample(x[..., :4, :4], x, grid)]
    [(1, 3, 8, 8), (1, 4, 4, 2)]
    """
    return GRID_SAMPLE.backward(
        (grad_output, input, grid), (mode, padding_mode, align_corners), out
    )
