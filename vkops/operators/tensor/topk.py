"""`topk`, as a tournament.

The best k elements lie in the k groups with the best maxima. So maxima of groups are taken until
few are left, which is linear in the input. On the way back, each level sorts only k groups.
"""

from __future__ import annotations

import sys
from collections import namedtuple
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple

import numpy as np

from vkops.calls import routing
from vkops.calls.operator import Sample
from vkops.calls.spec import Operand, Spec
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import ceil_div
from vkops.compiler.selection import Ranking
from vkops.compiler.stages import Value
from vkops.dtypes import INT64, MOVED, Array, Shape
from vkops.errors import ArgumentError
from vkops.operators.common import arguments as check, draws, numerics, shapes
from vkops.operators.common.types import HostArray, T
from vkops.operators.tensor.mapped import (
    TensorOperator,
    check_binding,
    check_operand,
    is_for_pytorch,
    planar,
    stored,
)
from vkops.operators.tensor.reductions import by_segments

MOST = 1024
_FEW = 64  # This many elements are ranked at once, whatever k is.
_FAN = 8  # This many sorted runs merge in one round.


if TYPE_CHECKING:  # Python 3.10 has no generic named tuples.

    class TopK(NamedTuple, Generic[T]):
        values: T
        indices: T

else:
    TopK = namedtuple("TopK", ("values", "indices"))


@dataclass(frozen=True)
class _Best(Spec):
    input: Operand
    k: int
    dim: int
    is_exact = True

    @property
    def results(self) -> tuple[Operand, ...]:
        shape = (*self.input.shape[: self.dim], self.k, *self.input.shape[self.dim + 1 :])
        return Operand(shape, self.input.dtype), Operand(shape, INT64)

    def value_ranges(self, *operands: range | None) -> dict[int, range | None]:
        return {0: operands[0], 1: range(self.input.shape[self.dim])}

    def lower(self, builder: Builder, *operands: Value) -> Values:
        (value,), dim, dtype = operands, self.dim, self.input.dtype
        check_binding(builder, f"dim={dim}", value.desc.shape[dim] * dtype.itemsize)
        group = 8 if self.k <= 128 else 4
        levels = [builder.relayout(value, "planar")]
        while levels[-1].desc.shape[dim] > max(self.k * group, _FEW) and self.k:
            levels.append(by_segments(builder, "amax", levels[-1], dim, size=group))
        best = self._sorted(builder, levels.pop(), (), 1)
        while levels:
            best = self._sorted(builder, levels.pop(), best[1:], group)
        return best

    def _sorted(self, builder: Builder, level: Value, picks: Values, group: int) -> Values:
        """Add the rounds that find the best of a level, among the groups that `picks` names."""
        count, run = (level, *picks)[-1].desc.shape[self.dim] * group, 1
        while True:
            runs = ceil_div(count, run)
            fan = runs if runs <= _FEW and run == 1 else min(runs, _FAN)
            merged_run = min(run * fan, self.k)
            whole, rest = divmod(count, run * fan)
            count = whole * merged_run + min(rest, merged_run)
            shape = (*level.desc.shape[: self.dim], count, *level.desc.shape[self.dim + 1 :])
            descs = [planar(shape, dtype) for _, dtype in self.results]
            details = self.dim, group, run, fan, merged_run
            best = builder.add(Ranking, (level, *picks), descs, *details)
            if fan == runs or not count:
                return best
            picks, group, run = best[1:], 1, merged_run

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        dtype, dim = self.results[0].dtype, self.dim
        held = operands[0]
        # A stable sort of the reverse, reversed, puts NaNs and the first of equals first.
        order = np.argsort(np.flip(numerics.decode(held, dtype), dim), dim, kind="stable")
        indices = held.shape[dim] - 1 - np.flip(order, dim).take(range(self.k), dim).astype(INT64)
        return np.take_along_axis(held, indices, dim), indices


class _TopK(TensorOperator):
    result_count = 2

    def describe(self, input: Operand, k: int, dim: int) -> Spec:
        check_operand("input", input)
        axis = check.axis("dim", dim, input.shape)
        if (k := check.integer("k", k, 0, MOST)) > input.shape[axis]:
            raise ArgumentError(
                f"k={k} for dim={dim} of the shape {input.shape}",
                fix=f"give at most {input.shape[axis]}",
            )
        return _Best(input, k, axis)

    def samples(self) -> list[Sample]:
        types = MOVED
        return [Sample(2, types, {"k": 3}), Sample(2, types, {"k": 2, "dim": 1})]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        return {"k": draws.pick(rng, (1, 2, 5)), "dim": draws.pick(rng, (-1, -1, 0, 1, 2))}


TOPK = _TopK("topk")


def stable_topk(input: Any, k: int, dim: int) -> Any:
    """Return `topk` of a torch tensor by a stable sort, since `torch.topk` leaves ties open."""
    torch = sys.modules["torch"]
    if torch.overrides.has_torch_function_unary(input):
        return torch.overrides.handle_torch_function(stable_topk, (input,), input, k, dim)
    k = TOPK.check([Operand(tuple(input.shape), INT64)], (k, dim)).results[0].shape[dim]
    ranked = input.sort(dim=dim, descending=True, stable=True)
    # A view would keep all that was sorted alive.
    return tuple(x.narrow(dim, 0, k).clone(memory_format=torch.contiguous_format) for x in ranked)


@TOPK.public
def topk(input: T | HostArray, k: int, dim: int = -1, *, out: tuple[T, T] | None = None) -> TopK[T]:
    """Return the `k` largest `values` along an axis, largest first, and their `indices`.

    `input` has any type, and `k` is up to 1,024. The first of equal values wins, and NaN is the
    largest. The indices are int64.

    >>> [x.tolist() for x in vkops.topk(np.array([1, 7, 3, 7], "uint8"), 3)]
    [[7, 7, 3], [1, 3, 2]]
    """
    if is_for_pytorch(input):
        found = stable_topk(input, k, dim)
        return TopK(*(found if out is None else stored("topk", out, *found)))
    found = TOPK((input,), (k, dim), out)
    is_pair = isinstance(found, tuple) and routing.current() is not shapes.call
    return TopK(*found) if is_pair else found
