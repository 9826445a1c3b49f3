"""Resizes a batch of images a pass at a time, through the device's memory."""

from __future__ import annotations

from dataclasses import replace

from vkops.compiler.descs import TensorDesc, ceil_div
from vkops.compiler.images import ROW_GROUP, ResizePass, Unpack, padded, words
from vkops.compiler.stages import Stage, Value
from vkops.compiler.target import Tile
from vkops.schedules import tiles
from vkops.schedules.grid import TAPS_PER_INVOCATION
from vkops.schedules.images import OverImages, storing
from vkops.schedules.launch import Config
from vkops.schedules.schedule import Expansion
from vkops.schedules.task import Task

_NEAR_SCALE = 4.25  # Up to this, four outputs of a frame start within 13 columns of each other.


class ResizeInPasses(Expansion[ResizePass]):
    name = "resize_in_passes"

    def stages(self, stage: ResizePass) -> list[Stage]:
        (pixels, table), (result,), sizes = stage.sources, stage.results, stage.sizes
        steps: list[tuple[str, Value]] = []
        if sizes.early_pitch:
            steps.append(("resize_early", Value(words(sizes.early_bytes // 4))))
        if not sizes.direct_taps:
            between = sizes.groups * ROW_GROUP * padded(stage.shape[3]) * (1 + sizes.is_wide)
            steps.append(("resize_across", Value(words(between))))
        # The pass down stores whole fours of pixels, unless its result is packed.
        is_ragged = stage.shape[3] % 4 != 0 and not result.desc.is_packed
        packed = Value(TensorDesc(stage.shape, result.desc.dtype, "packed", True))
        steps.append(("resize_down", packed if is_ragged else result))
        found: list[Stage] = []
        for step, made in steps:
            source, yuv = (found[-1].results[0], 0) if found else (pixels, stage.yuv)
            found.append(
                replace(stage, sources=(source, table), results=(made,), step=step, yuv=yuv)
            )
        if is_ragged:
            found.append(
                Unpack((packed,), (result,), stage.shape, stage.interleaves, stage.swaps, 1)
            )
        return found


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
        most = min(tile.rows, count * height * across // task.target.saturation_for(tile))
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
RESIZE_IN_PASSES = ResizeInPasses()
