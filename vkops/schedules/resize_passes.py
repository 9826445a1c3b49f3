"""Resizes a batch of images a pass at a time, through the device's memory."""

from __future__ import annotations

from vkops.compiler.descs import ceil_div
from vkops.compiler.images import ROW_GROUP, ResizePass, padded
from vkops.compiler.target import Tile
from vkops.schedules import tiles
from vkops.schedules.grid import TAPS_PER_INVOCATION
from vkops.schedules.images import OverImages, storing
from vkops.schedules.launch import Config
from vkops.schedules.task import Task

_NEAR_SCALE = 4.25  # Up to this, four outputs of a frame start within 13 columns of each other.


class ResizeEarly(OverImages[ResizePass]):
    name = "resize_early"

    def configs(self, task: Task[ResizePass], tile: Tile) -> list[Config]:
        sizes = task.stage.sizes
        pitch = padded(sizes.early_pitch)
        size = 1, sizes.groups * ROW_GROUP * pitch, max(sizes.taps)
        return [self.config(task, tile, size, pitch=pitch, owners=sizes.owners)]


class ResizeAcross(OverImages[ResizePass]):
    name = "resize_across"

    def configs(self, task: Task[ResizePass], tile: Tile) -> list[Config]:
        (_, channels, _, width), sizes = task.stage.shape, task.stage.sizes
        settings = {"CHANNELS": channels, "WIDE": sizes.is_wide, "owners": sizes.owners}
        size = 1, sizes.groups * padded(width), channels * max(sizes.taps)
        return [self.config(task, tile, size, width=width, pitch=padded(width), **settings)]


class ResizeDown(OverImages[ResizePass]):
    name, sizes = "resize_down", tiles.ROWS

    def configs(self, task: Task[ResizePass], tile: Tile) -> list[Config]:
        (count, _, height, width), sizes = task.stage.shape, task.stage.sizes
        across, taps = ceil_div(width, 4), max(sizes.taps)
        most = min(tile.rows, count * height * across // task.target.saturation)
        down = ceil_div(height, max(min(most, TAPS_PER_INVOCATION // taps), 1))
        per_image, rows = padded(down * across), ceil_div(height, down)
        settings = storing(task) | {
            "DIRECT_TAPS": sizes.direct_taps,
            "NEAR": task.stage.yuv > 0 and sizes.scales[1] <= _NEAR_SCALE,
            "WIDE": sizes.is_wide,
            "TRUNCATES": sizes.truncates,
            "rows": rows,
            "pitch": padded(width),
            "per_image": per_image,
        }
        return [self.config(task, tile, (4, count * per_image, 4 * rows * taps), **settings)]


RESIZE_EARLY, RESIZE_ACROSS, RESIZE_DOWN = ResizeEarly(), ResizeAcross(), ResizeDown()
