"""Small arrays of numbers that are read on the host."""

from __future__ import annotations

from typing import Any

import numpy as np

from vkops.calls import arrays
from vkops.calls.device_array import DeviceArray
from vkops.dtypes import BFLOAT16, FLOAT64, Array, DType
from vkops.errors import Argument, ArgumentTypeError
from vkops.operators.common import numerics
from vkops.operators.tensor.methods import Methods


def numbers_of(name: str, given: Any, dtype: DType | None = FLOAT64) -> Array:
    """Return numbers, lists or any array as an array of `dtype`. A placeholder is refused."""
    if isinstance(given, Methods) and not isinstance(given, DeviceArray):
        raise ArgumentTypeError(
            Argument(name), " has no values inside compile", fix="give a list, or capture it"
        )
    if arrays.is_array_like(given):
        given = np.asarray(given) if isinstance(given, Methods) else arrays.as_array(name, given)
        given = numerics.decode(given, BFLOAT16) if given.dtype == BFLOAT16 else given
    try:
        return np.asarray(given, dtype)
    except (TypeError, ValueError, OverflowError):
        raise ArgumentTypeError(
            Argument(name), " is not all numbers in rows of one length", fix="give an array"
        ) from None
