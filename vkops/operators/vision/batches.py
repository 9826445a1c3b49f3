"""A checked call of `vision`, and its parts: each is as much as a device takes at once."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vkops.compiler.images import padded
from vkops.dtypes import Array
from vkops.errors import DeviceError
from vkops.operators.vision.assembly import ImageOperator, Settings
from vkops.operators.vision.images import Image

# From each result's image and its spans of rows and columns, to their first byte and their pitch.
Place = Callable[[Array, Array], tuple[Array, Array]]
_NEARLY_WHOLE = 0.9  # Taking such rows whole saves a copy on the host.


class Part(NamedTuple):
    results: slice
    rows: range
    columns: range

    def length(self, axis: int) -> int:
        """Along N, H or W of the result."""
        return {2: len(self.rows), 3: len(self.columns)}.get(
            axis, self.results.stop - self.results.start
        )


@dataclass
class Batch(ABC):
    operator: ImageOperator
    images: list[Image]
    header: Array
    settings: Settings

    @abstractmethod
    def costs(self, part: Part) -> Array:
        """At most how many bytes each result needs on the device, with all that leads to it."""

    @abstractmethod
    def table(self, part: Part, place: Place) -> tuple[Array, Any]:
        """A part's table, and the second of the operator's options."""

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

    @property
    def whole(self) -> Part:
        count, _, height, width = self.settings.shape
        return Part(slice(0, count), range(height), range(width))

    def uploaded_and_stored(self, part: Part, pixels: Array) -> Array:
        channels, width = self.settings.shape[1], len(part.columns)
        read = pixels * channels / _NEARLY_WHOLE
        if len(self.images) == 1:  # Boxes share what is uploaded.
            read = np.minimum(read, np.prod(self.images[0].shape) // len(pixels) + 1)
        pixel = self.settings.dtype.itemsize * (channels + 4 * (width % 4 > 0))
        return read.astype(np.int64) + len(part.rows) * width * pixel + 512

    def halves(self, part: Part, room: float) -> tuple[int, list[Part]]:
        """The axis of the result to cut a part along, and its pieces. There are none if it fits."""
        costs = np.cumsum(self.costs(part))
        if costs[-1] <= room:
            return 0, []
        if len(costs) > 1:
            middle = part.results.start + max(int(np.searchsorted(costs, costs[-1] // 2)), 1)
            ends = part.results.start, middle, part.results.stop
            return 0, [part._replace(results=slice(*pair)) for pair in itertools.pairwise(ends)]
        if len(part.rows) == len(part.columns) == 1:
            raise DeviceError(
                f"one pixel's window needs {costs[-1]} bytes, past the limit of {room};"
                " raise stream_bytes, or shrink the image in two steps"
            )
        axis, positions = max((2, part.rows), (3, part.columns), key=lambda pair: len(pair[1]))
        pieces = positions[: len(positions) // 2], positions[len(positions) // 2 :]
        return axis, [
            part._replace(rows=x) if axis == 2 else part._replace(columns=x) for x in pieces
        ]

    def call(self, part: Part, room: float) -> tuple[tuple[Any, ...], tuple[Settings, Any]]:
        """The operator's operands and options for a part."""
        sources: list[Any] = []

        def place(owners: Array, spans: Array) -> tuple[Array, Array]:
            find = self._resident if self.is_resident else self._packed
            sources[:], starts, pitches = find(owners, spans, room)
            return starts, pitches

        words, details = self.table(part, place)
        shape = part.length(0), self.settings.shape[1], len(part.rows), len(part.columns)
        return (*sources, words), (self.settings._replace(shape=shape), details)

    def _packed(self, owners: Array, spans: Array, _: float) -> tuple[list[Any], Array, Array]:
        """The needed pixels, in one array. One image's boxes share theirs if that is less."""
        channels, pieces = self.settings.shape[1], spans
        hull = np.stack([spans[..., 0].min(0), spans[..., 1].max(0)], 1)[None]
        if len(self.images) == 1 and np.diff(hull).prod() <= np.diff(spans).prod(1).sum():
            owners, pieces, width = owners[:1], hull, self.images[0].shape[1]
            if np.diff(hull[0, 1]) >= _NEARLY_WHOLE * width:
                hull[0, 1] = 0, width
        rows, pitches = (np.diff(pieces)[..., 0] * (1, channels)).T
        ends = np.cumsum(rows * pitches)
        cut = [
            self.images[owner].source[slice(*ys), slice(*xs)]
            for owner, (ys, xs) in zip(owners.tolist(), pieces.tolist(), strict=True)
        ]
        packed = cut[0].reshape(-1) if len(cut) == 1 else np.empty(ends[-1], np.uint8)
        for piece, end in zip(cut, ends.tolist(), strict=True) if len(cut) > 1 else ():
            packed[end - piece.size : end].reshape(piece.shape)[...] = piece
        down, across = (spans - pieces)[..., 0].T
        starts = ends - rows * pitches + down * pitches + across * channels
        return [packed], starts, np.broadcast_to(pitches, starts.shape)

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
