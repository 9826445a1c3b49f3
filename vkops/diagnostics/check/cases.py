"""One call with its data, which can be made on any namespace of operators."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

import vkops
from vkops import reference
from vkops.calls import routing
from vkops.calls.arrays import operand_of
from vkops.calls.operator import Operator, Options
from vkops.calls.spec import Spec
from vkops.diagnostics.check.compare import mismatch
from vkops.dtypes import Array, Shape
from vkops.operators import BACKWARDS, OPERATORS


@dataclass(frozen=True, eq=False)
class Case:
    """One call with its data.

    With an `input_shape` it is a backward pass, and its first operand is `grad_output`.
    """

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
        """Return the call on `vkops` or another namespace, as a function of its operands."""
        if not self.input_shape:
            forward = getattr(namespace, self.operator)
            invoke = OPERATORS[self.operator].invoke
            return lambda *operands, **out: invoke(forward, operands, **self.kwargs, **out)
        backward, names = getattr(namespace.grad, self.operator), BACKWARDS[self.operator].operands
        # The input's shape is passed in its place, unless the backward pass has the input as an
        # operand.
        shape = {OPERATORS[self.operator].operands[0]: self.input_shape}
        return lambda *operands: backward(
            **shape | dict(zip(names, operands, strict=True)), **self.kwargs
        )

    @cached_property
    def spec(self) -> Spec:
        def check(operator: Operator, operands: Any, options: Options, _: Any) -> Spec:
            return operator.check(list(map(operand_of, operands)), options)

        return routing.under(check, self.function(vkops), *self.operands)

    @cached_property
    def expected(self) -> Any:
        return self.function(reference)(*self.operands)

    @property
    def is_exact(self) -> bool:
        return self.spec.is_exact

    def mismatch(self, results: Any) -> str | None:
        return mismatch(results, self.expected, exact=self.is_exact)

    def repeated(self, copies: int) -> Case:
        """Return the same call on several copies of its batch."""
        if copies == 1:
            return self
        shape = self.input_shape and (self.input_shape[0] * copies, *self.input_shape[1:])
        operands = tuple(np.concatenate([operand] * copies) for operand in self.operands)
        return replace(self, operands=operands, input_shape=shape)

    def backward(self, rng: np.random.Generator) -> Case:
        """Return this call's backward pass, with a random `grad_output`."""
        forward = OPERATORS[self.operator]
        known = dict(zip(forward.operands, self.operands, strict=True))
        if forward.switch:
            known["indices"] = replace(self, kwargs=self.kwargs | {forward.switch: True}).expected[
                1
            ]
        shape, dtype = self.spec.results[0]
        known["grad_output"] = (rng.standard_normal(shape) / self.spec.gain).astype(dtype)
        operands = tuple(known[name] for name in BACKWARDS[self.operator].operands)
        return Case(self.operator, operands, self.kwargs, self.operands[0].shape)
