"""`ndimage.affine_transform`, `rotate` and `shift`, which sample an array under a matrix.

The matrix is an operand and not an option, so that a new one replays the plan of the last.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vkops.calls.spec import Operand, Spec
from vkops.compiler.spline_sampling import FARTHEST, Affine
from vkops.dtypes import Shape
from vkops.errors import Argument, ArgumentError, NamedErrors
from vkops.operators.common import arguments as check
from vkops.operators.common.host_numbers import numbers_of
from vkops.operators.common.types import HostArray, T
from vkops.operators.ndimage.crops import cropped
from vkops.operators.ndimage.steps import (
    Method,
    Mode,
    NdimageOperator,
    Resampling,
    check_changed,
    check_input,
    checked_sizes,
    destination,
    places_of,
    result_type,
)
from vkops.operators.tensor.methods import Methods


class _Geometry(NamedTuple):
    """Where a call samples, and the shape of its result."""

    affine: Affine  # It covers all the input's axes.
    shape: Shape  # The result's shape may lack some first axes of the input.
    axes: Shape  # The spline runs along these, so they blur if there is no prefilter.


@dataclass(frozen=True)
class _Transformed(Resampling):
    """The checked call of any of the three functions, whose matrix is its second operand."""

    def resampling(self, operand: Operand, sizes: Shape) -> Iterator[Spec]:
        return self.sampling(operand, (*operand.shape[:2], *sizes), None)


def _changed_axes(affine: Affine, shape: Shape, sizes: Shape) -> Shape:
    """Return the axes along which an output does not simply read its own index."""
    matrix, offset, before, _ = affine
    found = {n for n, size in enumerate(shape) if offset[n] or before[n] or sizes[n] != size}
    for row, weights in enumerate(matrix):
        for column, weight in enumerate(weights):
            if weight != (row == column):
                found |= {row, column}
    return tuple(sorted(found))


def _checked_bounds(affine: Affine, sizes: Shape) -> list[tuple[float, float]]:
    """Return the least and greatest position along each axis, and refuse any that is too far."""
    bounds = affine.bounds(tuple([range(max(size, 1)) for size in sizes]))
    for position in (abs(end) for ends in bounds for end in ends):
        if not position < FARTHEST:
            raise ArgumentError(
                Argument("matrix"),
                f" and offset reach the position {position:g}",
                fix="keep them within 2**29",
            )
    return bounds


class _Transform(NdimageOperator):
    operands = "input", "matrix"

    def describe(
        self, input: Operand, matrix: Operand, shape: Shape, changed: Shape, output: Any, *rest: Any
    ) -> Spec:
        method = Method(*rest)
        result = Operand(shape, result_type(input, output, method))
        return _Transformed(input, result, changed, method)

    def sample(
        self, input: Any, place: Callable[[Shape], _Geometry], output: Any, out: Any, *rest: Any
    ) -> Any:
        """Make a public call: work out its matrix, crop the input to what that reads, and run it.

        `place` takes the input's shape and returns the geometry. `rest` is the arguments of
        `Method.checked`. The operator gets the packed matrix as its second operand.
        """
        held = self.accepted(input)
        with NamedErrors(self.name):
            method, whole = Method.checked(*rest), check_input(held.shape)
            affine, shape, axes = place(whole)
            sizes = (1,) * (len(whole) - len(shape)) + shape
            bounds = _checked_bounds(affine, sizes)
            check_changed(changed := axes if method.blurs else _changed_axes(affine, whole, sizes))
            held, skipped = cropped(held, bounds, changed, method)
        packed = (
            affine._replace(skipped=skipped).of_axes(places_of(len(whole), changed)[2:]).packed()
        )
        return self.run(input, (held, packed), (shape, changed, output, *method), out)


def _affine_of(matrix: Any, offset: Any, rank: int, output_rank: int) -> Affine:
    """Check SciPy's `matrix` and `offset`, and return them as an `Affine`.

    The matrix gets a column of zeros for each axis that the output lacks.
    """
    given, offsets = numbers_of("matrix", matrix), numbers_of("offset", offset)
    if given.shape in ((rank, rank + 1), (rank + 1, rank + 1)):
        if given[rank:].tolist() not in ([], [[0] * rank + [1]]):
            raise ArgumentError(
                Argument("matrix"), f" ends in the row {given[rank]}", fix="give zeros and then a 1"
            )
        given, offsets = given[:rank, :rank], given[:rank, rank]
    if offsets.shape not in ((), (rank,)):
        raise ArgumentError(
            Argument("offset"), f" has shape {offsets.shape}", fix=f"give one number, or {rank}"
        )
    shifts = tuple(offsets.tolist()) if offsets.shape else (float(offsets),) * rank
    # For a diagonal, SciPy shifts positions before it scales them.
    if given.shape == (rank,) == (output_rank,):
        pairs = list(zip(given.tolist(), shifts, strict=True))
        before = tuple([shift / scale if scale else 0.0 for scale, shift in pairs])
        after = tuple([0.0 if scale else shift for scale, shift in pairs])
        return Affine.diagonal(tuple(given.tolist()), after, before)
    if given.shape != (rank, output_rank) or not 0 < output_rank <= rank:
        raise ArgumentError(
            Argument("matrix"),
            f" has shape {given.shape}, from {output_rank} axes of the output to {rank} of"
            " the input",
            fix="give a row for each of the input's, a column for each of the output's, and an"
            " output with no more axes than the input",
        )
    rows = tuple([(*[0.0] * (rank - output_rank), *row) for row in given.tolist()])
    return Affine(rows, shifts, (0.0,) * rank, (0,) * rank)


def _general(matrix: Any, offset: Any, output_shape: Any, whole: Shape) -> _Geometry:
    shape = whole if output_shape is None else checked_sizes(output_shape)
    affine = _affine_of(matrix, offset, len(whole), len(shape))
    return _Geometry(affine, shape, tuple(range(len(whole))))


def _cosine_and_sine(degrees: float) -> tuple[float, float]:
    """Return an angle's cosine and sine as SciPy does, so that right angles are exact."""
    turns = (math.floor(abs(degrees) / 45) + 1) // 2
    rest = math.radians(abs(degrees) - 90 * turns)
    cosine, sine = math.cos(rest), math.sin(rest)
    for _ in range(turns % 4):
        cosine, sine = -sine, cosine
    return cosine, sine if degrees >= 0 else -sine


