"""Crops a host array to the part that a matrix reads, so that a patch costs no more than itself."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from vkops.compiler.spline_sampling import taps_between
from vkops.compiler.splines import REACH
from vkops.dtypes import FLOAT64, Shape
from vkops.engine.sliced import Sliced, is_sliceable, refuse_masked
from vkops.operators.ndimage.steps import Method
from vkops.operators.tensor.methods import Methods

_LEAST_SIDE = 32  # Crops have few sizes, from this one up, so that they share their plans.
_MOST_READ = 1 << 22  # A stored array's larger crops are left to the splitter, which streams them.


def _needed(low: float, high: float, size: int, method: Method) -> range:
    """Return the cells that these positions read, with any edge that they are extended from."""
    reflects = method.mode in ("mirror", "reflect")
    if not reflects:
        low, high = min(low, size - 1), max(high, 0)
    taps = taps_between(low, high, REACH[FLOAT64] * method.prefilters)
    first, last = taps[0], taps[-1]
    if reflects:
        first, last = min(first, 2 * size - 2 - last), max(last, -first)
    return range(max(first, 0), min(last + 1, size))


def _widened(cells: range, size: int) -> range:
    """Return a span around these cells, whose length is 2**n or 3 * 2**n."""
    step = 1 << max(len(cells).bit_length() - 2, 0)
    length = min(max(len(cells) + -len(cells) % step, _LEAST_SIDE), size)
    return range(start := min(cells.start, size - length), start + length)


def cropped(
    array: Any, bounds: Sequence[tuple[float, float]], changed: Shape, method: Method
) -> tuple[Any, Shape]:
    """Return the part that positions within `bounds` read, and where that part starts.

    A part has each of the array's edges that they come near, so its own edges change no result.
    """
    shape = array.shape
    whole, is_array = (array, (0,) * len(shape)), isinstance(array, np.ndarray)
    if not is_array and (isinstance(array, (Methods, Sliced)) or not is_sliceable(array)):
        return whole
    box = list(map(range, shape))
    for axis in changed:
        box[axis] = _widened(_needed(*bounds[axis], shape[axis], method), shape[axis])
    cells, corner = math.prod(map(len, box)), tuple([span.start for span in box])
    if 2 * cells > math.prod(shape) or (cells > _MOST_READ and not is_array):
        return whole
    if is_array:
        return array[tuple([slice(span.start, span.stop) for span in box])], corner
    refuse_masked("input", array)
    return Sliced.probed(array).read(tuple(box)), corner
