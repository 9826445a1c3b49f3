"""Slices, pads, casts and pointwise steps as plain data: what a result holds at each position."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from vkops import dtypes
from vkops.compiler.descs import Box
from vkops.compiler.stages import Value
from vkops.dtypes import Array, DType, Shape, arange

PadMode: TypeAlias = Literal["replicate", "reflect", "circular"]
_APPROXIMATE = {"SIGMOID", "POWER"}  # Each driver has its own exponential.

# These steps give one of their arguments. Each has a function that picks its least value from
# theirs, and one that picks its greatest.
_CHOOSERS = {"CAST": (min, max), "WHERE": (min, max), "MAXIMUM": (max, max), "MINIMUM": (min, min)}


class Pad(NamedTuple):
    """A padding, which folds a position into `range(size)`, and then scales and shifts it."""

    mode: PadMode
    size: int
    start: int = 0
    step: int = 1


class AxisMap(NamedTuple):
    """A map to one axis of a source. It gives `start + step * x`, and then applies any `pad`."""

    axis: int | None  # `x` runs along this axis of the reader. With None, `x` is 0.
    start: int = 0
    step: int = 1
    pad: Pad | None = None

    def positions(self, x: Array) -> Array:
        x = self.start + self.step * x
        if not self.pad:
            return x
        mode, size, start, step = self.pad
        if mode == "reflect":
            x = size - 1 - abs(size - 1 - abs(x))
        return start + step * (x % size if mode == "circular" else np.clip(x, 0, size - 1))

    def along(self, box: Box) -> range:
        """Return the values that `x` takes in a box."""
        return range(1) if self.axis is None else box[self.axis]

    def span(self, box: Box) -> range:
        """Return the least range that holds all the positions that a box maps to."""
        xs = self.along(box)
        found = self.positions(
            arange(xs.start, xs.stop) if self.pad else np.array([xs[0], xs[-1]], np.int64)
        )
        return range(int(found.min()), int(found.max()) + 1)


IndexMap: TypeAlias = tuple[AxisMap, ...]  # It has one map for each axis of the source.


class TwoPads(Exception):
    """An error for an axis that would be padded twice, which no map can express."""


def identity_map(rank: int) -> IndexMap:
    return tuple(map(AxisMap, range(rank)))


def compose(inner: IndexMap, outer: IndexMap) -> IndexMap:
    """Return the map that applies `outer`, and then applies `inner` to those positions."""

    def one(own: AxisMap) -> AxisMap:
        if own.axis is None:
            return own
        given = outer[own.axis]
        if not (pad := given.pad):
            start, step = own.start + own.step * given.start, own.step * given.step
            return AxisMap(given.axis, start, step, own.pad)
        if own.pad:
            raise TwoPads
        return given._replace(
            pad=pad._replace(start=own.start + own.step * pad.start, step=own.step * pad.step)
        )

    return tuple(map(one, inner))


@dataclass(frozen=True)
class Read:
    """The element of a value at the position that a map gives."""

    value: Value
    map: IndexMap

    @classmethod
    def whole(cls, value: Value) -> Read:
        return cls(value, identity_map(len(value.desc.shape)))

    @property
    def dtype(self) -> DType:
        return self.value.desc.dtype


@dataclass(frozen=True)
class Inside:
    """A test of whether a map's positions lie within a shape, and not in its padding."""

    map: IndexMap
    shape: Shape
    dtype = dtypes.BOOL


@dataclass(frozen=True)
class Number:
    bits: int
    dtype: DType


@dataclass(frozen=True)
class Previous:
    """The value that the pooling, resampling or reduction before this gave at the same position."""

    dtype: DType


_STEPS: WeakValueDictionary[object, Apply] = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Apply:
    """A pointwise operation on other expressions.

    Equal steps are one object, so hashing and comparing never walk what they are made of.
    """

    operation: str  # It is one of those in shaders/lib/pointwise.glsl.
    dtype: DType
    arguments: tuple[Expression, ...]

    def __new__(cls, operation: str, dtype: DType, arguments: tuple[Expression, ...]) -> Apply:
        return _STEPS.setdefault((operation, dtype, arguments), super().__new__(cls))


Leaf: TypeAlias = Read | Inside | Number | Previous
Expression: TypeAlias = Leaf | Apply


def cast(term: Expression, dtype: DType) -> Expression:
    return term if term.dtype == dtype else Apply("CAST", dtype, (term,))


def terms(*expressions: Expression | None) -> list[Expression]:
    """Return each distinct term of the expressions, after the terms that it is made of."""
    found: dict[Expression, None] = {}
    for whole in filter(None, expressions):
        _visit(whole, found)
    return list(found)


def _visit(term: Expression, found: dict[Expression, None]) -> None:
    if term not in found:
        for argument in term.arguments if isinstance(term, Apply) else ():
            _visit(argument, found)
        found[term] = None


def reads(*expressions: Expression | None) -> list[Read]:
    return [term for term in terms(*expressions) if isinstance(term, Read)]


def is_exact(whole: Expression) -> bool:
    """Return whether every device gives the same bits for an expression."""
    return not any(isinstance(x, Apply) and x.operation in _APPROXIMATE for x in terms(whole))


def value_range(term: Expression, known: Mapping[Value, range | None]) -> range | None:
    """Return a range that holds all of an integer expression's values, or None for other types."""
    if term.dtype.kind not in "iu":
        return None
    possible = dtypes.range_of(term.dtype)
    if isinstance(term, Number):
        value = int(dtypes.from_bits(term.bits, term.dtype))
        return range(value, value + 1)
    if isinstance(term, Read):
        return known.get(term.value) or possible
    if not isinstance(term, Apply) or term.operation not in _CHOOSERS:
        return possible
    choices = term.arguments[1:] if term.operation == "WHERE" else term.arguments
    ranges = [value_range(choice, known) or possible for choice in choices]
    lowest, highest = _CHOOSERS[term.operation]
    found = range(lowest(r.start for r in ranges), highest(r.stop for r in ranges))
    return found if found[0] in possible and found[-1] in possible else possible


def rewritten(term: Expression, change: Callable[[Leaf], Expression]) -> Expression:
    """Return an expression with `change` applied to each of its leaves."""
    new: dict[Expression, Expression] = {}
    for part in terms(term):
        new[part] = (
            Apply(part.operation, part.dtype, tuple(new[x] for x in part.arguments))
            if isinstance(part, Apply)
            else change(part)
        )
    return new[term]


def replaced(term: Expression, old: Leaf, new: Expression) -> Expression:
    return rewritten(term, lambda leaf: new if leaf == old else leaf)


def viewed(term: Expression, outer: IndexMap) -> Expression:
    """Return an expression as it is read at the positions that `outer` gives."""

    def change(leaf: Leaf) -> Expression:
        if not isinstance(leaf, (Read, Inside)):
            return leaf
        moved = compose(leaf.map, outer)
        if isinstance(leaf, Inside) and any(axis.pad for axis in moved):
            raise TwoPads
        return replace(leaf, map=moved)

    return rewritten(term, change)
