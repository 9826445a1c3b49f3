"""Reproduces how Pillow's `Image.resize` treats each mode of image."""

from __future__ import annotations

from typing import Any

import numpy as np

from vkops.calls.operator import Operator
from vkops.calls.spec import Operand, Spec
from vkops.compiler.expressions import Apply, AxisMap, Inside, Read, cast, identity_map
from vkops.dtypes import BOOL, FLOAT32, UINT8, Array
from vkops.errors import Argument, ArgumentTypeError
from vkops.operators.tensor.mapped import Mapped, number, placeholder
from vkops.vision.images import check_mode

INDEXED = ("1", "P")  # Pillow takes the nearest pixel of these, whatever the filter.
_PREMULTIPLIED = {"LA": "La", "RGBA": "RGBa"}


def weighs_by_alpha(image: Any, size: tuple[int, int], filter: str, like: str) -> bool:
    """Return whether Pillow would multiply the colours by their alpha for this resize."""
    is_blended = filter != "nearest" and image.size != size[::-1]
    return image.mode in _PREMULTIPLIED and like.startswith("pillow") and is_blended


def bands(image: Any, premultiplied: bool) -> Array:
    """Return the bytes that Pillow would resize."""
    check_mode("image", image)
    if image.mode == "LAB":  # NumPy sees two of its bands as signed.
        raise ArgumentTypeError(Argument("image"), " has mode 'LAB'", fix="convert it to 'RGB'")
    if image.mode == "1":
        return np.asarray(image.convert("L"))
    return np.asarray(image.convert(_PREMULTIPLIED[image.mode]) if premultiplied else image)


class _Unpremultiply(Operator):
    """The operator that divides H x W x C colours by their alpha, rounding down as Pillow does."""

    is_bridged = False

    def describe(self, image: Operand) -> Spec:
        source, (height, width, channels) = placeholder(image), image.shape
        own = Read.whole(source)
        alpha = Read(source, (*identity_map(2), AxisMap(None, channels - 1)))
        scaled = Apply("MULTIPLY", FLOAT32, (cast(own, FLOAT32), number("", 255, FLOAT32)))
        straight = cast(Apply("DIVIDE", FLOAT32, (scaled, cast(alpha, FLOAT32))), UINT8)
        is_colour = Inside(identity_map(3), (height, width, channels - 1))
        is_divided = Apply("AND", BOOL, (is_colour, cast(alpha, BOOL)))
        return Mapped((source,), Apply("WHERE", UINT8, (is_divided, straight, own)), image.shape)


UNPREMULTIPLY = _Unpremultiply("vision.resize")
