"""A checked call of `vision`, and the operands for any slice of its batch."""

from __future__ import annotations

import copy
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from vkops.dtypes import Array
from vkops.vision import sources
from vkops.vision.assembly import ImageOperator, Lowering, Settings
from vkops.vision.images import Image
from vkops.vision.sources import NEARLY_WHOLE, Finder, Located, Pieces

if TYPE_CHECKING:
    from typing_extensions import Self


class Draft(NamedTuple):
    """A table that is complete except for where its images' pixels are."""

    spans: Array  # These are the start and the stop of the rows and columns that each result reads.
    # It returns the table, and the operator's second option.
    finish: Callable[[Located], tuple[Array, Any]]


class _Run:
    """The tables of some consecutive results, which hold no pixels and so serve a repeated call."""

    def __init__(self, draft: Draft, pieces: Pieces, settings: Settings) -> None:
        self.draft, self.pieces, self.shape, self.yuv = draft, pieces, settings.shape, settings.yuv
        self._last: tuple[Any, tuple[Array, Any]] | None = None
        self._lock = threading.Lock()

    def table(self, images: list[Image], held: sources.Held) -> tuple[Array, Any]:
        """Return the table and the operator's details. They are remade if the pixels moved."""
        with self._lock:
            if not self._last or self._last[0] != held[1:]:
                self._last = held[1:], self.draft.finish(sources.located(images, self.pieces, held))
            return self._last[1]


@dataclass
class Batch(ABC):
    """A checked call of `vision`: its images, and the geometry of each of its results."""

    operator: ImageOperator
    images: list[Image]
    header: Array
    settings: Settings
    # These hold no pixels, and a batch shares them with its copies for other images.
    _runs: dict[Any, _Run] = field(default_factory=dict, init=False)
    _groups: dict[float, list[slice | int]] = field(default_factory=dict, init=False)

    def with_images(self, images: list[Image]) -> Self:
        """Return the same call on other images of the same kinds and shapes."""
        other = copy.copy(self)
        other.images = images
        return other

    @property
    def nbytes(self) -> int:
        """A rough upper bound on the memory that its tables will keep."""
        return (256 << 10) + 64 * len(self.owners) * sum(self.settings.shape[2:])

    @property
    @abstractmethod
    def owners(self) -> Array:
        """The number of each result's image. These numbers never decrease."""

    @abstractmethod
    def costs(self) -> tuple[Array, Array | int]:
        """Return the most pixels that each result reads, and the bytes of its passes and tables."""

    @abstractmethod
    def draft(self, chosen: slice) -> Draft:
        """Return the draft of the table for these results."""

    @abstractmethod
    def passes_in_parts(self, number: int) -> Lowering:
        """Return the function that lowers one result that is too large to take whole."""

    @property
    def is_resident(self) -> bool:
        return any(image.is_resident for image in self.images)

    @property
    def stays(self) -> bool:
        """Whether the result is a Tensor."""
        return self.is_resident or self.settings.layout in ("packed", "texture")

    @property
    def sources(self) -> list[Any]:
        return [plane for image in self.images for plane in image.planes]

    def groups(self, room: float) -> list[slice | int]:
        """Return runs of results that fit in `room`, as slices.

        A result that does not fit even alone is given by its number.
        """
        if room not in self._groups:
            self._groups[room] = self._grouped(room)
        return self._groups[room]

    def _grouped(self, room: float) -> list[slice | int]:
        (pixels, between), owners, settings = self.costs(), self.owners, self.settings
        _, channels, height, width = settings.result_shape
        is_unpacked = width % 4 > 0 or settings.repeats > 1
        stored = height * width * settings.dtype.itemsize * (channels + 4 * is_unpacked)
        described = [(*image.shape, bool(image.chroma)) for image in self.images]
        rows, columns, _, is_yuv = np.array(described, np.float64).T
        pixel = np.where(is_yuv, 1.5, channels)
        read = pixels * pixel[owners] / NEARLY_WHOLE
        # An image's results share what is uploaded. So it is paid for once in each run.
        once = np.minimum(np.bincount(owners, read, len(rows)), rows * columns * pixel)[owners]
        once, read = np.where(once <= room / 2, (once, 0 * read), (0 * once, read))
        begins = np.append(True, owners[1:] != owners[:-1])
        ends = np.cumsum(read + once * begins + between + stored + 512)
        start, found = 0, list[slice | int]()
        while start < len(ends):
            before = ends[start - 1] - once[start] * (not begins[start]) if start else 0
            stop = int(np.searchsorted(ends, before + room, "right"))
            found.append(slice(start, stop) if stop > start else start)
            start = max(stop, start + 1)
        return found

    def call(
        self, chosen: slice, room: float, in_place: Finder | None = None
    ) -> tuple[tuple[Any, ...], tuple[Settings, Any]]:
        """Return the operator's operands and options for these results."""
        is_resident, key = self.is_resident, (chosen.start, chosen.stop, room)
        if not (run := self._runs.get(key)):
            draft, owners = self.draft(chosen), self.owners[chosen]
            pieces = sources.pieces_of(self.images, owners, draft.spans, room if is_resident else 0)
            are_frames = {bool(self.images[n].chroma) for n in pieces.images}
            shape = chosen.stop - chosen.start, *self.settings.shape[1:]
            settings = self.settings._replace(shape=shape, yuv=any(are_frames) + all(are_frames))
            run = self._runs[key] = _Run(draft, pieces, settings)
        held = sources.hold(self.images, run.pieces, is_resident, in_place)
        words, details = run.table(self.images, held)
        return (*held.operands, words), (
            self.settings._replace(shape=run.shape, yuv=run.yuv),
            details,
        )
