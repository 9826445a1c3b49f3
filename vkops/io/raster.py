"""The one data model: a file's values, with what they mean."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from vkops import dtypes
from vkops.dtypes import Array, DType, Shape
from vkops.errors import ArgumentError
from vkops.io import arrays
from vkops.io.arrays import SPACE, Arranged
from vkops.io.look import DATE, SOFTWARE, Look, Tags, in_colours, tint_of

LEVELS = "its coarser levels"


class Spacing(NamedTuple):
    step: float = 1.0
    unit: str | None = None  # It is spelled as in OME-Zarr.
    origin: float = 0.0  # This is the first cell's centre.


class Move(NamedTuple):
    """The new cells along an axis. The step and the first centre are counted in old cells."""

    size: int
    step: float
    first: float

    @classmethod
    def within_edges(cls, old: int, new: int) -> Move:
        return cls(new, old / new, (old / new - 1) / 2)


class Channel(NamedTuple):
    name: str | None = None
    colour: str | None = None  # It is written as RRGGBB.


class Place(Protocol):
    """Where the cells lie in a scanner or on Earth, in one format's own terms."""

    @property
    def words(self) -> str:
        """Return the words that name it in a message."""

    @property
    def reference_system(self) -> object:
        """Return the system of its coordinates. Only places in equal systems can be compared."""

    @property
    def affine(self) -> Array:
        """Return the 4 x 4 matrix from a cell's (x, y, z, 1) to its centre in the world."""

    def moved(self, change: Array) -> Place:
        """Return the place of a new grid, given the matrix from its cells to the old ones."""


@dataclass(frozen=True)
class Pending:
    """Values that are computed only once a file has room for them."""

    shape: Shape
    dtype: DType
    fill: Callable[[Raster], None]  # It is given the raster as it lies in the new file.
    chunk: dict[str, int] = field(default_factory=dict)  # These lengths suit how it is filled.


class Survey(NamedTuple):
    """What a quick look at a file shows, before any of its values are decoded."""

    pixels: int | None = None  # Only a picture, which is decoded whole, has this.
    files: tuple[Path, ...] = ()  # These hold one image together.


def present(things: dict[str, Any]) -> list[str]:
    """Return the keys whose values are true."""
    return [name for name, is_there in things.items() if is_there]


def nodata_in(value: Any, dtype: DType) -> float | None:
    """Return a no-data value as a cell of this type holds it, or None if no cell can."""
    if value is None:
        return None
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            held = float(dtype.type(value))
        return None if math.isinf(held) and not math.isinf(value) else held
    return int(value) if dtypes.is_value_of(dtype, value) else None


