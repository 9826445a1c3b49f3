"""Checks a call on host arrays and runs it in NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from vkops.calls import arrays, checks
from vkops.calls.operator import Operator, Options
from vkops.errors import Argument, ArgumentTypeError


def call(operator: Operator, operands: tuple[Any, ...], options: Options, out: Any) -> Any:
    """Interpret a public call in NumPy. This is the reference's `routing.Interpreter`."""
    inputs = list(map(arrays.as_array, operator.labels, operands))
    described = list(map(arrays.operand_of, inputs))
    spec, outs = operator.check(described, options), checks.destinations(out)
    if out is not None:
        checks.check_outs(operator.name, outs, spec, inputs)
    if not all(isinstance(destination, np.ndarray) for destination in outs):
        raise ArgumentTypeError(
            Argument(f"{operator.name}: out"), " is a Tensor", fix="give a NumPy array"
        )
    for position, bound in spec.index_bounds.items():
        checks.check_indices(operator.name, bound, inputs[position])
    for position, refuse in spec.value_checks.items():
        checks.check_values(operator.name, refuse, inputs[position])
    with np.errstate(all="ignore"):  # Overflow and NaN are answers here.
        results = spec.reference(*inputs)
    for destination, result in zip(outs, results, strict=False):
        destination[...] = result
    results = outs or results
    return results[0] if len(results) == 1 else results
