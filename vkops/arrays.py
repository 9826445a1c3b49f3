"""Accepting the caller's host arrays, as operands and as `out`."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from vkops import dtypes
from vkops.dtypes import Array, DType
from vkops.errors import ArgumentError, ArgumentTypeError
from vkops.meta.spec import Operand

_DLPACK_HOST_DEVICES = (1, 3, 11)  # Plain memory, and the pinned memory of CUDA and ROCm.
_OVERLAP_EFFORT: Any = 100_000


def is_array_like(value: Any) -> bool:
    if isinstance(value, (np.generic, type)):
        return False
    return hasattr(value, "__array__") or hasattr(value, "__dlpack__")


def is_torch(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def check_torch(name: str, tensor: Any) -> None:
    if tensor.device.type != "cpu":
        raise ArgumentError(f"{name} is on the device {tensor.device}; move it with .cpu()")
    if str(tensor.layout) != "torch.strided":
        raise ArgumentTypeError(f"{name} has layout {tensor.layout}; convert it with .to_dense()")


def _from_torch(name: str, tensor: Any) -> Array:
    check_torch(name, tensor)
    torch, plain = sys.modules["torch"], tensor.detach().resolve_conj().resolve_neg()
    try:
        if plain.dtype == torch.bfloat16:
            return np.asarray(plain.view(torch.uint16).numpy().view(dtypes.BFLOAT16))
        return np.asarray(plain.numpy())
    except TypeError:
        raise ArgumentTypeError(f"{name} has type {plain.dtype}; cast it with .float()") from None


def as_array(name: str, value: Any) -> Array:
    """A NumPy view of anything that offers DLPack or `__array__` on the CPU."""
    if type(value) is np.ndarray:
        return value
    if is_torch(value):
        return _from_torch(name, value)
    kind = type(value).__name__
    if not is_array_like(value):
        raise ArgumentTypeError(f"{name} is a {kind}; give an array, as numpy.asarray makes")
    if isinstance(value, np.ndarray):
        if kind == "MaskedArray":
            raise ArgumentTypeError(
                f"{name} is a {kind}, whose mask would be lost; give its .filled()"
            )
        return np.asarray(value)
    if (
        hasattr(value, "__dlpack_device__")
        and value.__dlpack_device__()[0] not in _DLPACK_HOST_DEVICES
    ):
        raise ArgumentError(f"{name} is a {kind} on another device; copy it to the CPU first")
    try:
        return np.asarray(value) if hasattr(value, "__array__") else np.from_dlpack(value)
    except (TypeError, BufferError, RuntimeError) as error:
        raise ArgumentTypeError(
            f"{name} is a {kind} that NumPy cannot read ({error}); convert it to a NumPy array"
        ) from error


def operand_of(array: Array) -> Operand:
    return Operand(array.shape, dtypes.native(array.dtype))


def destinations(out: Any) -> tuple[Any, ...]:
    if out is None:
        return ()
    return tuple(out) if isinstance(out, (tuple, list)) else (out,)


def check_out_count(operator: str, outs: Sequence[Any], count: int) -> None:
    if len(outs) != count:
        wanted = "one array" if count == 1 else "a pair, for the values and the indices"
        raise ArgumentError(f"{operator}: out holds {len(outs)} arrays; give {wanted}")


def check_out_type(operator: str, found: DType, wanted: DType) -> None:
    if found != wanted:
        raise ArgumentTypeError(
            f"{operator}: out has type {dtypes.name_of(found)};"
            f" give one of {dtypes.name_of(wanted)}"
        )


def check_out(operator: str, out: Any, result: Operand, others: Sequence[Any]) -> None:
    """Refuse a host array that cannot take the result, or that shares memory with `others`."""
    if not isinstance(out, np.ndarray):
        raise ArgumentTypeError(f"{operator}: out is a {type(out).__name__}; give a NumPy array")
    check_out_type(operator, dtypes.native(out.dtype), result.dtype)
    if out.shape != result.shape:
        raise ArgumentError(f"{operator}: out has shape {out.shape}; give one of {result.shape}")
    if not out.flags.writeable:
        raise ArgumentError(f"{operator}: out is read-only; give a writeable array")
    if _overlaps_itself(out):
        raise ArgumentError(
            f"{operator}: out has strides {out.strides}, so its elements overlap; give a copy of it"
        )
    if any(isinstance(other, np.ndarray) and _overlap(out, other) for other in others):
        raise ArgumentError(f"{operator}: out overlaps another argument; give a separate array")


def _overlaps_itself(array: Array) -> bool:
    reach = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < reach:
            return array.size > 0
        reach += stride * (size - 1)
    return False


def _overlap(first: Array, second: Array) -> bool:
    try:
        return bool(np.shares_memory(first, second, _OVERLAP_EFFORT))
    except RuntimeError:  # NumPy could not rule it out.
        return True


def index_limit(indices: Array) -> int:
    """The size of the smallest plane that holds all these indices; huge if one is negative."""
    if indices.size == 0:
        return 0
    return int(indices.max()) + 1 if indices.min() >= 0 else sys.maxsize


def check_index_limit(operator: str, limit: int, plane: int) -> None:
    if limit > plane:
        found = "a negative index" if limit == sys.maxsize else limit - 1
        raise ArgumentError(
            f"{operator}: indices holds {found}, outside a plane of {plane} elements;"
            " give the pooling's own indices, and its input's size as output_size"
        )


def warn_of_narrowing(operator: str) -> None:
    """Warn at the caller's line, where Python's default filter shows it once."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "vkops":
        level, frame = level + 1, frame.f_back
    warnings.warn(
        f"{operator}: float64 is computed and returned as float32;"
        " cast it with .astype(numpy.float32) to silence this",
        stacklevel=level,
    )
