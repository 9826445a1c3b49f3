"""One call with its data, which can be made on any namespace of operators."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from vkops import reference
from vkops.diagnostics.check.compare import mismatch
from vkops.dtypes import Array, Shape
from vkops.meta.operators import OPERATORS


@dataclass(frozen=True, eq=False)
class Case:
    """With an `input_shape` it is a backward pass, and its first operand is `grad_output`."""

    operator: str
    operands: tuple[Array, ...]
    kwargs: dict[str, Any]
    input_shape: Shape | None = None

    def __str__(self) -> str:
        first, named = self.operands[0], ", ".join(f"{k}={v!r}" for k, v in self.kwargs.items())
        if self.input_shape:
            return f"grad.{self.operator}({first.dtype}{first.shape}, {self.input_shape}, {named})"
        return f"{self.operator}({first.dtype}{first.shape}, {named})"

    def function(self, namespace: Any) -> Callable[..., Any]:
        """The call, as a function of its operands."""
        if not self.input_shape:
            forward = getattr(namespace, self.operator)
            return lambda *operands, **out: forward(*operands, **self.kwargs, **out)
        backward = getattr(namespace.grad, self.operator)
        return lambda gradient, *indices: backward(
            gradient,
            self.input_shape,
            **dict(zip(["indices"], indices, strict=False)),
            **self.kwargs,
        )

    @cached_property
    def expected(self) -> Any:
        return self.function(reference)(*self.operands)

    @property
    def is_exact(self) -> bool:
        """Whether it only selects values."""
        nearest = "nearest" in self.kwargs.get(
            "mode", self.operator.replace("interpolate", "nearest")
        )
        return "unpool" in self.operator or (
            not self.input_shape and (nearest or "max" in self.operator)
        )

    def mismatch(self, results: Any) -> str | None:
        return mismatch(results, self.expected, exact=self.is_exact)

    def repeated(self, copies: int) -> Case:
        """The call on several copies of its batch."""
        if copies == 1:
            return self
        shape = self.input_shape and (self.input_shape[0] * copies, *self.input_shape[1:])
        operands = tuple(np.concatenate([operand] * copies) for operand in self.operands)
        return replace(self, operands=operands, input_shape=shape)

    def backward(self, rng: np.random.Generator) -> Case:
        values, indices = self.expected, self.operands[1:]
        if OPERATORS[self.operator].is_max_pool:
            values, *indices = replace(self, kwargs=self.kwargs | {"return_indices": True}).expected
        gradient = rng.standard_normal(values.shape).astype(values.dtype)
        return Case(self.operator, (gradient, *indices), self.kwargs, self.operands[0].shape)
