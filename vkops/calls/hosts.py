"""Describes host arrays to the engine, and allocates new ones for results."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

import numpy as np

from vkops import dtypes
from vkops.compiler.descs import TensorDesc
from vkops.dtypes import Array, Shape
from vkops.engine import pinned
from vkops.engine.engine import Engine
from vkops.engine.pages import POOLED_FROM
from vkops.engine.splitter import HostArray
from vkops.errors import Argument, ArgumentError, OutOfMemoryError

Allocator = Callable[[Engine, TensorDesc], Array]


def fastest_axis(array: HostArray) -> int:
    """Return the axis along which elements are closest in memory. -1 means the last one."""
    if not isinstance(array, np.ndarray) or array.flags.c_contiguous:
        return -1
    moving = [axis for axis in range(array.ndim) if array.shape[axis] > 1 and array.strides[axis]]
    return min(moving, key=lambda axis: abs(array.strides[axis]), default=-1)


def desc_of(array: HostArray, batched: bool) -> TensorDesc:
    """Return the description nearest to an array's order, so that an upload rearranges nothing."""
    layout = "channels_last" if fastest_axis(array) == int(batched) and array.ndim > 1 else "planar"
    return TensorDesc(array.shape, dtypes.native(array.dtype), layout, batched and array.ndim > 1)  # type: ignore[arg-type]


def upload_desc(name: str, array: HostArray) -> TensorDesc:
    """Check an array whose operator is not yet known, and return its description."""
    if array.ndim > 5:
        raise ArgumentError(
            Argument(name),
            f" has shape {array.shape}, past the limit of 5 axes",
            fix="reshape it to fewer",
        )
    dtypes.result_type(dtypes.native(array.dtype), dtypes.MOVED, name)
    is_hwc_image = array.ndim == 3 and fastest_axis(array) == 0
    return desc_of(array, batched=array.ndim > 2 and not is_hwc_image)


def check_room(operator: str, shape: Shape, nbytes: int) -> None:
    """Refuse a result that is larger than the host's physical memory."""
    if hasattr(os, "sysconf") and nbytes > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise _exhausted(f"{operator}: the result", shape, nbytes)


def _exhausted(what: str, shape: Shape, nbytes: int) -> OutOfMemoryError:
    return OutOfMemoryError(
        f"{what} of shape {shape} needs {nbytes / 2**30:,.1f} GiB, which this machine lacks;"
        " ask for a smaller one, or give a numpy.memmap as out"
    )


def _as_array(desc: TensorDesc, memory: Array) -> Array:
    if desc.layout == "planar":
        return np.ndarray(desc.shape, desc.dtype, memory)
    return desc.arranged(memory.view(desc.dtype))


def empty(engine: Engine, desc: TensorDesc) -> Array:
    """Return an uninitialised array for a result. The caller holds the engine's lock."""
    try:
        nbytes, pool = desc.nbytes, engine.executor.pool
        if nbytes >= POOLED_FROM and (pages := pool.result_bytes(nbytes)) is not None:
            return _as_array(desc, pages)
        if desc.layout == "planar":
            return np.empty(desc.shape, desc.dtype)
        return _as_array(desc, np.empty(nbytes, dtypes.UINT8))
    except MemoryError:
        raise _exhausted("an array", desc.shape, desc.nbytes) from None


def pinned_empty(engine: Engine, desc: TensorDesc) -> Array:
    """Return a pinned array, or an ordinary one on a runtime that has no pinned memory."""
    if not engine.executor.runtime.has_transfers or not desc.nbytes:
        return empty(engine, desc)
    return _as_array(desc, pinned.allocate(engine.executor.pool, desc.nbytes))


def _pinned_if_room(engine: Engine, desc: TensorDesc) -> Array:
    try:
        return pinned_empty(engine, desc)
    except OutOfMemoryError:
        return empty(engine, desc)


def allocator_like(engine: Engine, operands: Sequence[object]) -> Allocator:
    """Return the allocator for results, which pins them if all the host operands are pinned."""
    pool, arrays = engine.executor.pool, [x for x in operands if isinstance(x, np.ndarray)]
    are_pinned = arrays and all(pinned.is_pinned(pool, array) for array in arrays)
    return _pinned_if_room if are_pinned else empty
