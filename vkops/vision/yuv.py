"""Accepts 4:2:0 video frames, and has the host's half of `shaders/lib/yuv.glsl`."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from vkops import dtypes
from vkops.calls import arrays
from vkops.dtypes import UINT8, Array, Shape
from vkops.errors import Argument, ArgumentError, ArgumentTypeError
from vkops.operators.common import arguments as check
from vkops.operators.tensor.methods import Methods

Matrix = Literal["bt601", "bt709"]
_BITS = 20
# These are the shares of red and of blue in the luma.
_LUMA_SHARES = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}
_OPENCV_GAINS = 1220542, 1673527, -852492, -409993, 2116026
# The keys are FFmpeg's numbers. As in FFmpeg, a frame that names no matrix is taken as BT.601.
_AV_MATRICES: dict[int, Matrix] = {1: "bt709", 2: "bt601", 5: "bt601", 6: "bt601"}
_AV_FULL_RANGE = 2
# These are the bytes of one sample in each plane of a format.
_AV_CELLS = {"yuv420p": (1, 1, 1), "yuvj420p": (1, 1, 1), "nv12": (1, 2)}


def held(name: str, value: Any) -> Any:
    """Return a Tensor or a placeholder as it is, and anything else as a NumPy array."""
    return value if isinstance(value, Methods) else arrays.as_array(name, value)


@dataclass(frozen=True, eq=False)
class YUV:
    """A 4:2:0 frame, which is an image wherever `vision` takes one. It holds the planes as given.

    `y` is H x W, and `u` and `v` are H/2 x W/2, rounded up. Without `v`, `u` is NV12's
    H/2 x W/2 x 2. All are uint8, with any strides.

    `matrix` is "bt601" or "bt709". By default the luma goes from 16 to 235, as in most video. With
    `full_range` it goes from 0 to 255, as in a JPEG.

    >>> frame = vkops.vision.YUV(np.array([[81, 145]], "uint8"), np.array([[[90, 240]]], "uint8"))
    >>> vkops.vision.resize(frame, (1, 2)).tolist()
    [[[254, 0, 0], [255, 74, 73]]]
    """

    y: Any
    u: Any
    v: Any = None
    _: KW_ONLY
    matrix: Matrix = "bt601"
    full_range: bool = False

    def __post_init__(self) -> None:
        check.choice("vision.YUV: matrix", self.matrix, Matrix)
        check.flag("vision.YUV: full_range", self.full_range)
        luma, *chroma = planes = planes_of(self)
        for name, plane in zip("yuv", planes, strict=False):
            if plane.dtype != UINT8:
                kind = dtypes.name_of(plane.dtype)
                raise ArgumentTypeError(f"vision.YUV: {name} has type {kind}", fix="give uint8")
        if luma.ndim != 2:
            raise ArgumentError(f"vision.YUV: y has shape {luma.shape}", fix="give (H, W)")
        halves = tuple((side + 1) // 2 for side in luma.shape)
        wanted, hint = ((*halves, 2), ", or give v too") if self.v is None else (halves, "")
        for name, plane in zip("uv", chroma, strict=False):
            if plane.shape != wanted:
                raise ArgumentError(
                    f"vision.YUV: {name} has shape {plane.shape} beside y's {luma.shape}",
                    fix=f"give {wanted}{hint}",
                )

    @property
    def shape(self) -> Shape:
        """The frame's shape as an RGB image, which is (H, W, 3)."""
        return (*self.y.shape, 3)


YUV.__module__ = "vkops.vision"  # Pickles then hold its public name.


def planes_of(frame: YUV) -> list[Any]:
    given = (frame.y, frame.u) if frame.v is None else (frame.y, frame.u, frame.v)
    return [held(f"vision.YUV: {name}", x) for name, x in zip("yuv", given, strict=False)]


def is_av_frame(value: Any) -> bool:
    return hasattr(value, "planes") and hasattr(value, "colorspace")


def from_av(name: str, frame: Any) -> YUV | Array:
    """Return the upright picture: as views of the decoder's memory, or else as PyAV's own RGB."""
    kind, space = frame.format.name, int(frame.colorspace)
    turns, rest = divmod(getattr(frame, "rotation", 0), 90)
    if rest:
        raise ArgumentError(
            Argument(name),
            f" has rotation={frame.rotation}, which is no quarter turn",
            fix="turn its .to_ndarray(format='rgb24') with vision.warp",
        )
    # Turning an odd side would part the pixels that share a chroma sample.
    keeps_chroma = turns % 4 == 0 or frame.height % 2 == frame.width % 2 == 0
    if kind not in _AV_CELLS or space not in _AV_MATRICES or not keeps_chroma:
        return np.rot90(frame.to_ndarray(format="rgb24"), turns)
    planes = []
    for plane, cell in zip(frame.planes, _AV_CELLS[kind], strict=True):
        shape, pitch = (plane.height, plane.width, cell), plane.line_size
        first = max(-pitch, 0) * (plane.height - 1)  # Rows may run backwards.
        pixels: Array = np.ndarray(shape, UINT8, memoryview(plane), first, (pitch, cell, 1))
        planes.append(np.rot90(pixels if cell == 2 else pixels[..., 0], turns))
    is_full = kind == "yuvj420p" or int(frame.color_range) == _AV_FULL_RANGE
    return YUV(*planes, matrix=_AV_MATRICES[space], full_range=is_full)


def coefficients(frame: YUV) -> tuple[int, ...]:
    """Return black's level and five fixed-point gains.

    They are the gains of Y, of V in red, of V and of U in green, and of U in blue.
    """
    if (frame.matrix, frame.full_range) == ("bt601", False):
        return 16, *_OPENCV_GAINS
    (red, blue), is_full = _LUMA_SHARES[frame.matrix], frame.full_range
    luma, chroma = (1, 1) if is_full else (255 / 219, 255 / 224)
    v, u, green = 2 * (1 - red) * chroma, 2 * (1 - blue) * chroma, 1 - red - blue
    gains = luma, v, -v * red / green, -u * blue / green, u
    return 0 if is_full else 16, *(round(gain * 2**_BITS) for gain in gains)


def read(pixels: Array, source: Array, colour: Array, ys: Array, xs: Array, channels: int) -> Array:
    """Return the reference's pixels at these positions, from an image's source and colour quads."""
    (start, pitch), (u_start, v_start, chroma_pitch, step), rest = source[:2], colour[0], colour[1:]
    if not step:
        places = (start + ys * pitch + xs * channels)[..., None] + dtypes.arange(channels)
        return pixels.take(places, mode="clip").astype(np.int64)
    top, left, black, luma, red_v, green_v, green_u, blue_u = rest.ravel().tolist()
    chroma_offset = (ys + top) // 2 * chroma_pitch + (xs + left) // 2 * step
    y, u, v = (
        pixels.take(places, mode="clip").astype(np.int64)
        for places in (start + ys * pitch + xs, u_start + chroma_offset, v_start + chroma_offset)
    )
    y, u, v = np.maximum(y - black, 0) * luma + (1 << _BITS - 1), u - 128, v - 128
    sums = y + red_v * v, y + green_v * v + green_u * u, y + blue_u * u
    return (np.stack(sums, -1) >> _BITS).clip(0, 255)
