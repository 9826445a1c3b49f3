"""A checked call of `vision`, and the operands of any run of its results."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkops.dtypes import Array
from vkops.operators.vision.assembly import ImageOperator, Lowering, Settings
from vkops.operators.vision.images import Image
from vkops.operators.vision.sources import NEARLY_WHOLE, Finder, Located, locate

Place = Callable[[Array], Located]  # From each result's spans of rows and columns.


@dataclass
class Batch(ABC):
    operator: ImageOperator
    images: list[Image]
    header: Array
    settings: Settings

    @property
    @abstractmethod
    def owners(self) -> Array:
        """Each result's image. They never decrease."""

    @abstractmethod
    def costs(self) -> tuple[Array, Array | int]:
        """At most how many pixels each result reads, and the bytes of its passes and tables."""

    @abstractmethod
    def table(self, chosen: slice, place: Place) -> tuple[Array, Any]:
        """These results' table, and the second of the operator's options."""

    @abstractmethod
    def passes_in_parts(self, number: int) -> Lowering:
        """For one result that is too large to take whole."""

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
        """Runs of results that each fit in `room`. A number is a result that does not fit alone."""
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
        """The operator's operands and options for these results."""
        sources: list[Any] = []

        def place(spans: Array) -> Located:
            sources[:], located = locate(self.images, self.owners[chosen], spans, room, in_place)
            return located

        words, details = self.table(chosen, place)
        are_frames = {bool(self.images[n].chroma) for n in set(self.owners[chosen].tolist())}
        shape = chosen.stop - chosen.start, *self.settings.shape[1:]
        settings = self.settings._replace(shape=shape, yuv=any(are_frames) + all(are_frames))
        return (*sources, words), (settings, details)
