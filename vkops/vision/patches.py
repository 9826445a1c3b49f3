"""A transformer's patches. Each is a crop of the resized image, and so a result of its own."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vkops.dtypes import Array, arange
from vkops.vision.resizing import Resizing


class Patches(NamedTuple):
    side: int
    merge: int = 1  # They come in squares of so many by so many.
    repeats: int = 1  # Of each plane, for a model that takes an image as a short video.
    padded_to: int | None = None  # For each image.
    interleaves: bool = False  # Whether a patch's channels are its last axis, and not its first.

    def grids(self, batch: Resizing) -> Array:
        """Each image's rows and columns of patches."""
        return batch.crops.resized // self.side

    def counts(self, batch: Resizing) -> Array:
        own = self.grids(batch).prod(1)
        return np.full_like(own, self.padded_to) if self.padded_to else own

    def sized(self, batch: Resizing) -> Resizing:
        """With a patch's settings, and still a crop for each image."""
        shape = int(self.counts(batch).sum()), batch.settings.shape[1], self.side, self.side
        layout = "channels_last" if self.interleaves else "planar"
        settings = batch.settings._replace(shape=shape, layout=layout, repeats=self.repeats)  # type: ignore[arg-type]
        return replace(batch, settings=settings)

    def cut(self, batch: Resizing) -> Resizing:
        """Patches past an image's last lie below it, in its margin."""
        counts, merge = self.counts(batch), self.merge
        images = np.repeat(arange(len(counts)), counts)
        numbers = arange(len(images)) - (counts.cumsum() - counts)[images]  # Within each image.
        square, inner = np.divmod(numbers, merge**2)
        squares = np.stack(np.divmod(square, self.grids(batch)[images, 1] // merge), 1)
        places = squares * merge + np.stack(np.divmod(inner, merge), 1)
        crops = batch.crops.part(images)._replace(offsets=-self.side * places)
        return replace(batch, crops=crops)
