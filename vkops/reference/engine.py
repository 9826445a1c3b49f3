"""Checks a call on host arrays and runs it in NumPy."""

from __future__ import annotations

from typing import Any

from vkops import arrays
from vkops.meta.operators import Operator
from vkops.reference import kernels


def call(
    operator: Operator,
    operands: tuple[Any, ...],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    out: Any,
) -> Any:
    name = operator.name
    inputs = list(map(arrays.as_array, operator.labels, operands))
    described = [arrays.operand_of(array) for array in inputs]
    spec = operator.describe(described, args, kwargs)
    outs = arrays.destinations(out)
    if out is not None:
        arrays.check_out_count(name, outs, len(spec.results))
    for position, destination in enumerate(outs):
        arrays.check_out(name, destination, spec.results[position], [*inputs, *outs[:position]])
    if spec.follows_indices:
        arrays.check_index_limit(name, arrays.index_limit(inputs[1]), spec.indexed_plane)
    if spec.dtype != described[0].dtype:
        arrays.warn_of_narrowing(name)
    results = kernels.run(spec, *inputs)
    for destination, result in zip(outs, results, strict=False):
        destination[...] = result
    results = outs or results
    return results if spec.returns_indices else results[0]
