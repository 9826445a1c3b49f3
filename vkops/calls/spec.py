"""A checked call, which knows its results and how to compute them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from vkops.compiler.builder import Builder, Values
from vkops.compiler.stages import Value
from vkops.dtypes import Array, DType, Shape
from vkops.errors import ArgumentError

MAX_ELEMENTS = 1 << 40


class Operand(NamedTuple):
    """The shape and the type of an operand or a result, without its values."""

    shape: Shape
    dtype: DType


class IndexBound(NamedTuple):
    """The values that an operand of indices may hold, and the words that refuse any other."""

    allowed: range
    refusal: str  # The index is formatted into this message's pair of braces.
    fix: str

    def admits(self, found: range | None) -> bool:
        """Return whether values that are known to lie in this range are all allowed."""
        if found is None:
            return False
        return not found or (found[0] in self.allowed and found[-1] in self.allowed)


class Spec(ABC):
    """One call whose arguments have been checked. `Operator.describe` makes it."""

    @property
    @abstractmethod
    def results(self) -> tuple[Operand, ...]:
        """The shape and the type of each result."""

    @abstractmethod
    def lower(self, builder: Builder, *operands: Value) -> Values:
        """Add the stages that compute the results. Each operand has its own layout and type."""

    @abstractmethod
    def reference(self, *operands: Array) -> tuple[Array, ...]:
        """Return the results, computed in NumPy."""

    @property
    @abstractmethod
    def is_exact(self) -> bool:
        """Whether every device gives the reference's bits."""

    @property
    def batched(self) -> bool:
        """Whether an array's channels are its second axis, and not its first."""
        return True

    @property
    def to_host(self) -> bool | None:
        """Whether the results are host arrays, or None if the leading operands decide that."""
        return None

    @property
    def index_bounds(self) -> dict[int, IndexBound]:
        """The bound of each operand that holds indices, by its position."""
        return {}

    @property
    def value_checks(self) -> dict[int, Callable[[Array], None]]:
        """A function for each operand whose values may be invalid, which checks any part of it."""
        return {}

    @property
    def may_fuse_away(self) -> bool:
        """Whether fusion may remove its result, which then need not fit in memory."""
        return False

    @property
    def gain(self) -> float:
        """A rough ratio of the size of its gradients to the size of `grad_output`."""
        return 1

    def value_ranges(self, *operands: range | None) -> dict[int, range | None]:
        """Return the known range of each integer result, given those of the operands.

        Indices that are known to be in bounds need no check, and so no wait for the device.
        """
        return {}

    def check_limits(self) -> None:
        """Refuse a call that is too large. This is skipped while any size is symbolic."""
        for shape, _ in self.results:
            if math.prod(filter(None, shape)) > MAX_ELEMENTS:
                raise ArgumentError(
                    f"the result would have shape {shape}, past the limit of 2**40 elements",
                    fix="ask for a smaller size or scale",
                )


class Composite(Spec):
    """A call made of other calls, on the device and in NumPy alike."""

    @abstractmethod
    def expand(self, apply: Callable[..., Any], *operands: Any) -> Any:
        """Make the calls that this one consists of, and return its results.

        `apply(spec, *operands)` makes one call, on the device or in NumPy, and returns its results.
        """

    def lower(self, builder: Builder, *operands: Value) -> Values:
        return self.expand(lambda spec, *values: spec.lower(builder, *values), *operands)

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        return self.expand(lambda spec, *arrays: spec.reference(*arrays), *operands)


class OperatorLike(Protocol):
    """What running a call needs of an `Operator`, which documents these members.

    An `Operator` imports the modules that run its calls, so they cannot import it in turn.
    """

    name: str

    @property
    def leading(self) -> int | None: ...

    @property
    def labels(self) -> tuple[str, ...]: ...

    def check(self, operands: Sequence[Operand], options: tuple[Any, ...]) -> Spec: ...

    def __hash__(self) -> int: ...  # An operator is part of the key of each of its plans.
