"""What every operator has. Its family's file fills this in."""

from __future__ import annotations

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from vkops.calls import routing
from vkops.calls.options import Option, options_of
from vkops.calls.spec import Operand, Spec
from vkops.dtypes import Array, DType, Shape
from vkops.errors import ArgumentError, ArgumentTypeError, Error

Function = TypeVar("Function", bound=Callable[..., Any])
Options = tuple[Any, ...]  # In the order of the signature.


# The operators of `vkops` and of `vkops.grad`, by their names there.
OPERATORS: dict[str, Operator] = {}
BACKWARDS: dict[str, Operator] = {}
INTERNAL: dict[str, Operator] = {}


class Sample(NamedTuple):
    """A call for the tests and for `vkops check`. Each of its options changes the result."""

    rank: int
    types: tuple[DType, ...]
    options: dict[str, Any]
    specialised: bool = False  # Large tensors run it on a kernel of its own.


class Saved(NamedTuple):
    """What a call leaves for its derivatives."""

    tensors: tuple[Any, ...]
    shapes: tuple[Shape, ...]  # Of the operands.
    options: Options
    needs: tuple[bool, ...] = ()  # Whether each operand's gradient is wanted.


class Operator(ABC):
    operands: tuple[str, ...] = ("input",)
    operand_types: Mapping[str, DType] = MappingProxyType({})  # Of those that take only one.
    leading: int | None = 1  # A Tensor among this many operands keeps the results on the device.
    switch: str | None = None  # The last option, if it asks for indices as a second result.
    result_count = 1  # But for those indices.
    is_bridged = True  # It is a `torch.ops.vkops` op and a target of `convert`.
    is_command = True  # Of `vkops run`, if it is bridged.
    folds_batch = True  # Two calls are one, on operands joined along their first axis.
    backward: Operator | None = None
    function: Callable[..., Any]

    def __init__(self, name: str, rank: int | None = None) -> None:
        self.name, self.rank = name, rank  # The number of spatial axes, if it is always the same.
        self.key = name  # No two operators that `torch.ops.vkops` holds have the same one.

    def __reduce__(self) -> Any:
        return getattr, (self.function, "operator")

    __call__ = routing.route

    # Checks

    @abstractmethod
    def describe(self, *arguments: Any, **unused: Any) -> Spec:
        """Given an `Operand` for each operand, and then the options."""

    def check(self, operands: Sequence[Operand], options: Options) -> Spec:
        """The one place where a call is checked and its results are sized."""
        try:
            spec = self.describe(*operands, *options)
            if {type(n) for x in (*operands, *spec.results) for n in x.shape} <= {int}:
                spec.check_limits()
        except (ArgumentError, ArgumentTypeError) as error:
            raise error.within(self.name) from None
        return spec

    @functools.cached_property
    def labels(self) -> tuple[str, ...]:
        """How errors name the operands."""
        return tuple(f"{self.name}: {operand}" for operand in self.operands)

    # The signature

    def public(self, function: Function) -> Function:
        """Decorates the function that users call."""

        @functools.wraps(function)
        def published(*args: Any, **kwargs: Any) -> Any:
            try:
                return function(*args, **kwargs)
            except TypeError as error:
                if not isinstance(error, Error):
                    self._check_binding(args, kwargs)
                raise

        # Pickles then hold its public name, and not that of the file that it happens to be in.
        published.__module__, _, name = f"vkops.{self.name}".rpartition(".")
        published.__name__ = published.__qualname__ = name
        self.function, vars(published)["operator"] = published, self
        self.register(name)
        return cast("Function", published)

    def register(self, name: str) -> None:
        (OPERATORS if name == self.name else BACKWARDS)[name] = self

    def internal(self) -> Operator:
        """Register an operator that has no function of its own. It states its own `options`."""
        INTERNAL[self.key] = self
        return self

    def _check_binding(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        signature = inspect.signature(self.function)
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            names = ", ".join(signature.parameters)
            raise ArgumentTypeError(f"{self.name}: {error}", fix=f"it takes {names}") from None

    @functools.cached_property
    def options(self) -> tuple[Option, ...]:
        return options_of(inspect.unwrap(self.function), len(self.operands))

    def in_order(self, named: Mapping[str, Any]) -> Options:
        return tuple(named.get(option.name, option.default) for option in self.options)

    # Derivatives, written as calls of operators so that they have derivatives too

    def saved(self, operands: tuple[Any, ...], results: tuple[Any, ...]) -> tuple[Any, ...]:
        """The tensors that the derivatives need."""
        return operands

    def vjp(self, gradient: Any, saved: Saved) -> tuple[Any, ...]:
        """From the first result's gradient, one for each operand, or None."""
        raise ArgumentError(f"{self.name} has no derivative", fix="detach its operands")

    def jvp(self, tangents: tuple[Any, ...], saved: Saved) -> Any:
        """The first result's tangent."""
        raise ArgumentError(f"{self.name} has no forward-mode derivative", fix="use reverse mode")

    def autocasts(self, ndim: int, options: Options) -> bool:
        """Whether PyTorch's CPU autocast runs its namesake in float32."""
        return False

    # Sample calls

    takes_specials = False  # Whether NaNs and infinities give PyTorch's results, wherever they are.

    def samples(self) -> list[Sample]:
        return []

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        """Random options for an input of these spatial sizes. They may be refused."""
        samples = self.samples()
        return samples[rng.integers(len(samples))].options

    def call_on(
        self, x: Array, options: dict[str, Any]
    ) -> tuple[tuple[Array, ...], dict[str, Any]]:
        """The operands and the options of a sample call, made from one random array."""
        return (x,), options

    def invoke(self, function: Callable[..., Any], operands: Sequence[Any], **named: Any) -> Any:
        """Make a sample call on `function`, which is this operator's in any namespace."""
        return function(*operands, **named)


def bridged() -> dict[str, Operator]:
    return {name: operator for name, operator in OPERATORS.items() if operator.is_bridged}


def commands() -> dict[str, Operator]:
    return {name: operator for name, operator in bridged().items() if operator.is_command}
