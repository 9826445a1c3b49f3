"""An array of any size in a file, with the names and the spacing of its axes."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vkops import dtypes
from vkops.dtypes import Array, DType, Shape
from vkops.engine.sliced import chunks_of
from vkops.errors import ArgumentError, Error

SPACE = "ZYX"
FEW_CHANNELS = 4
NARROWED = "its digits past float32's"
_FROM_TORCH = str.maketrans("NDHW", "TZYX")


class Spacing(NamedTuple):
    step: float = 1.0
    unit: str | None = None  # As OME-Zarr spells it.
    origin: float = 0.0

    def resized(self, scale: float, first: float) -> Spacing:
        """Given the new step and the first cell's centre, in cells."""
        return Spacing(self.step * scale, self.unit, self.origin + self.step * first)


def present(things: dict[str, Any]) -> list[str]:
    """The names of those that are there."""
    return [name for name, is_there in things.items() if is_there]


@dataclass(frozen=True)
class Volume:
    array: Any  # Anything with a shape, a type and slicing.
    axes: str | None = None  # Of T, C, Z, Y, X, and S for the bands of a pixel.
    spacing: dict[str, Spacing] = field(default_factory=dict)
    tiff: dict[str, Any] = field(default_factory=dict)  # What a TIFF of it should say.
    channels: tuple[str | None, ...] = ()  # Their names, if any has one.
    labels: dict[str, Any] | None = None  # If it holds labels, OME-Zarr's `image-label`.
    omero: dict[str, Any] | None = None  # OME-Zarr's settings for display.
    ome_axes: dict[str, Any] = field(default_factory=dict)  # OME-Zarr's own, by letter.
    only_in_tiff: tuple[str, ...] = ()  # What `tiff` says of the values, in words.
    dropped: tuple[str, ...] = ()  # What the file says that no output can.

    def __post_init__(self) -> None:
        if self.array.dtype.kind not in "biuf":
            raise ArgumentError(
                f"it holds {self.array.dtype}; save its parts as integers or real numbers"
            )

    @property
    def has_palette(self) -> bool:
        return self.tiff.get("colormap") is not None

    def is_filler(self, axis: str) -> bool:
        """Whether it is one unmeasured plane among measured axes, as in a flat image's TCZYX."""
        size = self.array.shape[(self.axes or "").index(axis)]
        is_measured = any(self.spacing.get(other, Spacing()).unit for other in SPACE)
        return size == 1 and is_measured and not self.spacing.get(axis, Spacing()).unit

    def with_axes(self, axes: str) -> Volume:
        """Other axes than the file's may leave it with other channels than it describes."""
        described = len(self.omero.get("channels", ()) if self.omero else self.channels)
        count = self.array.shape[axes.index("C")] if "C" in axes else 1
        if axes == self.axes or described in (0, 1, count):
            return replace(self, axes=axes)
        lost = f"its description of {described} channels, which the axes {axes} do not have"
        return replace(self, axes=axes, channels=(), omero=None, dropped=(*self.dropped, lost))


class NewVolume(NamedTuple):
    array: Any
    axes: str  # A format may have an order of its own.
    lost: list[str]  # What the format cannot say.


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
    has_one_each = len(shape) == len(axes) == len(set(axes) & set("TCS" + SPACE))
    if not has_one_each or not set(axes) & set(SPACE):
        raise ArgumentError(
            f"--axes {given} does not fit the shape {shape}; give one of TCZYX or NCDHW for each"
        )
    return axes


def scan_axes(volume: Volume, given: str | None) -> str:
    """Without names, two axes are YX and three are ZYX."""
    shape = volume.array.shape
    if axes := given or volume.axes:
        return named_axes(axes, shape)
    if len(shape) == 2 or (len(shape) == 3 and shape[-1] > FEW_CHANNELS):
        return SPACE[-len(shape) :]
    raise ArgumentError(
        f"the axes of its shape {shape} are ambiguous; name them, as --axes CZYX does"
    )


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
        end = self.offset + math.prod(self.shape) * self.dtype.itemsize
        lacking = end - self.path.stat().st_size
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