@dataclass(frozen=True)
class Raster:
    values: Any  # It has a shape, a type and slicing, or it is `Pending`.
    axes: str | None = None  # The letters are T, C, Z, Y and X, and S for the bands of a pixel.
    spacing: dict[str, Spacing] = field(default_factory=dict)
    place: Place | None = None
    channels: tuple[Channel, ...] = ()
    nodata: float | None = None
    zero: float = 0  # This stored value stands for 0, in a file that scales its values.
    labels: dict[str, Any] | None = None  # If it holds labels, this is OME-Zarr's `image-label`.
    masks: dict[str, Raster] = field(default_factory=dict)  # These images label its cells.
    coarser: tuple[Raster, ...] = ()  # These are the further levels of a pyramid.
    look: Look = field(default_factory=Look)
    tags: Tags = field(default_factory=Tags)
    is_picture: bool = False  # It is one plane, from a format for images.
    is_blended: bool = False  # An operator mixed its values, so a lossy format may round them.
    is_calibrated: bool = False  # A microscope described it, so a TIFF of it is an OME-TIFF.
    header: Any = None  # A scan keeps nibabel's header.
    omero: dict[str, Any] | None = None  # These are OME-Zarr's settings for display.
    ome_axes: dict[str, Any] = field(default_factory=dict)  # OME-Zarr's axes are kept by letter.
    path: Path | None = None
    notes: tuple[str, ...] = ()  # These warnings about the file are printed.
    dropped: tuple[str, ...] = ()  # These name metadata that no output can keep.

    def __post_init__(self) -> None:
        if self.dtype.kind not in "biuf":
            raise ArgumentError(
                f"it holds {self.dtype}", fix="save its parts as integers or real numbers"
            )

    # The values

    @property
    def shape(self) -> Shape:
        return tuple(self.values.shape)

    @property
    def dtype(self) -> DType:
        return dtypes.native(self.values.dtype)

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.axes or "", self.shape, strict=True))

    @property
    def spatial(self) -> str:
        """Return its axes in space, in the order ZYX."""
        return "".join(axis for axis in SPACE if axis in (self.axes or ""))

    @property
    def space_last(self) -> str:
        """Return all its axes, with those in space at the end."""
        return "".join(axis for axis in self.axes or "" if axis not in SPACE) + self.spatial

    def arranged(self, order: str, fixed: dict[str, int] | None = None) -> Any:
        """Return a view of the values with these axes, which can be read and written."""
        view = Arranged(self.values, self.axes or "", order, fixed)
        return arrays.whole(view) if isinstance(self.values, np.ndarray) else view

    def astype(self, dtype: DType) -> Raster:
        """Cast the values as they are read."""
        axes, look = self.axes or "", replace(self.look, maximum=None)
        if look.palette is not None:
            look = replace(look, colour="grey", palette=None)
        values, nodata = Arranged(self.values, axes, axes, dtype=dtype), self.nodata
        return replace(self, values=values, look=look, nodata=nodata_in(nodata, dtype))

    def holds(self, is_wanted: Callable[[Array], Array]) -> bool:
        """Return whether a test is true of any value. This may read them all."""
        values = self.arranged(self.space_last)
        return any(is_wanted(values[key]).any() for key in arrays.boxes(values))

    def has_empty_cells(self) -> bool:
        """Return whether any cell holds the no-data value."""
        if (nodata := self.nodata) is None:
            return False
        return self.holds(np.isnan if math.isnan(nodata) else lambda values: values == nodata)

    def store(self, stored: Raster) -> None:
        """Put the values into a new file's raster, whose axes may be in another order."""
        if isinstance(self.values, Pending):
            self.values.fill(stored)
            return
        source, target = self.arranged(self.space_last), stored.arranged(self.space_last)
        for key in arrays.boxes(target):
            target[key] = source[key]

    # Pictures

    @property
    def has_palette(self) -> bool:
        """Return whether its values name colours. A plain ramp only tints intensities."""
        return self.look.palette is not None and not tint_of(self.look.palette)

    @property
    def pixels(self) -> Array:
        """Return a picture's values in memory, as H x W x C."""
        return arrays.whole(self.arranged("YXS"))

    def with_pixels(self, pixels: Array) -> Raster:
        is_single = pixels.shape[2] == 1
        values = pixels[..., 0] if is_single else pixels
        return replace(self, values=values, axes="YX" if is_single else "YXS")

    def in_memory(self) -> Raster:
        """Compute or read a picture's pixels, for an encoder that needs them all at once."""
        shape = tuple(self.sizes.get(axis, 1) for axis in "YXS")
        self.store(found := self.with_pixels(np.empty(shape, self.dtype)))
        if self.look.maximum:  # A cubic filter overshoots.
            found.values.clip(0, self.look.maximum, out=found.values)
        return found

    def in_colours(self) -> Raster:
        """Return a picture that can be blended: one with no palette, colour key or single bits."""
        look, nodata = self.look, self.nodata
        if look.palette is None and look.key is None and self.dtype.kind != "b":
            return self
        if look.palette is not None and nodata is not None:
            look, nodata = replace(look, key=nodata), None
        pixels, look = in_colours(self.pixels, look)
        return replace(self.with_pixels(pixels), look=look, nodata=nodata)

    # Geometry

    @property
    def affine(self) -> Array:
        """Return the 4 x 4 matrix from a cell's (x, y, z, 1) to its centre in the world."""
        if self.place:
            return self.place.affine
        steps, _, origins = zip(*(self.spacing.get(a, Spacing()) for a in "XYZ"), strict=True)
        return _scaling(steps, origins)

    def is_filler(self, axis: str) -> bool:
        """Return whether an axis is one unmeasured plane among measured axes."""
        is_measured = any(self.spacing.get(other, Spacing()).unit for other in SPACE)
        return self.sizes[axis] == 1 and is_measured and not self.spacing.get(axis, Spacing()).unit

    def with_axes(self, axes: str) -> Raster:
        """Rename the axes. What the file said of its channels and bands may then not fit."""
        if self.axes is None or axes == self.axes:
            return replace(self, axes=axes)
        found = replace(self, axes=axes, is_picture=False, masks={})
        lost = [f"its labels {name}, whose axes no longer fit" for name in self.masks]
        if "S" in self.axes and "S" not in axes:
            found = replace(found, look=Look())
        described = len(self.omero.get("channels", ()) if self.omero else self.channels)
        if described not in (0, 1, found.sizes.get("C", 1)):
            found = replace(found, channels=(), omero=None)
            lost += [f"its description of {described} channels, which the axes {axes} do not have"]
        return replace(found, dropped=(*self.dropped, *lost))

    def pending(
        self,
        sizes: dict[str, int],
        fill: Callable[[Raster], None],
        chunk: dict[str, int] | None = None,
    ) -> Raster:
        """Return a raster with the same meaning, whose values `fill` will compute."""
        shape = tuple(sizes.get(axis, size) for axis, size in self.sizes.items())
        values = Pending(shape, self.dtype, fill, chunk or {})
        dropped = (*self.dropped, *present({LEVELS: self.coarser}))
        return replace(self, values=values, coarser=(), dropped=dropped)

    def moved(
        self,
        moves: dict[str, Move],
        fill: Callable[[Raster], None],
        chunk: dict[str, int] | None = None,
    ) -> Raster:
        """Return the pending raster on a new grid, in which every point stays where it was."""
        spacing = dict(self.spacing)
        for axis in moves.keys() & spacing.keys():
            (step, unit, origin), move = spacing[axis], moves[axis]
            spacing[axis] = Spacing(step * move.step, unit, origin + step * move.first)
        _, steps, firsts = zip(*(moves.get(axis, Move(1, 1, 0)) for axis in "XYZ"), strict=True)
        place = self.place and self.place.moved(_scaling(steps, firsts))
        found = self.pending({axis: move.size for axis, move in moves.items()}, fill, chunk)
        return replace(found, spacing=spacing, place=place)

    # What a format may be unable to hold

    def meanings(self, *, beyond: str) -> list[str]:
        """Name what it says beside its values, but for the kinds that are listed in `beyond`."""
        look, tags, cells = self.look, self.tags, "pixels" if self.is_picture else "voxels"
        is_spaced = not self.place and any(x != Spacing() for x in self.spacing.values())
        said = {
            "spacing": is_spaced and f"its {cells}' size",
            "place": self.place and self.place.words,
            "names": any(channel.name for channel in self.channels) and "its channels' names",
            "tints": any(channel.colour for channel in self.channels) and "its channels' colours",
            "omero": self.omero and "its channels' display settings",
            "nodata": self.nodata is not None and f"its no-data value, {self.nodata}",
            "labels": self.labels is not None and "its description as labels",
            "masks": self.masks and f"its labels {', '.join(self.masks)}",
            "levels": self.coarser and LEVELS,
            "palette": look.palette is not None and "its palette",
            "inverted": look.colour == "inverted" and "that 0 is white",
            "bands": look.colour in ("cmyk", "lab") and f"that its bands are {look.colour.upper()}",
            "alpha": look.alpha and "that a band is alpha",
            "key": look.key is not None and "its clear colour",
            "profile": look.profile and "its ICC profile",
            "exif": tags.exif.keys() - {SOFTWARE, DATE} and "its EXIF tags",
            "xmp": tags.xmp and "its XMP",
            "chunks": tags.chunks and "its PNG text and gamma",
            "segments": tags.segments and "its JPEG comments and captions",
        }
        return [str(words) for kind, words in said.items() if words and kind not in beyond.split()]


def _scaling(steps: tuple[float, ...], origins: tuple[float, ...]) -> Array:
    matrix = np.diag([*steps, 1.0])
    matrix[:3, 3] = origins
    return matrix
