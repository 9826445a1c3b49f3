"""`table[indices]`."""

from __future__ import annotations

import numpy as np

from vkops import dtypes
from vkops.calls.spec import Operand, Spec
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


class _LookedUp(Rearranged):
    def lower(self, builder: Builder, *operands: Value) -> Values:
        table, indices = (builder.relayout(value, "planar") for value in operands)
        check_binding(builder, "the table", table.desc.nbytes)
        return builder.add(Lookup, (table, indices), [planar(*self.result)])

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        table, indices = operands
        if indices.dtype == np.uint64:
            indices = np.minimum(indices, len(table))
        rows = indices.astype(np.int64).clip(-len(table), len(table) - 1)
        return (np.array(table[rows]),)


class _Lookup(TensorOperator):
    operands = ("the table", "an index")

    def describe(self, table: Operand, indices: Operand) -> Spec:
        if indices.dtype.kind not in "iu":
            raise ArgumentTypeError(
                f"a Tensor's index holds {dtypes.name_of(indices.dtype)}; give integers,"
                " or use vkops.where for a mask"
            )
        if not table.shape or (not table.shape[0] and 0 not in indices.shape):
            raise ArgumentError(f"the table has shape {table.shape}; give one with rows")
        check_rank("the result", shape := (*indices.shape, *table.shape[1:]))
        return _LookedUp(Operand(shape, table.dtype))


LOOKUP = _Lookup("indexing")
