"""Each operator's argument checks and output shape, without a device.

    >>> vkops.meta.max_pool2d((1, 64, 112, 112), 3, stride=2, padding=1)
    (1, 64, 56, 56)

In place of an array, a function here takes anything with a `.shape`, or the shape itself. Indices
have the shape of their values.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from vkops import dtypes
from vkops.calls.namespaces import twins
from vkops.calls.operator import Operator, Options
from vkops.calls.spec import Operand
from vkops.errors import ArgumentTypeError
from vkops.operators import OPERATORS
from vkops.operators.common.arguments import shape_of


def _operand(operator: Operator, name: str, value: Any) -> Operand:
    dtype = getattr(value, "dtype", None)
    if not isinstance(dtype, np.dtype):
        dtype = operator.operand_types.get(name, dtypes.FLOAT32)
    return Operand(shape_of(name, value), dtypes.native(dtype))


def _shape(operator: Operator, operands: tuple[Any, ...], options: Options, out: Any) -> Any:
    if out is not None:
        raise ArgumentTypeError(f"meta.{operator.name}: out has no use here; leave it out")
    named = zip(itertools.cycle(operator.operands), operands)
    return operator.check([_operand(operator, *pair) for pair in named], options).results[0].shape


_find, __dir__ = twins(OPERATORS, _shape, __name__, takes_out=False)


def __getattr__(name: str) -> Callable[..., dtypes.Shape]:
    return _find(name)
