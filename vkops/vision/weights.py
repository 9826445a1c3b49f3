"""Each library's fixed-point weights, in its own order of operations.

Every function takes many axes at once: sizes are (axes, 1), and outputs are (axes, count).
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from vkops.compiler.filters import FILTERS, keys_cubic
from vkops.dtypes import Array, arange

Filter = Literal["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos", "area"]
Like = Literal["pillow", "pillow12", "torch", "opencv"]
BITS = 22


class Taps(NamedTuple):
    """Each output's first input and weights, and the shift that drops the sums' fraction bits."""

    first: Array  # Its shape is (axes, count). In the pass down, taps past an edge repeat it.
    weights: Array  # These integers have the shape (axes, count, width).
    shift: Array | int


class Axes(NamedTuple):
    """The axes whose taps are wanted, and which of their outputs."""

    size_in: Array
    size_out: Array
    outputs: Array
    shrinks: Array  # This says whether neither axis of the image grows.
    is_across: bool


class Rule(NamedTuple):
    """How one filter of one library makes its weights and rounds its sums."""

    taps: Callable[[Axes, int], Taps]  # Its second argument is the most taps that an output has.
    width: Callable[[Array], Array]  # It returns the most taps, given the inputs for each output.
    is_wide: bool = False  # It keeps 16 bits between its passes.
    truncates: bool = False
    # A filter of at most two taps takes a single pass, and has that number here. Others have 0.
    direct_taps: int = 0
    centre: float = 0.5  # A window is centred on this point of its output pixel.
    is_isotropic: bool = False  # An axis's weights depend on nothing but that axis's own sizes.


def _normalised(name: str, axes: Axes, width: int) -> tuple[Array, Array]:
    """Return each output's first input, and Pillow's float weights, which add up to 1."""
    profile, radius = FILTERS[name]
    scale = axes.size_in / axes.size_out
    stretch, centre = np.maximum(scale, 1), (axes.outputs + 0.5) * scale
    first = np.maximum((centre - radius * stretch + 0.5).astype(np.int64), 0)
    stop = np.minimum((centre + radius * stretch + 0.5).astype(np.int64), axes.size_in)
    taps = np.arange(width, dtype=np.float64)[:, None, None]  # Taps are the first axis, for speed.
    x = first.astype(np.float64) + taps
    x -= centre
    x += 0.5
    x *= 1 / stretch
    weights = profile(x)
    weights *= taps < (stop - first).astype(np.float64)
    # The weights are added in order, as Pillow adds them.
    total = np.add.reduce(weights) if first.size > 1 else np.cumsum(weights, 0)[-1]
    weights /= np.where(total == 0, 1, total)
    return first, weights


def _fixed(axes: Axes, first: Array, weights: Array, bits: Array | int) -> Taps:
    """Return float weights rounded to `bits` of fraction.

    The libraries skip an axis that keeps its size, so here it gets a single tap that copies.
    """
    weights *= 2.0**bits
    weights += np.copysign(0.5, weights)
    whole = weights.astype(np.int32).transpose(1, 2, 0)
    if (kept := (axes.size_in == axes.size_out)[:, 0]).any():
        bits = np.where(kept[:, None], BITS, bits)
        first[kept], whole[kept] = axes.outputs[kept], _single(whole.shape[2])
    return Taps(first, whole, bits)


def _single(width: int) -> Array:
    return (arange(width) == 0) << BITS


def _pillow(name: str, axes: Axes, width: int) -> Taps:
    return _fixed(axes, *_normalised(name, axes, width), BITS)


def _torch(name: str, axes: Axes, width: int) -> Taps:
    """Return PyTorch's taps, whose weights have 16 bits.

    The largest weight of the whole axis decides how many of those bits are fraction.
    """
    every = np.minimum(arange(int(axes.size_out.max())), axes.size_out - 1)
    first, weights = _normalised(name, axes._replace(outputs=every), width)
    largest = weights.max(0).max(1, keepdims=True)
    bits = (np.floor(0.5 + largest * 2.0 ** arange(1, BITS + 1)) < 1 << 15).sum(1, keepdims=True)
    wanted = axes.outputs + arange(len(every))[:, None] * every.shape[1]
    return _fixed(axes, first.take(wanted), weights.reshape(width, -1).take(wanted, 1), bits)


def _copies(axes: Axes, sources: Array, width: int) -> Taps:
    """Return taps that copy each output from its source."""
    first = np.minimum(sources.astype(np.int64), axes.size_in - 1)
    return Taps(first, np.broadcast_to(_single(width), (*first.shape, width)), BITS)


def _pillow_nearest(axes: Axes, width: int) -> Taps:
    """Return Pillow's nearest taps. It accumulates the position, and its rounding errors too."""
    steps = np.repeat(axes.size_in / axes.size_out, int(axes.outputs.max()) + 1, 1)
    steps[:, 0] *= 0.5
    return _copies(axes, np.take_along_axis(np.cumsum(steps, 1), axes.outputs, 1), width)


