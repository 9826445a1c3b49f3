"""Helps to lower the operators whose data says where in a plane they read."""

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


def coordinate_type(dtype: DType) -> DType:
    """Return the type that coordinates of this type are used in, which is at most float32."""
    return FLOAT32 if dtype == FLOAT64 else dtype


def arranged(builder: Builder, value: Value, like: TensorDesc) -> Value:
    """Return a value in the layout of `like`."""
    return builder.convert(value, like._replace(shape=value.desc.shape, dtype=value.desc.dtype))


def planar(builder: Builder, value: Value) -> Value:
    return arranged(builder, value, value.desc._replace(layout="planar"))


def coordinates(builder: Builder, value: Value) -> Value:
    """Return coordinates as kernels read them: planar, and no wider than float32."""
    return planar(builder, cast(builder, value, coordinate_type(value.desc.dtype)))


def cast(builder: Builder, value: Value, dtype: DType) -> Value:
    if value.desc.dtype == dtype:
        return value
    return CAST.describe(Operand(*value.desc[:2]), dtype).lower(builder, value)[0]


def check_plane(shape: Shape, dtype: DType, limit: int, fix: str = "work on it in parts") -> None:
    """Refuse a plane of over `limit` bytes, since a kernel has to bind it whole."""
    if (nbytes := math.prod(shape) * dtype.itemsize) > limit:
        raise ArgumentError(
            f"a plane of {dtypes.name_of(dtype)}{list(shape)} has {nbytes} bytes, past the"
            f" device's binding_bytes of {limit}",
            fix=fix,
        )


def bindable(desc: TensorDesc, limit: int) -> TensorDesc:
    """Return `desc`, made planar if a plane of four packed channels would not fit a binding."""
    nbytes = 4 * math.prod(desc.shape[2:]) * desc.dtype.itemsize
    return desc._replace(layout="planar") if desc.is_packed and nbytes > limit else desc
