"""The operator behind `table[indices]`, which picks a Tensor's rows by an array of integers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from vkops import dtypes
from vkops.calls.spec import IndexBound, Operand, Spec
from vkops.compiler.builder import Builder, Values
from vkops.compiler.selection import Lookup
from vkops.compiler.stages import Value
from vkops.dtypes import Array
from vkops.errors import ArgumentError, ArgumentTypeError
from vkops.operators.tensor.mapped import (
    Rearranged,
    TensorOperator,
    check_binding,
    check_rank,
    planar,
)


@dataclass(frozen=True)
class _LookedUp(Rearranged):
    rows: int

    @property
    def index_bounds(self) -> dict[int, IndexBound]:
        refusal = f"the index {{}} is out of range for a table of {self.rows} rows"
        fix = "give the table more rows, or limit the indices with vkops.clamp"
        return {1: IndexBound(range(-self.rows, self.rows), refusal, fix)}

    def lower(self, builder: Builder, *operands: Value) -> Values:
        table, indices = (builder.relayout(value, "planar") for value in operands)
        check_binding(builder, "the table", table.desc.nbytes)
        return builder.add(Lookup, (table, indices), [planar(*self.result)])

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        table, indices = operands
        return (np.array(table[indices.astype(np.int64)]),)


class _Lookup(TensorOperator):
    operands = ("the table", "an index")

    def describe(self, table: Operand, indices: Operand) -> Spec:
        if indices.dtype.kind not in "iu":
            raise ArgumentTypeError(
                f"a Tensor's index holds {dtypes.name_of(indices.dtype)}",
                fix="give integers, or use vkops.where for a mask",
            )
        if not table.shape or (not table.shape[0] and 0 not in indices.shape):
            raise ArgumentError(f"the table has shape {table.shape}", fix="give one with rows")
        check_rank("the result", shape := (*indices.shape, *table.shape[1:]))
        return _LookedUp(Operand(shape, table.dtype), table.shape[0])


LOOKUP = _Lookup("indexing")
