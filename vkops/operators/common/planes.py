"""Lowering for the operators whose data says where they read."""

from __future__ import annotations

import math

from vkops import dtypes
from vkops.calls.spec import Operand
from vkops.compiler.builder import Builder
from vkops.compiler.descs import TensorDesc
from vkops.compiler.stages import Value
from vkops.dtypes import FLOAT32, FLOAT64, DType, Shape
from vkops.errors import ArgumentError
from vkops.operators.tensor.elementwise import CAST


def computed_as(dtype: DType) -> DType:
    return FLOAT32 if dtype == FLOAT64 else dtype


def arranged(builder: Builder, value: Value, like: TensorDesc) -> Value:
    """In another's layout, and narrowed if it is float64."""
    shape, dtype = value.desc.shape, computed_as(value.desc.dtype)
    return builder.convert(value, like._replace(shape=shape, dtype=dtype))


def planar(builder: Builder, value: Value) -> Value:
    return arranged(builder, value, value.desc._replace(layout="planar"))


def cast(builder: Builder, value: Value, dtype: DType) -> Value:
    if value.desc.dtype == dtype:
        return value
    return CAST.describe(Operand(*value.desc[:2]), dtype).lower(builder, value)[0]


def check_plane(shape: Shape, dtype: DType, limit: int, fix: str = "work on it in parts") -> None:
    if (nbytes := math.prod(shape) * computed_as(dtype).itemsize) > limit:
        raise ArgumentError(
            f"a plane of {dtypes.name_of(dtype)}{list(shape)} has {nbytes} bytes, past the device's"
            f" binding_bytes of {limit}; {fix}"
        )


def bindable(desc: TensorDesc, limit: int) -> TensorDesc:
    """Planar, if a plane of four packed channels would not fit a binding."""
    nbytes = 4 * math.prod(desc.shape[2:]) * computed_as(desc.dtype).itemsize
    return desc._replace(layout="planar") if desc.is_packed and nbytes > limit else desc
