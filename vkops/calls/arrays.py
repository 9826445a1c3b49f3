"""Accepts the caller's host arrays, whatever library they come from."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from vkops import dtypes
from vkops.calls.spec import Operand
from vkops.dtypes import Array
from vkops.engine.sliced import Sliced, is_sliceable, refuse_masked
from vkops.engine.splitter import HostArray
from vkops.errors import Argument, ArgumentError, ArgumentTypeError

DLPACK_CPU = 1
# These are plain memory, and the pinned memory of CUDA and ROCm.
_DLPACK_HOST_DEVICES = (DLPACK_CPU, 3, 11)


def is_array_like(value: Any) -> bool:
    if isinstance(value, (np.generic, type)):
        return False
    return hasattr(value, "__array__") or hasattr(value, "__dlpack__") or is_sliceable(value)


def is_torch(value: Any) -> bool:
    """Return whether a value is a torch tensor, without importing PyTorch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def check_torch(name: str, tensor: Any, devices: tuple[str, ...] = ("cpu",)) -> None:
    """Refuse a torch tensor that is not dense, or that is on none of these devices."""
    if not tensor.is_cpu and tensor.device.type not in devices:
        raise ArgumentError(
            Argument(name), f" is on the device {tensor.device}", fix="move it with .cpu()"
        )
    if tensor.layout != sys.modules["torch"].strided:
        raise ArgumentTypeError(
            Argument(name), f" has layout {tensor.layout}", fix="convert it with .to_dense()"
        )


def _from_torch(name: str, tensor: Any) -> Array:
    check_torch(name, tensor)
    torch = sys.modules["torch"]
    try:
        if tensor.dtype == torch.bfloat16:
            return tensor.detach().resolve_neg().view(torch.uint16).numpy().view(dtypes.BFLOAT16)
        return np.asarray(tensor.numpy(force=True))
    except TypeError:
        raise ArgumentTypeError(
            Argument(name), f" has type {tensor.dtype}", fix="cast it with .float()"
        ) from None


def to_torch(array: Array) -> Any:
    torch = sys.modules["torch"]
    if array.dtype == dtypes.BFLOAT16:
        return torch.from_numpy(array.view("uint16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def in_kind_of(given: Any, result: Any) -> Any:
    """Return `result` as a torch tensor if `given` is one, and otherwise as it is."""
    return to_torch(result) if is_torch(given) and isinstance(result, np.ndarray) else result


def as_array(name: str, value: Any) -> Array:
    """Return anything on the CPU with DLPack or `__array__` as an array, a view if possible."""
    if type(value) is np.ndarray:
        return value
    if is_torch(value):
        return _from_torch(name, value)
    kind = type(value).__name__
    if not is_array_like(value):
        raise ArgumentTypeError(
            Argument(name), f" is a {kind}", fix="give an array, as numpy.asarray makes"
        )
    refuse_masked(name, value)
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if is_sliceable(value):
        return np.asarray(Sliced.probed(value))
    if (
        hasattr(value, "__dlpack_device__")
        and value.__dlpack_device__()[0] not in _DLPACK_HOST_DEVICES
    ):
        raise ArgumentError(
            Argument(name), f" is a {kind} on another device", fix="copy it to the CPU first"
        )
    try:
        return np.asarray(value) if hasattr(value, "__array__") else np.from_dlpack(value)
    except (TypeError, BufferError, RuntimeError) as error:
        raise ArgumentTypeError(
            Argument(name),
            f" is a {kind} that NumPy cannot read ({error})",
            fix="convert it to a NumPy array",
        ) from error


def operand_of(array: HostArray) -> Operand:
    return Operand(array.shape, dtypes.native(array.dtype))


def value_range(integers: Array) -> range:
    """Return the range from the least of the integers to the greatest."""
    return range(int(integers.min()), int(integers.max()) + 1) if integers.size else range(0)