def _rotation(angle: Any, axes: Any, reshape: Any, whole: Shape) -> _Geometry:
    """Check the arguments of `rotate`, and return its matrix and its result's shape."""
    if len(whole) < 2:
        raise ArgumentError(
            Argument("input"), f" has shape {whole}", fix="give one with two axes or more"
        )
    plane = sorted({check.axis("axes", axis, whole) for axis in check.per_axis("axes", axes, 2)})
    if len(plane) != 2:
        raise ArgumentError(
            Argument("axes", axes), f", of an input of shape {whole}", fix="give two different axes"
        )
    if not abs(degrees := check.number("angle", angle)) < 1e14:
        raise ArgumentError(Argument("angle", angle), fix="give a finite number of degrees")
    cosine, sine = _cosine_and_sine(degrees)
    turn, shape, rank = np.array([[cosine, sine], [-sine, cosine]]), np.array(whole), len(whole)
    height, width = sides = shape[plane]
    if check.flag("reshape", reshape):
        corners = turn @ [[0, 0, height, height], [0, width, 0, width]]
        shape[plane] = np.ptp(corners, axis=1) + 0.5
    matrix, offset = np.eye(rank), np.zeros(rank)
    matrix[np.ix_(plane, plane)] = turn
    offset[plane] = (sides - 1) / 2 - turn @ ((shape[plane] - 1) / 2)
    return _Geometry(_affine_of(matrix, offset, rank, rank), tuple(shape.tolist()), tuple(plane))


def _translation(shift: Any, whole: Shape) -> _Geometry:
    rank = len(whole)
    before = tuple([-check.number("shift", x) for x in check.per_axis("shift", shift, rank)])
    if not all(abs(cells) < FARTHEST for cells in before):
        raise ArgumentError(Argument("shift", shift), fix="give finite numbers within 2**29")
    affine = Affine.diagonal((1.0,) * rank, (0.0,) * rank, before)
    return _Geometry(affine, whole, tuple(range(rank)))


AFFINE_TRANSFORM = _Transform("ndimage.affine_transform")
ROTATE = _Transform("ndimage.rotate")
SHIFT = _Transform("ndimage.shift")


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
    labels: bool = False,
    out: T | None = None,
) -> T:
    """Return an array sampled at `matrix @ index + offset`, as SciPy's `affine_transform` does.

    `input` has up to five axes, of which up to three change. `matrix` is square, its diagonal, or
    homogeneous. The order is 0, 1 or 3. With `labels`, each output is the label that has the most
    linear weight there.

    The result has the input's shape unless `output_shape` is given, and the input's type unless
    `output` is another type or an array to fill. By default the spline is cubic, and positions
    outside the input give `cval`.

    >>> row = np.array([10, 20, 30], "uint8")
    >>> vkops.ndimage.affine_transform(row, [1], 0.5, order=1, cval=7).tolist()
    [15, 25, 7]
    """
    output, out = destination(AFFINE_TRANSFORM.name, output, out)
    if output_shape is None and not isinstance(out, Methods):
        output_shape = getattr(out, "shape", None)
    place = partial(_general, matrix, offset, output_shape)
    return AFFINE_TRANSFORM.sample(input, place, output, out, order, mode, cval, prefilter, labels)


@ROTATE.public
def rotate(
    input: T | HostArray,
    angle: float,
    axes: tuple[int, int] = (1, 0),
    reshape: bool = True,
    output: Any = None,
    order: int = 3,
    mode: Mode = "constant",
    cval: float = 0.0,
    prefilter: bool = True,
    *,
    labels: bool = False,
    out: T | None = None,
) -> T:
    """Return an array turned by `angle` degrees in the plane of `axes`, as SciPy's `rotate` does.

    With `reshape`, the result is large enough to hold the whole input. The other arguments are
    those of `affine_transform`.

    >>> vkops.ndimage.rotate(np.array([[1, 2], [3, 4]], "uint8"), 90, order=0).tolist()
    [[2, 4], [1, 3]]
    """
    output, out = destination(ROTATE.name, output, out)
    place = partial(_rotation, angle, axes, reshape)
    return ROTATE.sample(input, place, output, out, order, mode, cval, prefilter, labels)


@SHIFT.public
def shift(
    input: T | HostArray,
    shift: float | Sequence[float],
    output: Any = None,
    order: int = 3,
    mode: Mode = "constant",
    cval: float = 0.0,
    prefilter: bool = True,
    *,
    labels: bool = False,
    out: T | None = None,
) -> T:
    """Return an array moved by some cells along each axis, as `scipy.ndimage.shift` does.

    The other arguments are those of `affine_transform`.

    >>> vkops.ndimage.shift(np.array([10, 20, 30], "uint8"), 0.5, order=1).tolist()
    [0, 15, 25]
    """
    output, out = destination(SHIFT.name, output, out)
    place = partial(_translation, shift)
    return SHIFT.sample(input, place, output, out, order, mode, cval, prefilter, labels)
