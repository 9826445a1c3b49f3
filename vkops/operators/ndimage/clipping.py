"""Clips a result to its input's range, as scikit-image does. The range is found on the device."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from vkops.calls.spec import Operand, Spec
from vkops.compiler.expressions import Apply, Expression, Read
from vkops.dtypes import BOOL, DType, range_of
from vkops.operators.ndimage.steps import converted
from vkops.operators.tensor.mapped import Mapped, number, placeholder
from vkops.operators.tensor.reductions import AMAX

# This is the `apply` of `Composite.expand`, which takes a step and its operands.
Run = Callable[..., Any]


def _reversed(term: Expression) -> Expression:
    """Return numbers that sort the other way. Integers are inverted, since negation could wrap."""
    dtype = term.dtype
    if dtype.kind not in "iub":
        return Apply("NEGATE", dtype, (term,))
    all_bits = number("", range_of(dtype)[-1] if dtype.kind == "u" else -1, dtype)
    return Apply("XOR", dtype, (term, all_bits))


def _without_nans(term: Expression) -> Expression:
    if term.dtype.kind in "iub":
        return term
    is_number = Apply("EQUAL", BOOL, (term, term))
    return Apply("WHERE", term.dtype, (is_number, term, number("", -math.inf, term.dtype)))


def extremes(run: Run, array: Operand, values: Any, dtype: DType) -> list[Any]:
    """Return an array's least and greatest numbers, in this type. NaNs are left out."""
    source, scalar, found = placeholder(array), placeholder(Operand((), array.dtype)), []
    for turned in _reversed, lambda term: term:
        step: Spec = Mapped((source,), _without_nans(turned(Read.whole(source))), array.shape)
        (best,) = run(step, values)
        while shape := step.results[0].shape:
            step = AMAX.describe(step.results[0], shape.index(max(shape)), False)
            (best,) = run(step, best)
        found += run(Mapped((scalar,), converted(turned(Read(scalar, ())), dtype), ()), best)
    return found


def widened_to_zero(run: Run, dtype: DType, *ends: Any) -> list[Any]:
    """Return the input's extremes, widened to the 0 of mode "constant" if the result reaches 0.

    `ends` are the input's extremes, and then the result's.
    """
    sources, zero = tuple([placeholder(Operand((), dtype)) for _ in ends]), number("", 0, dtype)
    low, high, least, most = (Read(source, ()) for source in sources)
    sides = Apply("LESS_EQUAL", BOOL, (least, zero)), Apply("LESS_EQUAL", BOOL, (zero, most))
    reaches, found = Apply("AND", BOOL, sides), []
    for operation, end in ("MINIMUM", low), ("MAXIMUM", high):
        chosen = Apply("WHERE", dtype, (reaches, Apply(operation, dtype, (end, zero)), end))
        found += run(Mapped(sources, chosen, ()), *ends)
    return found


def clipping(array: Operand) -> Spec:
    """Return the step that clips such an array to two scalars, the least and the greatest."""
    scalar = Operand((), array.dtype)
    values, least, most = map(placeholder, (array, scalar, scalar))
    raised = Apply("MAXIMUM", array.dtype, (Read.whole(values), Read(least, ())))
    clipped = Apply("MINIMUM", array.dtype, (raised, Read(most, ())))
    return Mapped((values, least, most), clipped, array.shape)
