"""Operators that are linear in their first operand. The backward pass is their transpose."""

from __future__ import annotations

import functools
from typing import Any

from vkops import dtypes
from vkops.calls.operator import Operator, Saved
from vkops.calls.options import INPUT_SHAPE, Option
from vkops.calls.spec import Operand, Spec
from vkops.dtypes import Shape
from vkops.errors import ArgumentError


def check_gradient(grad_output: Operand, shape: Shape) -> dtypes.DType:
    """The type of the backward pass's result."""
    if grad_output.shape != shape:
        raise ArgumentError(
            f"grad_output has shape {grad_output.shape}, but these arguments give a result of"
            f" {shape}; give the forward call's input and arguments"
        )
    return dtypes.result_type(grad_output.dtype, dtypes.AVERAGED, "grad_output")


class _LinearRules(Operator):
    """Any further operands only steer it."""

    def saved(self, operands: tuple[Any, ...], results: tuple[Any, ...]) -> tuple[Any, ...]:
        return operands[1:]

    def jvp(self, tangents: tuple[Any, ...], saved: Saved) -> Any:
        return self((tangents[0], *saved.tensors), saved.options)


class Transpose(_LinearRules):
    """Its options are the input's shape, and then the forward call's."""

    def __init__(self, forward: Operator) -> None:
        super().__init__(f"grad.{forward.name}", forward.rank)
        self.forward, self.folds_batch = forward, forward.folds_batch
        if "grad_output" not in self.operands:
            self.operands = ("grad_output", *forward.operands[1:])

    @functools.cached_property
    def options(self) -> tuple[Option, ...]:
        own = (option for option in self.forward.options if option.name != self.forward.switch)
        return (INPUT_SHAPE, *own)

    def transposed(self, grad_output: Operand, shape: Shape, *arguments: Any) -> Spec:
        forward: Any = self.forward.describe(Operand(tuple(shape), dtypes.FLOAT32), *arguments)
        return forward.transposed(check_gradient(grad_output, forward.shape))

    def describe(self, grad_output: Operand, *arguments: Any) -> Spec:
        count = len(self.operands) - 1
        return self.transposed(
            grad_output, arguments[count], *arguments[:count], *arguments[count + 1 :]
        )

    def vjp(self, gradient: Any, saved: Saved) -> tuple[Any, ...]:
        found = self.forward((gradient, *saved.tensors), saved.options[1:])
        return found, *[None] * len(saved.tensors)


class Linear(_LinearRules):
    """Its `Spec` has a `transposed(dtype)`."""

    backward: Transpose

    def __init__(self, name: str, rank: int | None, backward: type[Transpose] = Transpose) -> None:
        super().__init__(name, rank)
        self.backward = backward(self)

    def vjp(self, gradient: Any, saved: Saved) -> tuple[Any, ...]:
        found = self.backward((gradient, *saved.tensors), (saved.shapes[0], *saved.options))
        return found, *[None] * len(saved.tensors)
