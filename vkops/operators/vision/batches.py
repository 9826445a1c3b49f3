"""A checked call of `vision`, and the operands of any run of its results."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkops.compiler.images import padded
from vkops.dtypes import Array
from vkops.engine.gathered import Gathered
from vkops.operators.vision.assembly import ImageOperator, Lowering, Settings
from vkops.operators.vision.images import Image

# From each result's image and its spans of rows and columns, to their first byte and their pitch.
Place = Callable[[Array, Array], tuple[Array, Array]]
# From pieces of images to bytes that hold them all as they lie, and their offsets there; or None.
Finder = Callable[[list[Array]], tuple[Array, Array] | None]
_NEARLY_WHOLE = 0.9  # Such rows are taken whole, so that a software driver can read them in place.


@dataclass
class Batch(ABC):
    operator: ImageOperator
    images: list[Image]
    header: Array
    settings: Settings

    @abstractmethod
    def costs(self) -> Array:
        """At most how many bytes each result needs on the device, with all that leads to it."""

    @abstractmethod
    def table(self, chosen: slice, place: Place) -> tuple[Array, Any]:
        """These results' table, and the second of the operator's options."""

    @abstractmethod
    def passes_in_parts(self, number: int) -> tuple[int, Lowering]:
        """For one result that is too large to take whole: which image it reads, and how."""

    @property
    def is_resident(self) -> bool:
        return any(image.is_resident for image in self.images)

    @property
    def stays(self) -> bool:
        """Whether the result is a Tensor."""
        return self.is_resident or self.settings.layout in ("packed", "texture")

    @property
    def sources(self) -> list[Any]:
        return [image.source for image in self.images]

    def uploaded_and_stored(self, pixels: Array) -> Array:
        _, channels, height, width = self.settings.shape
        read = pixels * channels / _NEARLY_WHOLE
        if len(self.images) == 1:  # Boxes share what is uploaded.
            read = np.minimum(read, math.prod(self.images[0].shape) // len(pixels) + 1)
        pixel = self.settings.dtype.itemsize * (channels + 4 * (width % 4 > 0))
        return read.astype(np.int64) + height * width * pixel + 512

    def groups(self, room: float) -> list[slice | int]:
        """Runs of results that each fit in `room`. A number is a result that does not fit alone."""
        ends, start, found = np.cumsum(self.costs()), 0, list[slice | int]()
        while start < len(ends):
            stop = int(np.searchsorted(ends, room + (ends[start - 1] if start else 0), "right"))
            found.append(slice(start, stop) if stop > start else start)
            start = max(stop, start + 1)
        return found

    def call(
        self, chosen: slice, room: float, in_place: Finder | None = None
    ) -> tuple[tuple[Any, ...], tuple[Settings, Any]]:
        """The operator's operands and options for these results."""
        sources: list[Any] = []

        def place(owners: Array, spans: Array) -> tuple[Array, Array]:
            sources[:], starts, pitches = (
                self._resident(owners, spans, room)
                if self.is_resident
                else self._hosted(owners, spans, in_place)
            )
            return starts, pitches

        words, details = self.table(chosen, place)
        shape = chosen.stop - chosen.start, *self.settings.shape[1:]
        return (*sources, words), (self.settings._replace(shape=shape), details)

    def _hosted(
        self, owners: Array, spans: Array, in_place: Finder | None
    ) -> tuple[list[Any], Array, Array]:
        """The needed pixels, as one operand. One image's boxes share theirs if that is less."""
        channels, pieces = self.settings.shape[1], spans
        if len(self.images) == 1:
            hull = np.stack([spans[..., 0].min(0), spans[..., 1].max(0)], 1)[None]
            if np.diff(hull).prod() <= np.diff(spans).prod(1).sum():
                owners, pieces, width = owners[:1], hull, self.images[0].shape[1]
                if hull[0, 1, 1] - hull[0, 1, 0] >= _NEARLY_WHOLE * width:
                    hull[0, 1] = 0, width
        cut = [
            self.images[owner].source[slice(*ys), slice(*xs)]
            for owner, (ys, xs) in zip(owners.tolist(), pieces.tolist(), strict=True)
        ]
        pixels: Array | Gathered
        if found := in_place and in_place(cut):
            (pixels, offsets), pitches = found, np.array([piece.strides[0] for piece in cut])
        else:
            rows, pitches = ((pieces[..., 1] - pieces[..., 0]) * (1, channels)).T
            ends = np.cumsum(rows * pitches)
            offsets, is_one_run = ends - rows * pitches, len(cut) == 1 and cut[0].flags.c_contiguous
            pixels = (
                cut[0].reshape(-1) if is_one_run else Gathered(cut, offsets.tolist(), int(ends[-1]))
            )
        down, across = (spans - pieces)[..., 0].T
        starts = offsets + down * pitches + across * channels
        return [pixels], starts, np.broadcast_to(pitches, starts.shape)

    def _resident(self, owners: Array, spans: Array, room: float) -> tuple[list[Any], Array, Array]:
        """Tensors are read where they are, unless they are too large to bind whole."""
        distinct = {id(self.images[n].source): self.images[n].source for n in owners.tolist()}
        is_whole = sum(int(np.prod(source.shape)) for source in distinct.values()) <= room
        sources: dict[int, tuple[Any, int]] = {}
        starts, pitches, total = [], [], 0
        for owner, ((top, bottom), (left, right)) in zip(
            owners.tolist(), spans.tolist(), strict=True
        ):
            image = self.images[owner]
            if not is_whole:
                leading = () if image.place is None else (image.place,)
                cut = image.source[(*leading, slice(top, bottom), slice(left, right))]
                image, top, left = Image(cut), 0, 0
            if id(image.source) not in sources:
                sources[id(image.source)] = image.source, total
                total += padded(int(np.prod(image.source.shape)))
            height, width, channels = image.shape
            first = ((image.place or 0) * height + top) * width + left
            starts.append(sources[id(image.source)][1] + first * channels)
            pitches.append(width * channels)
        return [source for source, _ in sources.values()], np.array(starts), np.array(pitches)