def _torch_nearest(axes: Axes, width: int) -> Taps:
    scale = axes.size_in.astype(np.float32) / axes.size_out.astype(np.float32)
    return _copies(axes, axes.outputs.astype(np.float32) * scale, width)


def _opencv_scale(axes: Axes) -> Array:
    return 1 / (axes.size_out / axes.size_in)


def _opencv_nearest(axes: Axes, width: int) -> Taps:
    return _copies(axes, axes.outputs * _opencv_scale(axes), width)


def _opencv_position(axes: Axes) -> tuple[Array, Array]:
    position = ((axes.outputs + 0.5) * _opencv_scale(axes) - 0.5).astype(np.float32)
    before = np.floor(position)
    return before.astype(np.int64), position - before


def _opencv_bilinear(axes: Axes, width: int) -> Taps:
    first, fraction = _opencv_position(axes)
    if axes.is_across:
        fraction[(first < 0) | (first >= axes.size_in - 1)] = 0
        first = np.clip(first, 0, axes.size_in - 1)
    weights = np.empty((*first.shape, 2), np.int32)
    weights[..., 0], weights[..., 1] = np.rint((1 - fraction) * 2048), np.rint(fraction * 2048)
    return Taps(first, weights, 4 if axes.is_across else 2)


def _with_six_bits(axes: Axes, first: Array, covered: Array) -> Taps:
    """Return taps that keep six bits of fraction between the passes.

    `covered` is the running sum of the weights.
    """
    bits, shift = (BITS, BITS - 6) if axes.is_across else (15, 21)
    return Taps(first, np.diff(np.rint(covered * 2.0**bits), prepend=0).astype(np.int32), shift)


def _opencv_bicubic(axes: Axes, width: int) -> Taps:
    before, fraction = _opencv_position(axes)
    covered = np.cumsum(keys_cubic(fraction[..., None] + 1 - arange(4), a=-0.75), -1)
    # The weights of taps past an edge are added to the tap on that edge.
    first = np.maximum(before - 1, 0)
    inputs = first[..., None] + arange(width)
    reached = np.take_along_axis(covered, np.minimum(inputs - before[..., None] + 1, 3), -1)
    return _with_six_bits(axes, first, np.where(inputs >= axes.size_in[..., None] - 1, 1, reached))


def _opencv_area(axes: Axes, width: int) -> Taps:
    """Return OpenCV's area taps. If either axis of the image grows, both blend just two inputs."""
    scale = _opencv_scale(axes)
    first = np.minimum((axes.outputs * scale).astype(np.int64), axes.size_in - 1)
    inputs = first[..., None] + arange(width)
    share = np.minimum((inputs + 1 - (axes.outputs * scale)[..., None]) / scale[..., None], 1)
    beyond = (axes.outputs + 1 - (first + 1) * (axes.size_out / axes.size_in)).astype(np.float32)
    blend = np.where(arange(width) == 0, 1 - np.maximum(beyond, 0)[..., None] % 1, 1)
    covered = np.where(axes.shrinks[..., None], share, blend)
    return _with_six_bits(axes, first, np.where(inputs >= axes.size_in[..., None] - 1, 1, covered))


def _filtered(taps: Callable[..., Taps], *names: str) -> dict[str, Rule]:
    def width(radius: float, scale: Array) -> Array:
        return np.floor(2 * radius * np.maximum(scale, 1)) + 1

    return {
        name: Rule(
            functools.partial(taps, name),
            functools.partial(width, FILTERS[name].radius),
            is_isotropic=True,
        )
        for name in names
    }


_PILLOW = {
    "nearest": Rule(_pillow_nearest, np.ones_like, direct_taps=1),
    **_filtered(_pillow, *FILTERS),
}
RULES: dict[str, dict[str, Rule]] = {
    "pillow": _PILLOW,
    "pillow12": _PILLOW,
    "torch": {
        "nearest": Rule(_torch_nearest, np.ones_like, direct_taps=1, centre=0),
        **_filtered(_torch, "bilinear", "bicubic", "lanczos"),
    },
    "opencv": {
        "nearest": Rule(_opencv_nearest, np.ones_like, direct_taps=1, centre=0),
        "bilinear": Rule(
            _opencv_bilinear, lambda scale: scale * 0 + 2, truncates=True, direct_taps=2
        ),
        "area": Rule(_opencv_area, lambda scale: np.ceil(scale) + 1, True),
        "bicubic": Rule(_opencv_bicubic, lambda scale: scale * 0 + 4, True),
    },
}


def goes_down_first(like: str, sizes_in: Array, sizes_out: Array) -> Array:
    """Return whether each image is resized down its columns before along its rows.

    Pillow 13 does that where an image loses more than twice as many rows as columns.
    """
    rows, columns = (sizes_in - sizes_out).T
    return (rows > 0) & (rows > 2 * columns) & (like == "pillow")
