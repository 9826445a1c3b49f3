"""Views that let values be blended as floats, and be stored again in their own type."""

from __future__ import annotations

from typing import Any

import numpy as np

from vkops import dtypes
from vkops.dtypes import Array, DType
from vkops.engine.sliced import chunks_of
from vkops.errors import ArgumentError
from vkops.io.arrays import Key


class InFloats:
    """An array that is converted a box at a time, as it is read or written.

    If it `weighs`, its second axis is of bands, and the colours are weighted by the last band. That
    keeps the colours of clear pixels out of the edges.
    """

    def __init__(
        self, array: Any, dtype: DType, nodata: float | None = None, weighs: bool = False
    ) -> None:
        self._array, self._nodata, self._weighs = array, nodata, weighs
        self.shape, self.dtype, self.chunks = array.shape, dtype, chunks_of(array)

    def _check_exact(self, stored: Array) -> None:
        """Refuse integers that the floats would round."""
        largest = 2 << np.finfo(self.dtype).nmant
        if stored.dtype in dtypes.WIDE_INTEGERS and dtypes.largest_magnitude(stored) > largest:
            raise ArgumentError(
                f"{self.dtype} cannot hold all its {stored.dtype} values",
                fix="use mode_pool2d or nearest, or for measurements give --float32",
            )

    def __getitem__(self, key: Key) -> Array:
        self._check_exact(stored := self._array[key])
        values, last = stored.astype(self.dtype, order="C"), self.shape[1] - 1
        if self._weighs:
            values[:, : last - key[1].start] *= self._array[(key[0], slice(last, None), *key[2:])]
        return values

    def __setitem__(self, key: Key, values: Array) -> None:
        if self._weighs:
            colour, alpha = values[:, :-1], values[:, -1:]
            colour[...] = np.divide(colour, alpha, out=np.zeros_like(colour), where=alpha > 0)
        if self._array.dtype.kind != "f":
            values = self._rounded(values, np.iinfo(self._array.dtype))
        self._array[key] = values.astype(self._array.dtype, copy=False)

    def _rounded(self, values: Array, limits: Any) -> Array:
        """Round values to the stored type. One that would become no-data moves by one step."""
        whole, nodata = np.clip(np.rint(values), limits.min, limits.max), self._nodata
        if nodata is not None:
            is_down = (nodata == limits.max) | ((values < nodata) & (nodata != limits.min))
            aside = np.where(is_down, nodata - 1.0, nodata + 1.0)
            whole = np.where((whole == nodata) & (values != nodata), aside, whole)
        return whole


def pair(source: Any, target: Any, dtype: DType, nodata: Any, weighs: bool) -> tuple[Any, Any]:
    """Return an operator's input and its output, as floats."""
    out = InFloats(target, dtype, nodata, weighs)
    if weighs:  # A colour needs its alpha, so only whole pixels are written.
        out.chunks = (1, target.shape[1], 1, target.shape[3])
    return InFloats(source, dtype, nodata, weighs), out
