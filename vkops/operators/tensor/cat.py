"""`cat`, which joins arrays along an axis."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkops.calls import routing
from vkops.calls.operator import Sample
from vkops.calls.spec import Operand, Spec
from vkops.compiler.builder import Builder, Values
from vkops.compiler.concat import Concat
from vkops.compiler.expressions import Read, cast, identity_map
from vkops.compiler.fused import Fused
from vkops.compiler.stages import Value
from vkops.dtypes import MOVED, Array, Shape
from vkops.errors import Argument, ArgumentError, ArgumentTypeError
from vkops.operators.common import arguments as check, draws, numerics
from vkops.operators.common.types import HostArray, T
from vkops.operators.tensor.elementwise import promoted
from vkops.operators.tensor.mapped import (
    Rearranged,
    TensorOperator,
    check_operand,
    is_for_pytorch,
    pytorchs,
)

_FEW, _SMALL_BYTES = 8, 64 << 10


@dataclass(frozen=True)
class _Joined(Rearranged):
    dim: int

    @property
    def batched(self) -> bool:
        return len(self.result.shape) > 3

    def lower(self, builder: Builder, *operands: Value) -> Values:
        """Add the copies into one result, which takes the layout of the largest operand.

        They go to a buffer first, since a texture cannot be written a part at a time.
        """
        like = max(
            (value.desc for value in operands), key=lambda d: (math.prod(d.shape), d.is_packed)
        )
        desc = like._replace(shape=self.result.shape, dtype=self.result.dtype)
        joined, start, parts = Value(desc.in_buffer()), 0, []
        for value in operands:
            domain = joined.desc._replace(shape=value.desc.shape)
            target = list(identity_map(len(desc.shape)))
            target[self.dim] = target[self.dim]._replace(start=start)
            start += domain.shape[self.dim]
            if not domain.nbytes:
                continue
            source = value if domain.is_packed else builder.convert(value, value.desc.in_buffer())
            copy = cast(Read.whole(source), desc.dtype)
            parts.append(Fused.of((joined,), domain, copy, tuple(target)))
        builder.append(Concat(tuple(part.sources[0] for part in parts), (joined,), tuple(parts)))
        return (builder.convert(joined, desc),)

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        dtype, joined = self.result.dtype, [numerics.decode(x, x.dtype) for x in operands]
        return (numerics.encode(np.concatenate(joined, self.dim), dtype),)


class _Cat(TensorOperator):
    operands = ("tensors",)

    @functools.cached_property
    def labels(self) -> Any:
        return itertools.repeat("cat: an item of tensors")

    def describe(self, *given: Any) -> Spec:
        *operands, dim = given
        first = operands[0].shape
        axis = check.axis("dim", dim, first)
        for position, operand in enumerate(operands):
            check_operand(f"tensors[{position}]", operand)
            shape = operand.shape
            if (
                len(shape) != len(first)
                or shape[:axis] + shape[axis + 1 :] != first[:axis] + first[axis + 1 :]
            ):
                raise ArgumentError(
                    Argument(f"tensors[{position}]"),
                    f" has shape {shape}, and tensors[0] has {first}",
                    fix=f"make them agree on every axis but dim={dim}",
                )
        shape = (*first[:axis], sum(x.shape[axis] for x in operands), *first[axis + 1 :])
        return _Joined(
            Operand(shape, functools.reduce(promoted, (x.dtype for x in operands))), axis
        )

    def samples(self) -> list[Sample]:
        return [Sample(2, MOVED, {"dim": 1}), Sample(2, MOVED, {"dim": -1})]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        return {"dim": draws.pick(rng, (1, 1, 0, 2, -1))}

    def call_on(
        self, x: Array, options: dict[str, Any]
    ) -> tuple[tuple[Array, ...], dict[str, Any]]:
        return (x, np.flip(x, -1).copy()), options

    def invoke(self, function: Callable[..., Any], operands: Sequence[Any], **named: Any) -> Any:
        return function(operands, **named)


CAT = _Cat("cat")


def _small_kind(value: Any) -> Any:
    """Return what small arrays that can share an upload have in common, or else a unique key."""
    is_small = type(value) is np.ndarray and value.nbytes <= _SMALL_BYTES
    return value.dtype.str if is_small else object()


def _in_few_uploads(tensors: Sequence[Any], dim: Any) -> Sequence[Any]:
    """Put neighbouring small arrays together, since each upload costs more than its bytes."""
    try:
        runs = ([*run] for _, run in itertools.groupby(tensors, _small_kind))
        return [np.concatenate(run, operator.index(dim)) if run[1:] else run[0] for run in runs]
    except (TypeError, ValueError):  # The operator's own checks will name the fault.
        return tensors


@CAT.public
def cat(tensors: Sequence[T | HostArray], dim: int = 0, *, out: T | None = None) -> T:
    """Return the arrays joined along the axis `dim`, which is the first by default.

    They agree in the size of every other axis. The result has their common type.

    >>> vkops.cat([np.ones((1, 3, 8, 8), "float32"), np.ones((1, 5, 8, 8), "uint8")], 1).shape
    (1, 8, 8, 8)
    """
    if not isinstance(tensors, (tuple, list)):
        raise ArgumentTypeError(
            Argument("cat: tensors"), f" is a {type(tensors).__name__}", fix="give a list of arrays"
        )
    if not tensors:
        raise ArgumentError(Argument("cat: tensors"), " is empty", fix="give at least one array")
    if is_for_pytorch(tensors[0]):
        return pytorchs("cat", out, tensors, dim)
    if len(tensors) > _FEW and not routing.current():
        tensors = _in_few_uploads(tensors, dim)
    return CAT(tuple(tensors), (dim,), out)
