"""Max pooling's gradient for dense windows of up to 3 x 3, which the kernel unrolls."""

from __future__ import annotations

import math

from vkops.compiler.descs import as_dhw
from vkops.compiler.target import Tile
from vkops.compiler.windowed import MaxGathering, dense_windows
from vkops.compiler.windows import Fixed
from vkops.schedules import tiles
from vkops.schedules.blocks import Side
from vkops.schedules.direct import DirectWindows, Pattern
from vkops.schedules.grid import WindowGrid, index_fields
from vkops.schedules.launch import Config, Settings
from vkops.schedules.max_backward import BOUND
from vkops.schedules.staged import StagedWindows, strided_side
from vkops.schedules.task import Task


def _is_small(task: Task[MaxGathering]) -> bool:
    windows = dense_windows(task.stage.axes)
    return len(windows) == 2 and all(a.stride <= a.kernel <= 3 for a in windows) and task.is_large


def _first_window(axis: Fixed, held: range) -> tuple[int, int]:
    """Return the last window that starts at or before the first cell, and that cell's offset."""
    return divmod(held.start + axis.padding, axis.stride)


def _settings(stage: MaxGathering, grid: WindowGrid) -> Settings:
    (height, width), (_, rows, columns) = dense_windows(stage.axes), grid.outputs
    (top, phase_h), (left, phase_w) = _first_window(height, rows), _first_window(width, columns)
    return index_fields(as_dhw(stage.plane, 1), (0, rows.start, columns.start)) | {
        "KERNEL_H": height.kernel,
        "KERNEL_W": width.kernel,
        "STRIDE_H": height.stride,
        "STRIDE_W": width.stride,
        "PHASE_H": phase_h,
        "PHASE_W": phase_w,
        "start": (0, top - grid.inputs[1].start, left - grid.inputs[2].start),
    }


class MaxBackwardTile(DirectWindows[MaxGathering]):
    name, sizes = "max_backward_tile", tiles.ROWS

    def applies(self, task: Task[MaxGathering]) -> bool:
        return _is_small(task)

    def pattern(self, task: Task[MaxGathering], grid: WindowGrid, tile: Tile) -> Pattern:
        height, width = dense_windows(task.stage.axes)
        reads = math.prod(grid.widths) / (height.stride * width.stride)
        return Pattern(reads, math.lcm(width.stride, 4 // grid.lanes))

    def configs(self, task: Task[MaxGathering], tile: Tile) -> list[Config]:
        grid, (height, width) = WindowGrid(task), dense_windows(task.stage.axes)
        run = math.lcm(width.stride, 4 // grid.lanes) * (1 if task.target.is_gpu else 2)
        details = tile._replace(columns=run), 4, _settings(task.stage, grid)
        return [grid.in_strips("max_backward_tile", BOUND, *details, row_grain=height.stride)]


def _side(axis: Fixed, inputs: range, outputs: range) -> Side:
    _, phase = _first_window(axis, outputs)
    before, after = ((n - 1) // axis.stride for n in (axis.kernel - phase, axis.stride + phase))
    return strided_side(len(inputs), len(outputs), 1, before + 1 + after, axis.stride)


class StagedMaxBackwardTile(StagedWindows[MaxGathering]):
    name = "staged_max_backward_tile"

    def sides(self, task: Task[MaxGathering], grid: WindowGrid) -> list[Side]:
        windows = dense_windows(task.stage.axes)
        return [Side.passing(1), *map(_side, windows, grid.inputs[1:], grid.outputs[1:])]

    def applies(self, task: Task[MaxGathering]) -> bool:
        return _is_small(task) and super().applies(task)

    def configs(self, task: Task[MaxGathering], tile: Tile) -> list[Config]:
        settings = _settings(task.stage, WindowGrid(task))
        grain = settings["STRIDE_H"], settings["STRIDE_W"]
        return [self.in_blocks(task, tile, "max_backward_tile", BOUND, settings, grain)[0]]


MAX_BACKWARD_TILE, STAGED_MAX_BACKWARD_TILE = MaxBackwardTile(), StagedMaxBackwardTile()
