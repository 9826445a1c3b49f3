"""Arrays that are read and written a box at a time, so that their size is no limit."""

from __future__ import annotations

import itertools
import math
import os
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from vkops import dtypes
from vkops.compiler.descs import ceil_div
from vkops.dtypes import Array, DType, Shape
from vkops.engine.sliced import chunks_of
from vkops.errors import ArgumentError
from vkops.io.failures import reading

Key = tuple[slice, ...]
SPACE = "ZYX"
CHUNK = {1: (1 << 20,), 2: (1024, 1024), 3: (64, 128, 128)}  # The key counts the axes in space.
_BOX_CELLS = 1 << 22
_SMALL_CHUNK_BYTES = 1 << 20
_SCRATCH_IN_MEMORY = 32 << 20


class MappedFile:
    """Uncompressed values in a file. It is mapped for each use, so that no pages pile up."""

    def __init__(
        self, file: Any, offset: int, shape: Shape, dtype: DType, order: Any = "C"
    ) -> None:
        self._file, self._offset, self._order = file, offset, order
        self.shape, self.dtype = tuple(map(int, shape)), dtype
        self._end = offset + math.prod(self.shape) * dtype.itemsize

    def _open(self, mode: Any) -> Array:
        return np.memmap(self._file, self.dtype, mode, self._offset, self.shape, self._order)

    def __getitem__(self, key: Any) -> Array:
        return np.array(self._open("r")[key])

    def __setitem__(self, key: Any, values: Array) -> None:
        self._open("r+")[key] = values

    def checked(self, length: int) -> MappedFile:
        """Refuse a file of this length if it does not hold all the values."""
        if length < self._end:
            raise ArgumentError(
                f"it is cut short by {self._end - length} bytes", fix="copy it again"
            )
        return self

    def reserved(self) -> MappedFile:
        """Claim the file's room, so that a full disk is an error now and not a crash later."""
        is_path = isinstance(self._file, Path)
        with open(self._file if is_path else self._file.fileno(), "r+b", closefd=is_path) as file:
            if file.seek(0, os.SEEK_END) < self._end:
                file.truncate(self._end)
            if hasattr(os, "posix_fallocate") and self._end:
                os.posix_fallocate(file.fileno(), 0, self._end)
        return self


def nameless_file(owner: object, near: Path | None) -> Any:
    """Open a file on the disk of `near`. It disappears when `owner` does, or the process."""
    folder = near and next(path for path in near.resolve().parents if path.is_dir())
    file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    weakref.finalize(owner, file.close)
    return file


class _Scratch(MappedFile):
    def __init__(self, shape: Shape, dtype: DType, near: Path) -> None:
        super().__init__(nameless_file(self, near), 0, shape, dtype)


def scratch(shape: Shape, dtype: DType, near: Path) -> Any:
    """Return an array for an intermediate result. A large one lies on the disk of `near`."""
    if math.prod(shape) * dtype.itemsize <= _SCRATCH_IN_MEMORY:
        return np.empty(shape, dtype)
    return _Scratch(shape, dtype, near).reserved()


class Arranged:
    """An array with its axes in another order, and its values in another type if one is given.

    An axis that the array lacks has length 1. Those that `order` lacks are `fixed` at one position.
    """

    def __init__(
        self,
        array: Any,
        axes: str,
        order: str,
        fixed: dict[str, int] | None = None,
        dtype: DType | None = None,
    ) -> None:
        self._array, self._axes, self._order, self._fixed = array, axes, order, fixed or {}
        self.dtype = dtype or dtypes.native(array.dtype)
        self.shape = self._in_order(array.shape)
        self.chunks = (chunks := chunks_of(array)) and self._in_order(chunks)

    def _in_order(self, sizes: Shape) -> Shape:
        return tuple(dict(zip(self._axes, sizes, strict=True)).get(a, 1) for a in self._order)

    def _place(self, key: Key) -> tuple[Key, list[int]]:
        """Return the array's own key, and where each of its axes comes among these."""
        named = {axis: slice(n, n + 1) for axis, n in self._fixed.items()}
        named |= zip(self._order, key, strict=True)
        return tuple(named[axis] for axis in self._axes), [self._order.find(a) for a in self._axes]

    def __getitem__(self, key: Key) -> Array:
        own, places = self._place(key)
        shape = [len(range(size)[part]) for size, part in zip(self.shape, key, strict=True)]
        with reading():
            found = np.asarray(self._array[own]).transpose(*np.argsort(places)).reshape(shape)
        return found.astype(self.dtype, copy=False)

    def __setitem__(self, key: Key, values: Array) -> None:
        own, places = self._place(key)
        shape = [values.shape[place] if place >= 0 else 1 for place in sorted(places)]
        self._array[own] = values.reshape(shape).transpose(*np.argsort(np.argsort(places)))


def whole(array: Any) -> Array:
    """Read all of an array. One that is in memory is not copied."""
    return array[(slice(None),) * len(array.shape)]


def keys(shape: Shape, sides: Shape) -> Iterator[Key]:
    """Yield the key of each box, when a shape is cut into boxes with these sides."""
    pairs = zip(shape, sides, strict=True)
    return itertools.product(
        *([slice(at, min(at + n, size)) for at in range(0, size, n)] for size, n in pairs)
    )


def boxes(array: Any, cells: int = _BOX_CELLS) -> Iterator[Key]:
    """Yield the keys of boxes that cover an array. Each is whole chunks, of about `cells` cells."""
    sides = list(chunks_of(array) or (1,) * len(array.shape))
    for axis in reversed(range(len(sides))):
        count = min(cells // math.prod(sides), ceil_div(array.shape[axis], sides[axis]))
        sides[axis] *= max(count, 1)
    return keys(array.shape, tuple(sides))


def frames_in_chunk(frames: int, frame_bytes: int) -> int:
    """Return how many time points share a chunk. Tiny chunks would cost a file each."""
    return max(min(frames, _SMALL_CHUNK_BYTES // max(frame_bytes, 1)), 1)


def chunks_for(sizes: dict[str, int], itemsize: int) -> dict[str, int]:
    """Return a chunk's length along each axis. Channels lie apart, and so do large time points."""
    spatial = [axis for axis in SPACE if sizes.get(axis, 1) > 1]
    chunk = dict.fromkeys(sizes, 1)
    for axis, wanted in zip(spatial, CHUNK.get(len(spatial), ()), strict=True):
        chunk[axis] = min(sizes[axis], wanted)
    if "T" in sizes:
        chunk["T"] = frames_in_chunk(sizes["T"], math.prod(chunk.values()) * itemsize)
    return chunk
