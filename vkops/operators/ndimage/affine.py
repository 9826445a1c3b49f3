"""`ndimage.affine_transform`, and the zoom of labels, which samples in the same way."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkops.calls.spec import Operand, Spec
from vkops.compiler.builder import Builder, Values
from vkops.compiler.splines import Affine, AffineSampling, Extension, Sampler, Spline, basis, folded
from vkops.compiler.stages import Value
from vkops.dtypes import Array, Shape, arange
from vkops.errors import ArgumentError
from vkops.operators.common import arguments as check, numerics
from vkops.operators.common.filtering import WeightedSum
from vkops.operators.common.host_numbers import numbers_of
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
from vkops.operators.ndimage.zoom import zoomed_shape
from vkops.operators.tensor.mapped import number, planar
from vkops.operators.tensor.methods import Methods

_FARTHEST = 1 << 29
# In these modes SciPy pads an array before it prefilters it, and then extends that in another way.
_PADDING = 12
_PADDED_EXTENSIONS: dict[str, Extension] = {"nearest": "reflect", "grid-constant": "mirror"}
_TIE = 1e-6  # As in `shaders/affine.comp`.


@dataclass(frozen=True)
class _Sampled(Spec):
    result: Operand
    sampler: Sampler
    is_exact = False

    @property
    def results(self) -> tuple[Operand, ...]:
        return (self.result,)

    def lower(self, builder: Builder, *operands: Value) -> Values:
        source = builder.relayout(operands[0], "planar")
        return builder.add(AffineSampling, (source,), [planar(*self.result)], self.sampler)

    def _taps(self, positions: Array, size: int) -> list[tuple[Array, Array]]:
        _, order, extension, margin, *_ = self.sampler
        first, weights = basis(positions, order)
        if order == 0 and extension != "nearest":  # Backwards, a tie goes the other way.
            is_mirror, whole = extension == "mirror", np.floor(positions)
            is_back = whole % max(2 * size - 2 * is_mirror, 1) >= size - is_mirror * (whole < 0)
            first = first - (is_back & (first - positions == 0.5))
        cells = (folded(first + margin + tap, size, extension) for tap in range(order + 1))
        return list(zip(cells, np.moveaxis(weights, -1, 0), strict=True))

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        (source,), (shape, dtype), sampler = operands, self.result, self.sampler
        grid = np.indices(shape[2:])
        terms = (sampler.affine.terms(n, arange(size))[grid[n]] for n, size in enumerate(shape[2:]))
        positions = np.moveaxis(sum(terms, np.zeros(())), -1, 0)
        values, weights = [], []
        for corner in itertools.product(*map(self._taps, positions, source.shape[2:])):
            cells, shares = zip(*corner, strict=True)
            values.append(source[(..., *cells)])
            weights.append(np.prod(shares, 0))
        found: Any = values[0]
        if sampler.votes:
            totals = np.array([sum(map(np.multiply, weights, np.equal(values, x))) for x in values])
            found = np.min(values, 0, initial=np.max(values), where=totals > totals.max(0) - _TIE)
        elif sampler.order:
            found = sum(map(np.multiply, weights, (numerics.decode(x, x.dtype) for x in values)))
        if sampler.fill is not None:
            sizes = np.reshape(source.shape[2:], (-1, *[1] * len(positions)))
            fill = np.array(sampler.fill, f"u{dtype.itemsize}").view(dtype)
            found = np.where(((positions >= 0) & (positions <= sizes - 1)).all(0), found, fill)
        return (found.astype(dtype),)


@dataclass(frozen=True)
class _Transformed(Resampling):
    affine: Affine  # Of all the input's axes.
    votes: bool = False

    @property
    def is_exact(self) -> bool:
        return self.votes or self.method.order == 0

    def resampling(self, operand: Operand, sizes: Shape) -> Iterator[Spec]:
        method, planes, margin = self.method, operand.shape[:2], 0
        if method.prefilters:
            if method.mode in _PADDED_EXTENSIONS:
                yield (padding := method.padding(operand, [(_PADDING, _PADDING)] * len(sizes)))
                operand, margin = padding.results[0], _PADDING
            extension = _PADDED_EXTENSIONS.get(method.mode, method.extension)
            filters = (Spline(n, n, 0, 1, 0, 0, self.reach, extension) for n in operand.shape[2:])
            yield (prefilter := WeightedSum(planes, tuple(filters), self.precision))
            operand = prefilter.results[0]
        if method.mode == "grid-constant":
            yield method.padding(operand, [(1, 1)] * len(sizes))
            margin += 1
        dtype, axes = operand.dtype if self.is_exact else self.precision, self.places[2:]
        matrix, offset, before = map(np.array, self.affine)
        affine = _affine(matrix[axes][:, axes], offset[axes], before[axes])
        fill = number("cval", method.fill(dtype), dtype).bits if method.mode == "constant" else None
        sampler = Sampler(affine, method.order, method.extension, margin, fill, self.votes)
        yield _Sampled(Operand((*planes, *sizes), dtype), sampler)


def _affine(matrix: Array, offset: Array, before: Array) -> Affine:
    return Affine(tuple(map(tuple, matrix.tolist())), (*offset.tolist(),), (*before.tolist(),))


def _checked(matrix: Any, offset: Any, rank: int, output_rank: int) -> Affine:
    """With a column of zeros for each axis that the output lacks."""
    given, offsets = numbers_of("matrix", matrix), numbers_of("offset", offset)
    if given.shape in ((rank, rank + 1), (rank + 1, rank + 1)):
        if not (given[rank:] == np.eye(rank + 1)[rank]).all():
            raise ArgumentError(f"matrix ends in the row {given[rank]}; give zeros and then a 1")
        given, offsets = given[:rank, :rank], given[:rank, rank]
    if offsets.shape not in ((), (rank,)):
        raise ArgumentError(f"offset has shape {offsets.shape}; give one number, or {rank}")
    offsets, zeros = np.broadcast_to(offsets, rank), np.zeros(rank)
    if given.shape == (rank,) == (output_rank,):  # SciPy shifts these before it scales them.
        shifts = np.divide(offsets, given, out=zeros.copy(), where=given != 0)
        return _affine(np.diag(given), offsets * (given == 0), shifts)
    if given.shape != (rank, output_rank) or not 0 < output_rank <= rank:
        raise ArgumentError(
            f"matrix has shape {given.shape}, from {output_rank} axes of the output to {rank} of"
            " the input; give a row for each of the input's, a column for each of the output's,"
            " and an output with no more axes than the input"
        )
    return _affine(np.pad(given, [(0, 0), (rank - output_rank, 0)]), offsets, zeros)


class _AffineTransform(NdimageOperator):
    def describe(
        self, input: Operand, matrix: Any, offset: Any, output_shape: Any, output: Any, *rest: Any
    ) -> Spec:
        method, rank = Method.checked(*rest), len(input.shape)
        dtype = result_type(input, output, method.order)
        shape = input.shape if output_shape is None else output_shape
        shape = check.shape_of("output_shape", tuple(shape) if check.is_sequence(shape) else shape)
        affine = _checked(matrix, offset, rank, len(shape))
        sizes = (1,) * (rank - len(shape)) + shape
        with np.errstate(all="ignore"):
            farthest = abs(affine.bounds(tuple(range(max(n, 1)) for n in sizes))).max()
        if not farthest < _FARTHEST:
            raise ArgumentError(
                f"matrix and offset reach the position {farthest:g}; keep them within 2**29"
            )
        moves = np.array(affine.matrix) != np.eye(rank)
        changes = moves.any(0) | moves.any(1) | np.any(affine[1:], 0) | method.blurs
        changed = np.flatnonzero(changes | np.not_equal(sizes, input.shape)).tolist()
        return _Transformed(input, Operand(shape, dtype), tuple(changed), method, affine)


class _ZoomLabels(NdimageOperator):
    """Edges align, and each cell gets the label with the most linear weight."""

    def describe(self, input: Operand, zoom: Any) -> Spec:
        result_type(input, None, 0)
        shape = zoomed_shape(input.shape, zoom)
        scales, halves = np.divide(input.shape, np.maximum(shape, 1)), np.full(len(shape), 0.5)
        changed, affine = (
            np.flatnonzero(scales != 1).tolist(),
            _affine(np.diag(scales), -halves, halves),
        )
        method = Method(1, "nearest", 0, False)
        return _Transformed(
            input, Operand(shape, input.dtype), tuple(changed), method, affine, True
        )


AFFINE_TRANSFORM, ZOOM_LABELS = (
    _AffineTransform("ndimage.affine_transform"),
    _ZoomLabels("resample"),
)


@AFFINE_TRANSFORM.public
def affine_transform(
    input: T | HostArray,
    matrix: Any,
    offset: float | Sequence[float] = 0.0,
    output_shape: Sequence[int] | None = None,
    output: Any = None,
    order: int = 3,
    mode: Mode = "constant",
    cval: float = 0.0,
    prefilter: bool = True,
    *,
    out: T | None = None,
) -> T:
    """Sample an array at `matrix @ index + offset`, as `scipy.ndimage.affine_transform` does.

    `input` has up to five axes, of which up to three change. `matrix` is square, its diagonal, or
    homogeneous. The order is 0, 1 or 3.

    >>> row = np.array([10, 20, 30], "uint8")
    >>> vkops.ndimage.affine_transform(row, [1], 0.5, order=1, cval=7).tolist()
    [15, 25, 7]
    """
    output, out = destination(AFFINE_TRANSFORM.name, output, out)
    if output_shape is None and not isinstance(out, Methods):
        output_shape = getattr(out, "shape", None)
    options = matrix, offset, output_shape, output, order, mode, cval, prefilter
    return call(AFFINE_TRANSFORM, input, options, out)
