"""The element types, and which operators take them."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from vkops.errors import Argument, ArgumentTypeError

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

BOOL = np.dtype("bool")
FLOAT32 = np.dtype("float32")
FLOAT64 = np.dtype("float64")
INT32 = np.dtype("int32")
INT64 = np.dtype("int64")
UINT8 = np.dtype("uint8")
# NumPy has no bfloat16. A one-field record carries its bits and refuses all arithmetic.
BFLOAT16 = np.dtype([("bfloat16", "=u2")])

# These are summed in float32.
FLOATS32: tuple[DType, ...] = (FLOAT32, np.dtype("float16"), BFLOAT16)
SMALL_INTEGERS: tuple[DType, ...] = tuple(map(np.dtype, ("uint8", "int8", "int16", "uint16")))
WIDE_INTEGERS: tuple[DType, ...] = (INT32, np.dtype("uint32"), INT64, np.dtype("uint64"))
FLOATS: tuple[DType, ...] = (*FLOATS32, FLOAT64)
SAMPLED: tuple[DType, ...] = (*FLOATS32, *SMALL_INTEGERS)  # float32 holds all their values.
FILTERED: tuple[DType, ...] = (*SAMPLED, FLOAT64)
MOVED: tuple[DType, ...] = (*SAMPLED, *WIDE_INTEGERS[:2], BOOL, *WIDE_INTEGERS[2:], FLOAT64)
LABELS: tuple[DType, ...] = tuple(dtype for dtype in MOVED if dtype.kind in "iub")


def arange(*bounds: int) -> Array:
    """Return `np.arange` in 64 bits.

    NumPy 1's default integer has 32 bits on Windows, where products of positions would wrap.
    """
    return np.arange(*bounds, dtype=np.int64)


def largest_magnitude(integers: Array) -> int:
    """Return the largest absolute value.

    `np.abs` would wrap a type's lowest value, and make a copy.
    """
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0)))


def range_of(dtype: DType) -> range:
    """Return every value of an integer type, or of bool."""
    count = 2 if dtype == BOOL else 1 << 8 * dtype.itemsize
    return range(-count // 2, count // 2) if dtype.kind == "i" else range(count)


def is_value_of(dtype: DType, number: float) -> bool:
    """Return whether an integer type, or bool, holds this number exactly."""
    possible = range_of(dtype)
    return possible.start <= number < possible.stop and number == int(number)


def float_for(dtype: DType) -> DType:
    """Return the type of float in which values of this type are blended."""
    return FLOAT64 if dtype in (FLOAT64, *WIDE_INTEGERS) else FLOAT32


def from_bits(bits: int, dtype: DType) -> Any:
    """Return the scalar of this type that has these bits. A bfloat16 comes back as a float32."""
    if dtype == BFLOAT16:
        bits, dtype = bits << 16, FLOAT32
    return np.array(bits, f"u{dtype.itemsize}").view(dtype)[()]


def name_of(dtype: DType) -> str:
    return "bfloat16" if dtype == BFLOAT16 else str(dtype)


def native(dtype: DType) -> DType:
    """Return the same type in the host's byte order."""
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def result_type(dtype: DType, accepted: tuple[DType, ...], name: str = "input") -> DType:
    """Return the type if it is among `accepted`, or raise an error that names the fix."""
    if dtype in accepted:
        return dtype
    if FLOAT32 not in accepted:
        fix = "if it holds only whole numbers, cast it with .astype(numpy.int64)"
    elif dtype in WIDE_INTEGERS and FLOAT64 in accepted:
        fix = 'cast it with .astype("float64"), or for labels use mode_pool or nearest'
    else:
        fix = 'cast it with .astype("float32"), or .to(torch.float32)'
    raise ArgumentTypeError(
        Argument(name),
        f" has type {name_of(dtype)}, which is not one of {', '.join(map(name_of, accepted))}",
        fix=fix,
    )
