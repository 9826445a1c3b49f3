"""Arrays that are only ever read and written a box at a time, such as Zarr's and HDF5's."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from vkops.compiler import boxes
from vkops.compiler.descs import Box, TensorDesc, overlap
from vkops.dtypes import Array, DType, Shape, native
from vkops.errors import Argument, ArgumentTypeError
from vkops.support.lru import Lru

_LEAST_READ = 1 << 20  # Smaller chunks are read several at a time.


def is_sliceable(value: Any) -> bool:
    """Return whether a value is an array that should be read in boxes.

    One that offers DLPack is in memory already, so it is not.
    """
    in_memory = isinstance(value, (np.ndarray, np.generic)) or hasattr(value, "__dlpack__")
    has_type = not in_memory and isinstance(getattr(value, "dtype", None), np.dtype)
    return has_type and bool(getattr(value, "shape", None)) and hasattr(value, "__getitem__")


def refuse_masked(name: str, array: Any) -> None:
    """Raise an error for a masked array, or a Dask array of masked chunks.

    Dask keeps an empty array of its chunks' class in `_meta`.
    """
    if isinstance(getattr(array, "_meta", array), np.ma.MaskedArray):
        fix = "its .filled()" if isinstance(array, np.ndarray) else "dask.array.ma.filled of it"
        raise ArgumentTypeError(
            Argument(name), " is a MaskedArray, whose mask would be lost", fix=f"give {fix}"
        )


def checked_part(name: str, part: Any, dtype: DType) -> Array:
    """Return a part that was read as an array, or raise if it is masked or has the wrong type.

    Those are only seen once it is read. netCDF4 gives masked arrays with nothing masked, which
    pass.
    """
    if type(part) is not np.ndarray and np.ma.is_masked(part):
        refuse_masked(name, part)
    values = np.asarray(part)
    if native(values.dtype) != native(dtype):
        raise ArgumentTypeError(
            Argument(name),
            f" has type {values.dtype}, though the array says {dtype}",
            fix="give it its true type,"
            f" as Dask's .map_blocks(numpy.asarray, dtype='{values.dtype}') does",
        )
    return values


def chunks_of(array: Any, writes: bool = False) -> Shape | None:
    """Return the shape of an array's chunks, or None if it has none.

    Zarr writes whole shards. Dask lists each chunk's size, of which the first will do.
    """
    chunks = (writes and getattr(array, "shards", None)) or getattr(array, "chunks", None)
    if not isinstance(chunks, tuple):
        return None
    return tuple(max(size[0] if isinstance(size, tuple) else size, 1) for size in chunks)


class Sliced:
    """An array of `shape` that is read or written in boxes.

    `source` holds `box` of it, which by default is all of it.
    """

    def __init__(self, source: Any, box: Box | None = None, shape: Shape | None = None) -> None:
        self.source, self.shape = source, shape or tuple(source.shape)
        self.dtype: DType = source.dtype
        self.ndim, self.box = len(self.shape), box or tuple(map(range, self.shape))
        self.is_partial = tuple(map(len, self.box)) != self.shape
        self._pieces: Lru[Array] = Lru(0)

    @classmethod
    def probed(cls, source: Any) -> Sliced:
        """Wrap an input, in the type that its slices really have.

        nibabel and netCDF4 name the stored type, and scale the values as they read them. An array
        in chunks would have to make one to tell, so its parts are only checked as they come.
        """
        sliced = cls(source)
        if 0 not in sliced.shape and not chunks_of(source):
            sliced.dtype = np.asarray(source[(slice(0, 1),) * sliced.ndim]).dtype
        return sliced

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self._read(self.box), dtype)

    def keep(self, nbytes: int) -> None:
        """Cache this much of what is read, so that neighbouring boxes decode a chunk once."""
        self._pieces = Lru(nbytes)

    def _read(self, box: Box) -> Array:
        part = self.source[boxes.slices(box, self.box)]
        part = part.compute() if hasattr(part, "dask") else part
        return checked_part("a part of an array", part, self.dtype)

    def _piece_shape(self, chunks: Shape) -> Shape:
        """Return the shape to read at once: whole chunks, and several of them if they are small."""
        shape = list(chunks)
        for axis in reversed(range(self.ndim)):
            wanted = _LEAST_READ // (math.prod(shape) * self.dtype.itemsize)
            shape[axis] *= max(min(wanted, -(-self.shape[axis] // shape[axis])), 1)
        return tuple(shape)

    def read(self, box: Box) -> Array:
        """Read whole chunks of the source, and return the box as a copy out of them."""
        if not (chunks := chunks_of(self.source)) or not all(box):
            return self._read(box)
        found = np.empty(tuple(map(len, box)), self.dtype)
        pairs = zip(box, self._piece_shape(chunks), strict=True)
        spans = ([range(at, at + n) for at in range(r[0] - r[0] % n, r.stop, n)] for r, n in pairs)
        for piece in (overlap(piece, self.box) for piece in itertools.product(*spans)):
            if (held := self._pieces.get(piece)) is None:
                held = self._read(piece)
                self._pieces.put(piece, held, held.nbytes)
            share = overlap(piece, box)
            found[boxes.slices(share, box)] = held[boxes.slices(share, piece)]
        return found

    def write(self, box: Box, values: Array) -> None:
        self.source[boxes.slices(box, self.box)] = values

    def parts(self) -> Iterator[Array]:
        desc = TensorDesc(self.shape, self.dtype, "planar", True)
        return map(self.read, boxes.pieces(desc, self.box, 16 * _LEAST_READ))
