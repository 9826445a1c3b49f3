"""The interpreter behind `vkops.meta`, which checks a call and returns its first result's shape."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from vkops import dtypes
from vkops.calls.operator import Operator, Options
from vkops.calls.spec import Operand
from vkops.errors import Argument, ArgumentTypeError
from vkops.operators.common.arguments import shape_of


def _operand(operator: Operator, name: str, value: Any) -> Operand:
    dtype = getattr(value, "dtype", None)
    if not isinstance(dtype, np.dtype):
        dtype = operator.operand_types.get(name, dtypes.FLOAT32)
    return Operand(shape_of(name, value), dtypes.native(dtype))


def call(operator: Operator, operands: tuple[Any, ...], options: Options, out: Any) -> Any:
    if out is not None:
        raise ArgumentTypeError(
            Argument(f"meta.{operator.name}: out"), " has no use here", fix="leave it out"
        )
    named = zip(itertools.cycle(operator.operands), operands)
    return operator.check([_operand(operator, *pair) for pair in named], options).results[0].shape
