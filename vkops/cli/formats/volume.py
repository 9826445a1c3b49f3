"""An array of any size in a file, with the names and the spacing of its axes."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vkops import dtypes
from vkops.dtypes import Array, DType, Shape
from vkops.engine.sliced import chunks_of
from vkops.errors import ArgumentError, Error

SPACE = "ZYX"
FEW_CHANNELS = 4
_FROM_TORCH = str.maketrans("NDHW", "TZYX")


class Spacing(NamedTuple):
    step: float = 1.0
    unit: str | None = None  # As OME-Zarr spells it.
    origin: float = 0.0

    def resized(self, scale: float, first: float) -> Spacing:
        """Given the new step and the first cell's centre, in cells."""
        return Spacing(self.step * scale, self.unit, self.origin + self.step * first)


@dataclass(frozen=True)
class Volume:
    array: Any  # Anything with a shape, a type and slicing.
    axes: str | None = None  # Of T, C, Z, Y, X, and S for the bands of a pixel.
    spacing: dict[str, Spacing] = field(default_factory=dict)
    tiff: dict[str, Any] = field(default_factory=dict)  # What a TIFF of it should say.
    channels: tuple[str | None, ...] = ()  # Their names, if any has one.
    labels: dict[str, Any] | None = None  # If it holds labels, OME-Zarr's `image-label`.
    ome: dict[str, Any] = field(
        default_factory=dict
    )  # OME-Zarr's `omero`, and its `axes` by letter.
    dropped: tuple[str, ...] = ()  # What the file says that no output can.


class ReadError(Error):
    """So that it is not taken for a failure to write, with which it may be interleaved."""


def cause_of(error: Exception) -> str:
    """Without the path, which may be a hidden one."""
    return getattr(error, "strerror", None) or str(error)


@contextmanager
def reading() -> Iterator[None]:
    """Decoders raise all sorts on a damaged file."""
    try:
        yield
    except (Error, ImportError):
        raise
    except Exception as error:
        raise ReadError(cause_of(error)) from error


def named_axes(given: str, shape: Shape) -> str:
    axes = given.translate(_FROM_TORCH)
    if not (
        len(shape) == len(axes) == len(set(axes) & set("TCS" + SPACE)) and set(axes) & set(SPACE)
    ):
        raise ArgumentError(
            f"--axes {given} does not fit the shape {shape}; give one of TCZYX or NCDHW for each"
        )
    return axes


def scan_axes(volume: Volume, given: str | None) -> str:
    """Without names, two axes are YX and three are ZYX."""
    shape = volume.array.shape
    is_plain = len(shape) == 2 or (len(shape) == 3 and shape[-1] > FEW_CHANNELS)
    if not (axes := given or volume.axes or SPACE[-len(shape) :] * is_plain):
        raise ArgumentError(
            f"the axes of its shape {shape} are ambiguous; name them, as --axes CZYX does"
        )
    return named_axes(axes, shape)


@dataclass(frozen=True)
class MappedFile:
    """Uncompressed values in a file. It is mapped for each use, so that no pages pile up."""

    path: Path
    offset: int
    shape: Shape
    dtype: DType
    order: Any = "C"

    def _open(self, mode: Any) -> Array:
        return np.memmap(self.path, self.dtype, mode, self.offset, self.shape, self.order)

    def __getitem__(self, key: Any) -> Array:
        return np.array(self._open("r")[key])

    def __setitem__(self, key: Any, values: Array) -> None:
        self._open("r+")[key] = values

    def checked(self) -> MappedFile:
        lacking = (
            self.offset + math.prod(self.shape) * self.dtype.itemsize - self.path.stat().st_size
        )
        if lacking > 0:
            raise ArgumentError(f"it is cut short by {lacking} bytes; copy it again")
        return self

    def reserve(self) -> MappedFile:
        if hasattr(os, "posix_fallocate"):  # A full disk is then an error now, not a crash later.
            with self.path.open("r+b") as file:
                os.posix_fallocate(file.fileno(), 0, self.path.stat().st_size)
        return self


def _mapped(path: Path, array: Any) -> MappedFile:
    return MappedFile(
        path, array.offset, array.shape, array.dtype, "F" if np.isfortran(array) else "C"
    )


def read_npy(path: Path) -> Volume:
    with path.open("rb") as file:
        if file.read(6) != np.lib.format.MAGIC_PREFIX:
            raise ArgumentError("it is not a .npy file; save it with numpy.save")
    return Volume(_mapped(path, np.load(path, mmap_mode="r", allow_pickle=False)))


def create_npy(path: Path, shape: Shape, dtype: DType) -> MappedFile:
    return _mapped(path, np.lib.format.open_memmap(path, "w+", dtype, shape)).reserve()


class Arranged:
    """An array with its axes in another order. A name that it lacks is an axis of length 1.

    Its other axes are `fixed` at one position.
    """

    def __init__(
        self,
        array: Any,
        axes: str,
        order: str,
        fixed: dict[str, int] | None = None,
        dtype: Any = None,
    ) -> None:
        self._array, self._axes, self._order, self._fixed = array, axes, order, fixed or {}
        self.dtype = np.dtype(dtype or dtypes.native(array.dtype))
        self.shape = self._in_order(array.shape)
        self.chunks = (chunks := chunks_of(array)) and self._in_order(chunks)

    def _in_order(self, sizes: Shape) -> Shape:
        return tuple(dict(zip(self._axes, sizes, strict=True)).get(a, 1) for a in self._order)

    def _place(self, key: tuple[slice, ...]) -> tuple[tuple[slice, ...], list[int]]:
        """The array's own key, and where each of its axes comes among these."""
        named = {axis: slice(n, n + 1) for axis, n in self._fixed.items()}
        named |= zip(self._order, key, strict=True)
        return tuple(named[axis] for axis in self._axes), [self._order.find(a) for a in self._axes]

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        own, places = self._place(key)
        shape = [len(range(size)[part]) for size, part in zip(self.shape, key, strict=True)]
        with reading():
            found = np.asarray(self._array[own]).transpose(np.argsort(places)).reshape(shape)
        return found.astype(self.dtype, copy=False)

    def __setitem__(self, key: tuple[slice, ...], values: Array) -> None:
        own, places = self._place(key)
        shape = [values.shape[place] if place >= 0 else 1 for place in sorted(places)]
        self._array[own] = values.reshape(shape).transpose(np.argsort(np.argsort(places)))
