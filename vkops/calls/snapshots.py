"""Guards the host arrays that a compiled function's graph will read.

The graph reads them after the function has ended, and the function may have written to them by
then. So an array is copied when an operator takes it. Where a copy would cost too much, some of its
elements are kept, and compared before the graph runs.
"""

from __future__ import annotations

import math

import numpy as np

from vkops.calls.device_array import AnyArray, DeviceArray
from vkops.dtypes import Array

LARGEST_COPIED = 256 << 20
_WHOLE_SAMPLE = 64 << 10  # An array of up to so many bytes is compared whole.
_SAMPLED_ELEMENTS = 256


def snapshot(held: AnyArray) -> AnyArray:
    """Return a copy of a host array, unless it is too large. A Tensor never changes in a graph."""
    if (
        isinstance(held, DeviceArray)
        or math.prod(held.shape) * held.dtype.itemsize > LARGEST_COPIED
    ):
        return held
    return np.array(np.asarray(held), order="K")


def are_equal(first: AnyArray, second: AnyArray) -> bool:
    """Return whether two snapshots have the same bits."""
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)) or first is second:
        return first is second
    is_alike = (first.shape, first.dtype) == (second.shape, second.dtype)
    return is_alike and first.nbytes <= LARGEST_COPIED and first.tobytes() == second.tobytes()


def sample(array: Array) -> bytes:
    """Return the bytes of a small array, or of evenly spaced elements of a large one."""
    if array.nbytes <= _WHOLE_SAMPLE:
        return array.tobytes()
    return array.flat[:: array.size // _SAMPLED_ELEMENTS | 1].tobytes()
