"""Each operator's argument checks and output shape, without a device.

    >>> vkops.meta.max_pool2d((1, 64, 112, 112), 3, stride=2, padding=1)
    (1, 64, 56, 56)

In place of an array, a function here takes anything with a `.shape`, or the shape itself. Indices
have the shape of their values.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from vkops import dtypes
from vkops.errors import ArgumentTypeError
from vkops.meta import publish
from vkops.meta.operators import OPERATORS, Operator
from vkops.meta.spec import Operand


def _operand(name: str, value: Any) -> Operand:
    dtype = getattr(value, "dtype", None)
    if not isinstance(dtype, np.dtype):
        dtype = dtypes.INT64 if name == "indices" else dtypes.FLOAT32
    return Operand(publish.shape_of(name, value), dtypes.native(dtype))


def _shape(
    operator: Operator,
    operands: tuple[Any, ...],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    out: Any,
) -> dtypes.Shape:
    if out is not None:
        raise ArgumentTypeError(f"meta.{operator.name}: out has no use here; leave it out")
    return operator.describe(list(map(_operand, operator.operands, operands)), args, kwargs).shape


globals().update(
    (name, publish.forward(operator, _shape, __name__, takes_out=False))
    for name, operator in OPERATORS.items()
)
__all__ = list(OPERATORS)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Callable[..., dtypes.Shape]: ...
