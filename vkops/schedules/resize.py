"""Resizes a batch of images in one dispatch, with the first pass in shared memory."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from vkops.compiler.descs import ceil_div
from vkops.compiler.images import HEADER_WORDS, RESIZE_QUADS, ResizePass, Sizes, padded
from vkops.compiler.target import Tile
from vkops.dtypes import Shape
from vkops.schedules import tiles
from vkops.schedules.blocks import (
    BLOCK_COST,
    LINE,
    SECTOR,
    box_traffic,
    box_words,
    declared_words,
    lengths,
    usable_words,
)
from vkops.schedules.grid import TAPS_PER_STAGED_INVOCATION
from vkops.schedules.images import OverImages, storing
from vkops.schedules.launch import Config
from vkops.schedules.task import Task

_WORST_OVERLAP = 4  # A block's first pass may be repeated this many times by its neighbours.


class _Block(NamedTuple):
    rows: int
    columns: int
    # The three `_at` fields are where the parts of shared memory start: see `resize.comp`.
    between_at: int
    early_at: int
    chunk_at: int
    taps: int
    overlap: int
    words: int  # It could fill at most this many words.


@lru_cache(64)
def _best_block(
    sizes: Sizes, shape: Shape, cells: Shape, itemsize: int, tile: Tile, wanted: int
) -> _Block | None:
    """Return the block that costs least, or None if none fits in shared memory.

    `cells` is the result's planes, and its elements for each pixel of a plane.
    """
    (count, channels, height, width), (down, across) = shape, sizes.taps
    rows, columns = np.ix_(lengths(height), lengths(width))
    high, wide = (
        np.ceil((outputs - 1) * scale).astype(np.int64) + taps + 1
        for outputs, scale, taps in zip((rows, columns), sizes.scales, sizes.taps, strict=True)
    )
    high = np.minimum(high, rows * down)
    row_words = 4 * ((wide * channels + 4 * channels + 34) >> 4)
    table = rows * (padded(down, 4) + 2) + columns * (padded(across, 4) + 2)
    between_at = HEADER_WORDS + 4 * RESIZE_QUADS + table
    word_pairs = sizes.is_wide or sizes.truncates
    early_at = between_at + np.maximum(high, rows) * columns * (1 + word_pairs)
    chunk_at = (early_at + rows * row_words * bool(sizes.early_pitch) + 15) & ~15
    block, whole = (
        (1, cells[0], rows, columns, cells[1]),
        (count, cells[0], height, width, cells[1]),
    )
    chunk = np.minimum(high, -(-tile.workgroup // columns)) * row_words
    chunk = np.maximum(chunk, box_words(block, whole, itemsize))
    chunk = np.maximum(chunk, 32 * high * bool(sizes.early_pitch))
    taps = high * columns * across + rows * columns * down
    room = usable_words(tile.shared * 256)
    fits = chunk_at + chunk <= room
    fits &= taps <= tile.workgroup * TAPS_PER_STAGED_INVOCATION
    if not fits.any():
        return None
    blocks = count * -(-height // rows) * -(-width // columns)
    # The early pass takes all the rows at once, and so cuts each into strips.
    strip = np.maximum((room - chunk_at) // high - 8, 1)
    strips = -(-row_words // strip) if sizes.early_pitch else 1
    moved = (
        high * (4 * row_words + strips * LINE)
        + 4 * table
        + box_traffic(block, whole, itemsize, SECTOR)
    )
    cost = blocks * (moved + BLOCK_COST) * np.maximum(wanted / blocks, 1) ** 0.5
    best = np.unravel_index(np.where(fits, cost, np.inf).argmin(), cost.shape)
    overlap = np.ceil(high / (rows * max(min(sizes.scales[0], down), 1)))
    words = np.minimum(chunk_at + np.maximum(chunk, high * (row_words + 12)), room)
    parts: tuple[Any, ...] = rows, columns, between_at, early_at, chunk_at, taps, overlap, words
    return _Block(*(int(np.broadcast_to(part, cost.shape)[best]) for part in parts))


def _alike(sizes: Sizes) -> Sizes:
    """Return the sizes without the fields that do not affect the choice of a block."""
    return sizes._replace(owners=0, groups=0, early_pitch=bool(sizes.early_pitch), early_bytes=0)


class ResizeKernel(OverImages[ResizePass]):
    name, sizes = "resize", tiles.BLOCKS
    is_staged = True

    def family(self, task: Task[ResizePass]) -> str:
        return "wide/1"

    def _block(self, task: Task[ResizePass], tile: Tile) -> _Block | None:
        stage, result = task.stage, task.regions[-1].desc
        channels = stage.shape[1]
        cells = (
            (1, 4) if result.is_packed else (1, channels) if stage.interleaves else (channels, 1)
        )
        wanted = task.target.saturation // tile.workgroup
        sizes = _alike(stage.sizes)
        return _best_block(sizes, stage.shape, cells, result.dtype.itemsize, tile, wanted)

    def applies(self, task: Task[ResizePass]) -> bool:
        return self._block(task, self.tile(task)) is not None

    def suits(self, task: Task[ResizePass]) -> bool:
        """Return False for windows so wide that a block mostly repeats its neighbours' work."""
        stage, itemsize = task.stage, task.regions[-1].desc.dtype.itemsize
        largest = _best_block(
            _alike(stage.sizes), stage.shape, (4, 1), itemsize, self.tile(task), 1
        )
        return largest is not None and largest.overlap <= _WORST_OVERLAP

    def configs(self, task: Task[ResizePass], tile: Tile) -> list[Config]:
        block, sizes, (count, _, *size) = (
            self._block(task, tile),
            task.stage.sizes,
            task.stage.shape,
        )
        assert block
        settings = storing(task) | {
            "SHARED_WORDS": declared_words(block.words, tile),
            "WIDE": sizes.is_wide or sizes.truncates,
            "TRUNCATES": sizes.truncates,
            "HAS_EARLY": bool(sizes.early_pitch),
            **dict(zip(block._fields[:5], block, strict=False)),
        }
        blocks = count * math.prod(map(ceil_div, size, block))
        work = ceil_div(block.taps, tile.workgroup)
        return [self.config(task, tile, (1, blocks * tile.workgroup, work), **settings)]


RESIZE = ResizeKernel()
