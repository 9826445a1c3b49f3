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
    shape: Shape
    dtype: DType


class IndexBound(NamedTuple):
    """The values that an operand of indices may hold, and the words that refuse any other."""

    allowed: range
    refusal: str  # It has a pair of braces for the index.

    def admits(self, found: range | None) -> bool:
        """Return whether values that are known to lie in this range are all allowed."""
        if found is None:
            return False
        return not found or (found[0] in self.allowed and found[-1] in self.allowed)


class Spec(ABC):
    @property
    @abstractmethod
    def results(self) -> tuple[Operand, ...]: ...

    @abstractmethod
    def lower(self, builder: Builder, *operands: Value) -> Values:
        """Add the stages that compute the results. Each operand has its own layout and type."""

    @abstractmethod
    def reference(self, *operands: Array) -> tuple[Array, ...]:
        """The results, in NumPy."""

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
        """Where the results go, if not where the operands are."""
        return None

    @property
    def index_bounds(self) -> dict[int, IndexBound]:
        """The bound of each operand that holds indices, by its position."""
        return {}

    @property
    def value_checks(self) -> dict[int, Callable[[Array], None]]:
        """For each operand whose values may be invalid, a function that checks any part of it."""
        return {}

    @property
    def may_fuse_away(self) -> bool:
        """Whether fusion may remove its result, which then need not fit in memory."""
        return False

    @property
    def gain(self) -> float:
        """About how much larger its gradients are than `grad_output`."""
        return 1

    def value_ranges(self, *operands: range | None) -> dict[int, range | None]:
        """Return what is known of each integer result's values, given as much of the operands.

        Indices that are known to be in bounds need no check, and so no wait for the device.
        """
        return {}

    def check_limits(self) -> None:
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
        """`apply(spec, *operands)` gives a call's results."""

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
