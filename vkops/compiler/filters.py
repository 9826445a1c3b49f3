"""The resampling filters. Each library's own positions and rounding are where it is used."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vkops.dtypes import Array


class Filter(NamedTuple):
    profile: Callable[[Array], Array]  # It gives the weight at each offset from an output's centre.
    radius: float  # The profile is zero beyond this.


def keys_cubic(offset: Array, a: float = -0.5) -> Array:
    """Return Keys' cubic convolution, in Pillow's and PyTorch's order of operations.

    It works in place, since a new array costs several times as much as a pass over one.
    """
    x = np.minimum(abs(offset), 2)
    near = x * (a + 2)
    near -= a + 3
    near *= x
    near *= x
    near += 1
    far = x * a
    far -= 5 * a
    far *= x
    far += 8 * a
    far *= x
    far -= 4 * a
    np.putmask(far, x < 1, near)
    return far


def _box(offset: Array) -> Array:
    return ((offset > -0.5) & (offset <= 0.5)).astype(offset.dtype)


def _triangle(offset: Array) -> Array:
    return np.maximum(1 - abs(offset), 0)


def _hamming(offset: Array) -> Array:
    """Return Pillow's Hamming filter, whose two constants are float32."""
    window = float(np.float32(0.54)) + float(np.float32(0.46)) * np.cos(offset * math.pi)
    return np.where(offset == 0, 1, np.sinc(offset) * window * (abs(offset) < 1))


def _lanczos(offset: Array) -> Array:
    return np.sinc(offset) * np.sinc(offset / 3) * (abs(offset) < 3)


FILTERS = {
    "box": Filter(_box, 0.5),
    "bilinear": Filter(_triangle, 1),
    "hamming": Filter(_hamming, 1),
    "bicubic": Filter(keys_cubic, 2),
    "lanczos": Filter(_lanczos, 3),
}
