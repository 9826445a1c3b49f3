"""A transformer's patches. Each is a crop of the resized image, and so a result of its own."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vkops.dtypes import Array, arange
from vkops.vision.resizing import Resizing


class Patches(NamedTuple):
    """How a model cuts its images into patches of `side` by `side` pixels."""

    side: int
    merge: int = 1  # Patches are ordered in squares of `merge` by `merge`.
    # Each plane repeats so many times, for a model that takes an image as a short video.
    repeats: int = 1
    padded_to: int | None = None  # Each image's patches are padded to this count.
    # If this is set, a patch's channels are its last axis and not its first.
    interleaves: bool = False

    def grids(self, batch: Resizing) -> Array:
        """Return each image's numbers of rows and columns of patches."""
        return batch.crops.resized // self.side

    def counts(self, batch: Resizing) -> Array:
        """Return each image's number of patches, with any padding."""
        own = self.grids(batch).prod(1)
        return np.full_like(own, self.padded_to) if self.padded_to else own

    def sized(self, batch: Resizing) -> Resizing:
        """Return the batch with the settings of its patches, but still one crop for each image."""
        shape = int(self.counts(batch).sum()), batch.settings.shape[1], self.side, self.side
        layout = "channels_last" if self.interleaves else "planar"
        settings = batch.settings._replace(shape=shape, layout=layout, repeats=self.repeats)  # type: ignore[arg-type]
        return replace(batch, settings=settings)

    def cut(self, batch: Resizing) -> Resizing:
        """Return a `sized` batch with one crop for each patch.

        Patches that only pad an image lie below it, in its margin.
        """
        counts, merge = self.counts(batch), self.merge
        images = np.repeat(arange(len(counts)), counts)
        # These count from 0 within each image.
        numbers = arange(len(images)) - (counts.cumsum() - counts)[images]
        square, inner = np.divmod(numbers, merge**2)
        squares = np.stack(np.divmod(square, self.grids(batch)[images, 1] // merge), 1)
        places = squares * merge + np.stack(np.divmod(inner, merge), 1)
        crops = batch.crops.part(images)._replace(offsets=-self.side * places)
        return replace(batch, crops=crops)
