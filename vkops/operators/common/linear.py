"""Operators that are linear in their first operand. The backward pass is their transpose."""

from __future__ import annotations

import functools
from typing import Any

from vkops import dtypes
from vkops.calls.operator import Options, Saved
from vkops.calls.options import INPUT_SHAPE, Option
from vkops.calls.spec import Operand, Spec
from vkops.dtypes import FLOAT32, FLOAT64, DType, Shape
from vkops.errors import Argument, ArgumentError
from vkops.operators.common.arguments import shape_of
from vkops.operators.common.arrangement import Arrangement
from vkops.operators.common.spatial import Spatial


def check_gradient(grad_output: Operand, shape: Shape, types: tuple[DType, ...]) -> DType:
    """Check `grad_output`'s shape and type, and return the type of the backward pass's result."""
    if grad_output.shape != shape:
        raise ArgumentError(
            Argument("grad_output"),
            f" has shape {grad_output.shape}, but these arguments give a result of {shape}",
            fix="give the forward call's input and arguments",
        )
    return dtypes.result_type(grad_output.dtype, types, "grad_output")


class _LinearRules(Spatial):
    """The derivatives that a linear operator shares with its transpose.

    Any operands after the first, such as indices, only say where it reads and writes.
    """

    def saved(self, operands: tuple[Any, ...], results: tuple[Any, ...]) -> tuple[Any, ...]:
        return operands[1:]

    def jvp(self, tangents: tuple[Any, ...], saved: Saved) -> Any:
        return self((tangents[0], *saved.tensors), saved.options)


class Transpose(_LinearRules):
    """The backward pass of a linear operator.

    Its options are the input's shape, and then the forward call's options.
    """

    def __init__(self, forward: Linear) -> None:
        super().__init__(f"grad.{forward.name}", forward.rank)
        self.forward, self.folds_batch = forward, forward.folds_batch
        if "grad_output" not in self.operands:
            self.operands = ("grad_output", *forward.operands[1:])

    @functools.cached_property
    def options(self) -> tuple[Option, ...]:
        own = (option for option in self.forward.options if option.name != self.forward.switch)
        return (INPUT_SHAPE, *own)

    def document(self, text: str) -> str:
        return self.forward.document(text)

    def fixed_rank(self, options: Options) -> int | None:
        return self.forward.fixed_rank(options[1:])

    def settle(
        self, input: Any, shape: Shape, options: Options, channel_axis: Any
    ) -> tuple[Arrangement | None, Options]:
        """Return the arrangement of the forward call's input, and the options to match it."""
        forward_shape, *others = options
        found = self.forward.arrangement(input, forward_shape, tuple(others), channel_axis)
        return found, (found.inward(forward_shape), *others) if found else options

    def transposed(self, grad_output: Operand, shape: Shape, *arguments: Any) -> Spec:
        """Check the forward call on an input of `shape`, and return its transposed `Spec`."""
        types = self.forward.gradient_types
        real = FLOAT64 if grad_output.dtype == FLOAT64 and FLOAT64 in types else FLOAT32
        forward: Any = self.forward.describe(Operand(tuple(shape), real), *arguments)
        return forward.transposed(check_gradient(grad_output, forward.shape, types))

    def describe(self, grad_output: Operand, *arguments: Any) -> Spec:
        count = len(self.operands) - 1
        return self.transposed(
            grad_output, arguments[count], *arguments[:count], *arguments[count + 1 :]
        )

    def vjp(self, gradient: Any, saved: Saved) -> tuple[Any, ...]:
        found = self.forward((gradient, *saved.tensors), saved.options[1:])
        return found, *[None] * len(saved.tensors)


class Linear(_LinearRules):
    """An operator that is linear in its first operand. Its `Spec` must have `transposed(dtype)`."""

    backward: Transpose
    gradient_types = dtypes.FLOATS

    def __init__(self, name: str, rank: int | None, backward: type[Transpose] = Transpose) -> None:
        super().__init__(name, rank)
        self.backward = backward(self)

    def call_backward(
        self, operands: tuple[Any, ...], input: Any, options: Options, out: Any, channel_axis: Any
    ) -> Any:
        """Make a public call of the backward pass. Only the input's shape is used."""
        return self.backward.call(operands, (shape_of("input", input), *options), out, channel_axis)

    def vjp(self, gradient: Any, saved: Saved) -> tuple[Any, ...]:
        found = self.backward((gradient, *saved.tensors), (saved.shapes[0], *saved.options))
        return found, *[None] * len(saved.tensors)
