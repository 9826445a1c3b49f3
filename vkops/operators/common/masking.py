"""Checks and applies `nodata`, the value that marks cells which hold nothing."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from vkops import dtypes
from vkops.compiler.expressions import Number
from vkops.dtypes import Array, DType
from vkops.errors import Argument, ArgumentError
from vkops.operators.common import arguments as check, numerics
from vkops.operators.tensor.mapped import number


def checked(nodata: Any, dtype: DType) -> Number:
    """Return `nodata` as an element of the input. A float is rounded, as the input's cells were."""
    value: Any = nodata.item() if getattr(nodata, "shape", None) == () else nodata
    value = value if isinstance(value, int) else check.number("nodata", value)
    if dtype.kind in "iub":
        fits = dtypes.is_value_of(dtype, value)
    else:
        fits = abs(value) == math.inf or not np.isinf(value_of(number("nodata", value, dtype)))
    if not fits:
        raise ArgumentError(
            Argument("nodata", nodata),
            f", which no cell of {dtypes.name_of(dtype)} can hold",
            fix="give the value that marks the input's empty cells, or leave it out",
        )
    return number("nodata", value, dtype)


def value_of(nodata: Number) -> Any:
    """Return `nodata` as a number that NumPy can compare."""
    return dtypes.from_bits(nodata.bits, nodata.dtype)


def holds_data(values: Array, nodata: Number) -> Array:
    """Return which of these decoded values are not `nodata`."""
    mark = value_of(nodata)
    return values == values if mark != mark else values != mark


def stepped_aside(means: Array, nodata: Number) -> Array:
    """Round means to the result's type. One that would be taken for `nodata` moves by one step."""
    dtype, rounded = nodata.dtype, numerics.encode(means, nodata.dtype)
    if dtype.kind in "iu":
        moved = np.where(rounded > means, rounded - 1, rounded + 1)
    else:
        moved = (rounded.view(f"u{dtype.itemsize}") ^ 1).view(dtype)
    return np.where(numerics.decode(rounded, dtype) == value_of(nodata), moved, rounded)
