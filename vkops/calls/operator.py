"""The base class of every operator, and the registries that list them."""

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
from vkops.errors import ArgumentError, ArgumentTypeError, Error, NamedErrors

Function = TypeVar("Function", bound=Callable[..., Any])
Options = tuple[Any, ...]  # These are a call's other arguments, in the order of its signature.


# These hold the operators of `vkops` and of `vkops.grad` by their names there, and then those that
# have no public function.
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
    """The tensors, shapes and options that a call keeps for its derivatives."""

    tensors: tuple[Any, ...]
    shapes: tuple[Shape, ...]  # These are the operands' shapes.
    options: Options
    needs: tuple[bool, ...] = ()  # These say whether each operand's gradient is wanted.


class Operator(ABC):
    """One operator's rules: its checks, its derivatives and its sample calls.

    Its array arguments are its operands, and the others are its options. Calling it as
    `operator(operands, options, out)` hands the call to `routing.route`.
    """

    operands: tuple[str, ...] = ("input",)
    # This gives the type of each operand that takes only one type.
    operand_types: Mapping[str, DType] = MappingProxyType({})
    # A Tensor among the first `leading` operands keeps the results on the device. None means all.
    leading: int | None = 1
    # This names the last option, if that asks for indices as a second result.
    switch: str | None = None
    result_count = 1  # This count leaves out those indices.
    is_bridged = True  # It is a `torch.ops.vkops` op and a target of `convert`.
    is_command = True  # `vkops run` offers it, provided that it is bridged.
    folds_batch = True  # Two calls equal one call on operands joined along their first axis.
    backward: Operator | None = None
    function: Callable[..., Any]

    def __init__(self, name: str, rank: int | None = None) -> None:
        # The rank is the number of spatial axes, or None if that varies.
        self.name, self.rank = name, rank
        self.key = name  # No two operators that `torch.ops.vkops` holds have the same one.

    def __reduce__(self) -> Any:
        return getattr, (self.function, "operator")

    __call__ = routing.route

    # Checks

    @abstractmethod
    def describe(self, *arguments: Any, **unused: Any) -> Spec:
        """Check a call's arguments, and return its `Spec`.

        The arguments are an `Operand` for each operand, and then the options.
        """

    def check(self, operands: Sequence[Operand], options: Options) -> Spec:
        """Return the `Spec` of a call, or raise an error that names this operator.

        This is the one place where a call is checked and its results are sized.
        """
        with NamedErrors(self.name):
            spec = self.describe(*operands, *options)
            if {type(n) for x in (*operands, *spec.results) for n in x.shape} <= {int}:
                spec.check_limits()
        return spec

    @functools.cached_property
    def labels(self) -> tuple[str, ...]:
        """The name by which errors call each operand."""
        return tuple(f"{self.name}: {operand}" for operand in self.operands)

    # The signature

    def public(self, function: Function) -> Function:
        """Register and return the function that users call. Use this as its decorator."""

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
        """Raise a vkops error if these arguments do not fit the public signature."""
        signature = inspect.signature(self.function)
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            names = ", ".join(signature.parameters)
            raise ArgumentTypeError(f"{self.name}: {error}", fix=f"it takes {names}") from None

    @functools.cached_property
    def options(self) -> tuple[Option, ...]:
        """The operator's options, as its public signature declares them."""
        return options_of(inspect.unwrap(self.function), len(self.operands))

    def in_order(self, named: Mapping[str, Any]) -> Options:
        """Return options that are given by name in the signature's order, with its defaults."""
        return tuple(named.get(option.name, option.default) for option in self.options)

    # Derivatives are written as calls of operators, so that they have derivatives too.

    def saved(self, operands: tuple[Any, ...], results: tuple[Any, ...]) -> tuple[Any, ...]:
        """Return the tensors that the derivatives need."""
        return operands

    def vjp(self, gradient: Any, saved: Saved) -> tuple[Any, ...]:
        """Return a gradient or None for each operand, given the first result's gradient."""
        raise ArgumentError(f"{self.name} has no derivative", fix="detach its operands")

    def jvp(self, tangents: tuple[Any, ...], saved: Saved) -> Any:
        """Return the first result's tangent, given the operands' tangents."""
        raise ArgumentError(f"{self.name} has no forward-mode derivative", fix="use reverse mode")

    def autocasts(self, ndim: int, options: Options) -> bool:
        """Return whether PyTorch's CPU autocast runs its own such operator in float32."""
        return False

    # Sample calls

    # This says whether NaNs and infinities give PyTorch's results, wherever they are in the input.
    takes_specials = False

    def samples(self) -> list[Sample]:
        """Return the calls that the tests and `vkops check` make."""
        return []

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        """Return random options for an input of these spatial sizes. They may be invalid."""
        samples = self.samples()
        return samples[rng.integers(len(samples))].options

    def call_on(
        self, x: Array, options: dict[str, Any]
    ) -> tuple[tuple[Array, ...], dict[str, Any]]:
        """Return the operands and the options of a sample call, made from one random array."""
        return (x,), options

    def invoke(self, function: Callable[..., Any], operands: Sequence[Any], **named: Any) -> Any:
        """Make a sample call on `function`, which is this operator's in any namespace."""
        return function(*operands, **named)


def bridged() -> dict[str, Operator]:
    """Return the operators that are also in `torch.ops.vkops`, by name."""
    return {name: operator for name, operator in OPERATORS.items() if operator.is_bridged}


def commands() -> dict[str, Operator]:
    """Return the operators that `vkops run` offers, by name."""
    return {name: operator for name, operator in bridged().items() if operator.is_command}
