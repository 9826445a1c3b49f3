"""An operator's other arguments, as its annotations describe them to PyTorch and to the shell."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from types import NoneType
from typing import Any, NamedTuple, get_args, get_origin

REQUIRED: Any = inspect.Parameter.empty


class Option(NamedTuple):
    """One argument of an operator that is not an array."""

    name: str
    element: type  # It is int, float, Real, bool or str.
    is_list: bool = False  # It may hold one element for each axis.
    is_optional: bool = False
    default: Any = REQUIRED
    choices: tuple[str, ...] = ()

    @property
    def takes_pairs(self) -> bool:
        """Whether this option is a padding, which may be "same" or hold a pair for each axis."""
        return self.is_list and "same" in self.choices


def _parts(hint: Any) -> Iterator[Any]:
    """Yield every type and literal within an annotation."""
    yield get_origin(hint) or hint
    for inner in get_args(hint):
        yield from _parts(inner)


def options_of(function: Callable[..., Any], skipped: int) -> tuple[Option, ...]:
    """Return the parameters after the first `skipped` as options, up to the keyword-only ones."""
    found = []
    for parameter in list(inspect.signature(function).parameters.values())[skipped:]:
        if parameter.kind is parameter.KEYWORD_ONLY:
            break
        # Annotations are evaluated one at a time, since the operands' annotations name things that
        # only type checkers have.
        hint = eval(parameter.annotation, function.__globals__)
        parts = list(_parts(hint))
        element = next((t for t in (float, int, bool) if t in parts), str)
        choices = tuple(part for part in parts if isinstance(part, str))
        traits = Sequence in parts, NoneType in get_args(hint), parameter.default, choices
        found.append(Option(parameter.name, element, *traits))
    return tuple(found)


# This is a backward pass's first option. The shape starts with the batch.
INPUT_SHAPE = Option("input_shape", int, is_list=True)
NODATA = Option("nodata", Real)  # As a float, it could not hold every int64.
