"""Finds out whether writing one array would change another, in memory or through a file."""

from __future__ import annotations

import mmap
import os
from collections.abc import Hashable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from vkops.dtypes import Array
from vkops.engine.sliced import Sliced

# NumPy tries at most this many candidates in its search for a shared element.
_EFFORT: Any = 100_000
_MAPPINGS = Path("/proc/self/maps")
_FILE_ORIGIN = 1 << 46  # This made-up address stands for a file's first byte.


class _InFile(NamedTuple):
    """The part of a file that a memory-mapped array covers."""

    file: Hashable
    elements: Array  # Its addresses stand for places in the file, so it must never be read.


def overlaps_itself(array: Array) -> bool:
    """Return whether an array's strides may put two of its elements in the same memory."""
    reach = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < reach:
            return array.size > 0
        reach += stride * (size - 1)
    return False


def _share_memory(first: Array, second: Array) -> bool:
    try:
        return bool(np.shares_memory(first, second, _EFFORT))
    except RuntimeError:  # NumPy gave up before it could rule out an overlap.
        return True


def _owners(array: Any) -> Iterator[Any]:
    """Yield an array, the object that it is a view of, and so on."""
    while array is not None:
        yield array
        array = array.obj if isinstance(array, memoryview) else getattr(array, "base", None)


def _is_mapped(array: Array) -> bool:
    return array.base is not None and any(isinstance(x, mmap.mmap) for x in _owners(array))


def _identity(path: Any) -> Hashable:
    """Return what all the names of one file or folder have in common."""
    # An existing path is known by its inode and its device.
    return os.stat(path)[1:3] if os.path.exists(path) else str(path)


def _mapping(array: Array) -> tuple[Hashable, int, bool] | None:
    """Return a mapped array's file, the address of the file's start, and whether writes reach it.

    Linux lists every mapping. Elsewhere only NumPy's own memory maps name their files.
    """
    if _MAPPINGS.exists():
        for line in _MAPPINGS.read_bytes().splitlines():
            span, rights, offset, device, inode, *_ = line.split()
            start, stop = (int(end, 16) for end in span.split(b"-"))
            if start <= array.ctypes.data < stop:
                return (device, inode), start - int(offset, 16), rights.endswith(b"s")
    for whole in reversed([x for x in _owners(array) if isinstance(x, np.memmap) and x.filename]):
        return _identity(whole.filename), whole.ctypes.data - whole.offset, whole.mode != "c"
    return None


def _in_file(array: Array, writes: bool = False) -> _InFile | None:
    """Return where a mapped array lies in its file, or None if that is unknown.

    With `writes`, it is also None for a private mapping, whose writes never reach the file.
    """
    if not (mapping := _mapping(array)):
        return None
    file, origin, is_shared = mapping
    if writes and not is_shared:
        return None
    address = _FILE_ORIGIN + array.ctypes.data - origin
    moved = SimpleNamespace(
        __array_interface__=array.__array_interface__ | {"data": (address, True)}
    )
    return _InFile(file, np.asarray(moved))


def _sources(array: Any) -> list[Any]:
    """Return the arrays that a Dask array reads, or else the array itself."""
    array = array.source if isinstance(array, Sliced) else array
    if not hasattr(array, "dask"):
        return [array]
    layers = (layer for name, layer in array.dask.layers.items() if name.startswith("original-"))
    return [source for layer in layers for source in layer.values()]


def _stored_name(array: Any) -> Hashable:
    """Return a key that is equal for any two handles of one Zarr array or HDF5 dataset."""
    if hasattr(array, "store_path"):
        root = getattr(array.store, "root", None) or getattr(array.store, "path", None)
        return _identity(Path(root, array.path)) if root else str(array.store_path)
    if hasattr(array, "file") and hasattr(array, "name"):
        return _identity(array.file.filename), array.name
    return id(array)


def _arrays_overlap(out: Array, other: Array) -> bool:
    if _share_memory(out, other):
        return True
    if not (_is_mapped(out) and _is_mapped(other)):
        return False
    written, read = _in_file(out, writes=True), _in_file(other)
    if not (written and read and written.file == read.file):
        return False
    return _share_memory(written.elements, read.elements)


def overlap(out: Any, other: Any) -> bool:
    """Return whether writing `out` may change `other`."""
    if isinstance(out, np.ndarray) and isinstance(other, np.ndarray):
        return _arrays_overlap(out, other)
    if not (isinstance(out, Sliced) or isinstance(other, Sliced)):
        return False
    return any(
        _arrays_overlap(written, read)
        if isinstance(written, np.ndarray) and isinstance(read, np.ndarray)
        else _stored_name(written) == _stored_name(read)
        for written in _sources(out)
        for read in _sources(other)
    )
