"""Bytes that lie in several host arrays, and meet only on their way to the device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from vkops.dtypes import UINT8, Array
from vkops.engine.host_copies import Pair


class Gathered:
    """A row of `nbytes` bytes, held in pieces.

    Each piece is at its offset, in C order. Any gaps between them are never read.
    """

    dtype, ndim = UINT8, 1

    def __init__(self, pieces: Sequence[Array], offsets: Sequence[int], nbytes: int) -> None:
        self.pieces, self.offsets, self.shape = pieces, offsets, (nbytes,)

    def pairs(self, row: Array) -> list[Pair]:
        """Return each piece beside its place in the row."""
        pairs: list[Pair] = []
        for piece, offset in zip(self.pieces, self.offsets, strict=True):
            place: Array = np.ndarray(piece.shape, UINT8, row, offset)
            if piece.ndim == 3 and piece.strides[1:] != (piece.shape[2], 1):
                # NumPy would copy such a piece a pixel at a time, so its channels go one by one.
                pairs += zip(place.transpose(2, 0, 1), piece.transpose(2, 0, 1), strict=True)
            else:
                pairs.append((place, piece))
        return pairs

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        row = np.zeros(self.shape, UINT8)
        for target, piece in self.pairs(row):
            target[...] = piece
        return row
