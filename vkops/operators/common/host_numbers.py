"""Small arrays of numbers that are read on the host."""

from __future__ import annotations

from typing import Any

import numpy as np

from vkops.calls import arrays
from vkops.calls.device_array import DeviceArray
from vkops.dtypes import Array
from vkops.errors import ArgumentTypeError
from vkops.operators.tensor.methods import Methods


def numbers_of(name: str, given: Any) -> Array:
    if isinstance(given, Methods) and not isinstance(given, DeviceArray):
        raise ArgumentTypeError(f"{name} has no values inside compile; give a list, or capture it")
    try:
        return np.asarray(arrays.as_array(name, given) if arrays.is_torch(given) else given, float)
    except (TypeError, ValueError):
        raise ArgumentTypeError(
            f"{name} is not all numbers in rows of one length; give an array"
        ) from None
