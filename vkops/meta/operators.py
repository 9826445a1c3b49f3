"""The table of operators, from which every public namespace is made."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from vkops.dtypes import FLOAT32, Shape
from vkops.errors import ArgumentError, ArgumentTypeError
from vkops.meta import pooling, resampling
from vkops.meta.backward import transpose
from vkops.meta.spec import Operand, Spec


@dataclass(frozen=True, eq=False)
class Operator:
    """A name and its meta function, whose first parameters are the array `operands`."""

    name: str
    meta: partial[Spec]
    operands: tuple[str, ...] = ("input",)

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.meta)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """How errors name the operands."""
        return tuple(f"{self.name}: {operand}" for operand in self.operands)

    @property
    def doc(self) -> str:
        return inspect.getdoc(self.meta.func) or ""

    @property
    def rank(self) -> int | None:
        """The number of spatial axes, where the name gives it."""
        return int(self.name[-2]) if self.name[-2].isdigit() else None

    @cached_property
    def options(self) -> dict[str, inspect.Parameter]:
        """The parameters after the operands."""
        return dict(list(self.signature.parameters.items())[len(self.operands) :])

    @cached_property
    def is_max_pool(self) -> bool:
        return "return_indices" in self.signature.parameters

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Every argument by name, defaults included."""
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            names = ", ".join(self.signature.parameters)
            raise ArgumentTypeError(f"{self.name}: {error}; it takes {names}") from None
        bound.apply_defaults()
        return bound.arguments

    def describe(
        self, operands: Sequence[Operand], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Spec:
        """Check a call and size its result."""
        try:
            spec = self.meta(*operands, *args, **kwargs)
            if all(type(size) is int for size in spec.shape_in + spec.shape):
                spec.check_limits()
        except (ArgumentError, ArgumentTypeError) as error:
            raise type(error)(f"{self.name}: {error}") from None
        except TypeError:
            self.bind((*operands, *args), kwargs)
            raise
        return spec

    @cached_property
    def backward(self) -> Operator:
        """Takes `grad_output`, any indices, the input's shape, and this operator's arguments."""

        def linear(grad_output: Operand, shape: Shape, /, *args: Any, **kwargs: Any) -> Spec:
            return transpose(self.meta(Operand(shape, FLOAT32), *args, **kwargs), grad_output)

        def indexed(
            grad_output: Operand, indices: Operand, shape: Shape, /, *args: Any, **kwargs: Any
        ) -> Spec:
            operands = (Operand(shape, FLOAT32), indices)[: len(self.operands)]
            return transpose(self.meta(*operands, *args, **kwargs), grad_output, indices)

        if self.is_max_pool or "indices" in self.operands:
            return Operator(f"grad.{self.name}", partial(indexed), ("grad_output", "indices"))
        return Operator(f"grad.{self.name}", partial(linear), ("grad_output",))


def _ranks(stem: str, meta: Callable[..., Spec], *more_operands: str) -> list[Operator]:
    operands = ("input", *more_operands)
    return [Operator(f"{stem}{rank}d", partial(meta, rank), operands) for rank in (1, 2, 3)]


def _upsample(mode: str) -> Operator:
    rank = resampling.FILTERS[mode].rank
    return Operator(f"upsample_{mode}{rank}d", partial(resampling.upsample, mode, rank))


OPERATORS = {
    operator.name: operator
    for operator in (
        Operator("avg_pool1d", partial(pooling.avg_pool1d)),
        *_ranks("avg_pool", pooling.avg_pool)[1:],
        *_ranks("max_pool", pooling.max_pool),
        *_ranks("adaptive_avg_pool", pooling.adaptive_avg_pool),
        *_ranks("adaptive_max_pool", pooling.adaptive_max_pool),
        *_ranks("max_unpool", pooling.max_unpool, "indices"),
        *_ranks("upsample_nearest", resampling.upsample_nearest),
        *map(_upsample, ("linear", "bilinear", "bicubic", "trilinear")),
        Operator("interpolate", partial(resampling.interpolate)),
    )
}
