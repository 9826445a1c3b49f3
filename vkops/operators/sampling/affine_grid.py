"""`affine_grid`, which makes a sampling grid from matrices, and its backward pass."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkops import dtypes
from vkops.calls.operator import Sample
from vkops.calls.spec import Composite, Operand, Spec
from vkops.compiler.axes import Axis
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import Box, Region, TensorDesc, as_dhw, corner_of
from vkops.compiler.stages import Stage, Value
from vkops.dtypes import FLOATS32, Array, DType, Shape, arange
from vkops.errors import Argument, ArgumentError
from vkops.operators.common import arguments as check, draws, numerics, planes
from vkops.operators.common.filtering import WeightedSum
from vkops.operators.common.linear import Linear
from vkops.operators.common.types import ArrayOrShape, HostArray, T
from vkops.operators.tensor.cat import CAT
from vkops.operators.tensor.views import INDEX, PERMUTE

_LONGEST = 1 << 29


def base_points(positions: Array, size: int, aligned: bool) -> Array:
    """Return positions along an axis as coordinates that go from -1 to 1 across it."""
    return (2 * positions + 1 - size).astype(np.float32) / np.float32(max(size - aligned, 1))


@dataclass(frozen=True, eq=False)
class AffinePoints(Stage):
    """The stage that makes a grid from matrices."""

    aligned: bool
    kind = "affine_grid"

    def reads(self, box: Box) -> tuple[Box, ...]:
        return ((box[0], *self.sources[0].desc.whole[1:]),)

    def covering(self, box: Box) -> Box:
        return *box[:-1], self.results[0].desc.whole[-1]

    def settings(self, pixels: Box) -> dict[str, Any]:
        whole = as_dhw(self.results[0].desc.shape[1:-1], 1)
        return {"AFFINE_ALIGNED": self.aligned, "whole": whole, "corner": corner_of(pixels)}

    def parameters(self, regions: Sequence[Region]) -> dict[str, Any]:
        return self.settings(regions[-1].box[1:-1])


@dataclass(frozen=True)
class _AffineGrid(Spec):
    shape: Shape
    dtype: DType
    aligned: bool
    is_exact, batched, may_fuse_away = False, False, True

    @property
    def results(self) -> tuple[Operand, ...]:
        return (Operand(self.shape, self.dtype),)

    @property
    def gain(self) -> float:
        return math.prod(self.shape[1:-1]) ** 0.5

    def lower(self, builder: Builder, *operands: Value) -> Values:
        desc, theta = (
            TensorDesc(self.shape, self.dtype, "planar", True),
            planes.planar(builder, *operands),
        )
        return builder.add(AffinePoints, (theta,), [desc], self.aligned)

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        theta, sizes = numerics.decode(operands[0], self.dtype).astype(np.float32), self.shape[1:-1]
        columns = theta.reshape(len(theta), *[1] * len(sizes), *theta.shape[1:])
        total = np.zeros(self.shape, np.float32)
        for k, size in enumerate(reversed(sizes)):
            base = base_points(arange(size), size, self.aligned)
            total += base.reshape(-1, *[1] * (k + 1)) * columns[..., k]
        return (numerics.encode(total + columns[..., -1], self.dtype),)

    def transposed(self, dtype: DType) -> Spec:
        return _AffineGradient(self.shape, dtype, self.aligned)


@dataclass(frozen=True)
class _Moment(Axis):
    """The sum along an axis, weighted by its base points if it `leans`."""

    leans: bool
    aligned: bool

    def windows(self, outputs: Array) -> tuple[Array, Array]:
        return np.zeros_like(outputs), np.full_like(outputs, self.size_in)

    def weights(self, outputs: Array, taps: Array) -> Array:
        ones = super().weights(outputs, taps)
        return ones * base_points(taps, self.size_in, self.aligned) if self.leans else ones


@dataclass(frozen=True)
class _AffineGradient(Composite):
    """The backward pass, in which each column of the matrices is one moment of the gradient."""

    shape: Shape
    dtype: DType
    aligned: bool
    is_exact = False

    @property
    def results(self) -> tuple[Operand, ...]:
        return (Operand((self.shape[0], self.shape[-1], self.shape[-1] + 1), self.dtype),)

    def expand(self, apply: Callable[..., Any], *operands: Any) -> Any:
        batch, *sizes, rank = self.shape
        held = Operand(self.shape, getattr(operands[0], "desc", operands[0]).dtype)
        moved = apply(PERMUTE.describe(held, (0, rank + 1, *range(1, rank + 1))), *operands)
        columns = []
        for leaning in range(rank - 1, -2, -1):
            axes = tuple(_Moment(n, 1, a == leaning, self.aligned) for a, n in enumerate(sizes))
            moment = WeightedSum((batch, rank), axes, self.dtype)
            columns += apply(moment, *moved)
        joined = CAT.describe(*moment.results * (rank + 1), -1)
        key = (..., *[0] * (rank - 1), slice(None))
        return apply(INDEX.describe(joined.results[0], key), *apply(joined, *columns))


class _AffineGridOperator(Linear):
    operands = ("theta",)
    is_command = folds_batch = False
    gradient_types = FLOATS32

    def describe(self, theta: Operand, size: Sequence[int], align_corners: bool | None) -> Spec:
        dtype = dtypes.result_type(theta.dtype, FLOATS32, "theta")
        if not check.is_sequence(size) or len(size) not in (4, 5):
            raise ArgumentError(Argument("size", size), fix="give (N, C, H, W) or (N, C, D, H, W)")
        batch, _, *sizes = (
            check.integer("size", n, min(a, 1), _LONGEST) for a, n in enumerate(size)
        )
        if tuple(theta.shape) != (wanted := (batch, len(sizes), len(sizes) + 1)):
            raise ArgumentError(
                Argument("theta"),
                f" has shape {theta.shape} for size={tuple(size)}",
                fix=f"give one of shape {wanted}",
            )
        aligned = check.flag("align_corners", align_corners)
        return _AffineGrid((batch, *sizes, len(sizes)), dtype, aligned)

    def samples(self) -> list[Sample]:
        return [Sample(rank, FLOATS32, {"align_corners": rank == 3}) for rank in (2, 3)]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        return draws.flags(rng, "align_corners")

    def call_on(
        self, x: Array, options: dict[str, Any]
    ) -> tuple[tuple[Array, ...], dict[str, Any]]:
        return (np.resize(x, (len(x), x.ndim - 2, x.ndim - 1)),), options | {"size": x.shape}


AFFINE_GRID = _AffineGridOperator("affine_grid", None)


@AFFINE_GRID.public
def affine_grid(
    theta: T | HostArray,
    size: Sequence[int],
    align_corners: bool | None = None,
    *,
    out: T | None = None,
) -> T:
    """Return the grid at which `grid_sample` applies an affine map to each image.

    `theta` is (N, 2, 3) for a `size` of (N, C, H, W), or (N, 3, 4) for (N, C, D, H, W), of float32,
    float16 or bfloat16. The result is (N, H, W, 2) or (N, D, H, W, 3), of the same type. In
    `compile`, a grid that only `grid_sample` reads is never stored.

    With `align_corners`, -1 and 1 are the centres of the corner pixels. By default they are those
    pixels' outer edges. Give `grid_sample` the same value.

    >>> vkops.affine_grid(np.eye(2, 3, dtype="float32")[None], (1, 1, 1, 2)).tolist()
    [[[[-0.5, 0.0], [0.5, 0.0]]]]
    """
    return AFFINE_GRID((theta,), (size, align_corners), out)


@AFFINE_GRID.backward.public
def affine_grid_backward(
    grad_output: T | HostArray,
    theta: ArrayOrShape,
    size: Sequence[int],
    align_corners: bool | None = None,
    *,
    out: T | None = None,
) -> T:
    """Return the gradient of `affine_grid` with respect to `theta`, which may be just its shape.

    `grad_output` has the grid's shape, and is of float32, float16 or bfloat16, as the result is.

    >>> vkops.grad.affine_grid(np.ones((1, 4, 5, 2), "float32"), (1, 2, 3), (1, 1, 4, 5)).shape
    (1, 2, 3)
    """
    options = check.shape_of("theta", theta), size, align_corners
    return AFFINE_GRID.backward((grad_output,), options, out)
