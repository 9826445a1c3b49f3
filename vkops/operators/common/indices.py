"""Checks of max pooling's indices."""

from __future__ import annotations

from vkops import dtypes
from vkops.calls.spec import IndexBound, Operand
from vkops.dtypes import Shape
from vkops.errors import Argument, ArgumentError, ArgumentTypeError

LARGEST_PLANE = (1 << 31) - 1


def check_operand(indices: Operand, shape: Shape) -> None:
    """Refuse indices that are not int64 or not of this shape."""
    if indices.dtype != dtypes.INT64:
        raise ArgumentTypeError(
            Argument("indices"),
            f" has type {dtypes.name_of(indices.dtype)}",
            fix="cast it with .astype(numpy.int64)",
        )
    if indices.shape != shape:
        raise ArgumentError(
            Argument("indices"),
            f" has shape {indices.shape}, but the pooled values have {shape}",
            fix="give the indices that max pooling returned with them",
        )


def check_plane(elements: int) -> None:
    """Refuse a plane whose positions do not fit in 32-bit indices."""
    if elements > LARGEST_PLANE:
        raise ArgumentError(
            f"a plane of {elements} elements is past the limit of 2**31 - 1 for indices",
            fix="work on the input in parts",
        )


def within_plane(elements: int, fix: str) -> IndexBound:
    """Return the bound for indices into a plane of so many elements."""
    refusal = f"indices holds {{}}, outside a plane of {elements} elements"
    return IndexBound(range(elements), refusal, fix)
