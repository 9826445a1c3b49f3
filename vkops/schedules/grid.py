"""Spreads invocations over any layout: the host's half of `lib/direct.glsl` and `planes.glsl`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from vkops.compiler import tables
from vkops.compiler.axes import Axis
from vkops.compiler.descs import Box, TensorDesc, as_dhw, ceil_div
from vkops.compiler.stages import AxesStage
from vkops.compiler.target import Tile
from vkops.compiler.windows import identity
from vkops.dtypes import Shape
from vkops.schedules.launch import Config, Settings
from vkops.schedules.task import Task

# lavapipe silently ends an invocation's loops after 65,535 iterations in all. This leaves room
# for nested loops, and for the four workgroups that one of Kompute's may stand for.
TAPS_PER_INVOCATION = 2048
TAPS_PER_STAGED_INVOCATION = 4096  # This is the limit for a kernel that uses shared memory.
_GROUPS_PER_INVOCATION = 16
_ONE, _NO_AXIS = range(1), identity(1)  # These stand for a missing D or H.


def per_axis(prefix: str, values: Sequence[int]) -> Settings:
    """Return three values as the settings PREFIX_D, PREFIX_H and PREFIX_W."""
    depth, height, width = values
    return {f"{prefix}_D": depth, f"{prefix}_H": height, f"{prefix}_W": width}


def index_fields(plane: Sequence[int], corner: Sequence[int]) -> Settings:
    """Return the fields with which `index_of` numbers a plane's elements from a box's corner.

    The shader's sums wrap, and so does the origin here.
    """
    pitch_h, pitch_d = plane[2], plane[1] * plane[2]
    origin = corner[0] * pitch_d + corner[1] * pitch_h + corner[2]
    origin = (origin + (1 << 31)) % (1 << 32) - (1 << 31)
    return {"index_origin": origin, "index_pitch_d": pitch_d, "index_pitch_h": pitch_h}


class Grid:
    """Boxes of `src` and `dst` as outer x D x H x W x inner, in elements of `lanes` channels."""

    def __init__(self, task: Task[Any], like: TensorDesc, src: Box, dst: Box, rank: int) -> None:
        self.target, self.row_limit, self.rank = task.target, task.row_limit, rank
        self.inputs, self.outputs = as_dhw(src[-rank:], _ONE), as_dhw(dst[-rank:], _ONE)
        batch, self.channels = math.prod(like.shape[: -rank - 1]), like.shape[-rank - 1]
        self.is_channels_last = like.layout == "channels_last"
        self.lanes = 4 if like.is_packed or (self.is_channels_last and not self.channels % 4) else 1
        self.groups = ceil_div(self.channels, self.lanes)
        self.inner = self.groups if self.is_channels_last else 1
        self.outer = batch * self.groups // self.inner

    @property
    def is_planar(self) -> bool:
        return self.lanes == self.inner == 1

    def has_quads(self, run: int, row: range) -> bool:
        """Return whether runs of this length along this row can move as vectors of four."""
        return self.is_planar and run % 4 == len(row) % 4 == 0

    def domain(self, tile: Tile) -> Settings:
        """Return the settings that every kernel on a grid takes."""
        return {
            "WORKGROUP": tile.workgroup,
            "DEEP": self.rank == 3,
            "EXACT_DIVISION": not self.target.is_gpu,
            "src_size": tuple(map(len, self.inputs)),
            "dst_size": tuple(map(len, self.outputs)),
        }

    def in_strips(
        self,
        name: str,
        bound: Mapping[str, int],
        tile: Tile,
        taps: int,
        settings: Settings,
        table: bytes = b"",
        *,
        over_inputs: bool = False,
        row_grain: int = 1,
    ) -> Config:
        """Return a launch with an invocation for each strip of rows.

        Each element takes `taps` accesses.
        """
        depth, height, width = map(len, self.inputs if over_inputs else self.outputs)
        across, steps = ceil_div(width, tile.columns), ceil_div(height, row_grain)
        strips = self.outer * depth * across * self.inner
        most = min(
            tile.rows,
            self.row_limit or tile.rows,
            TAPS_PER_INVOCATION // (taps * row_grain),
            strips * steps // self.target.saturation_for(tile),
        )
        down = ceil_div(steps, max(most, 1))
        rows = ceil_div(steps, down) * row_grain
        domain = self.domain(tile) | {
            "COLUMNS": tile.columns,
            "INTERLEAVED": self.inner > 1,
            "DST_QUADS": self.has_quads(tile.columns, self.outputs[2]),
            "inner": self.inner,
            "rows": rows,
            "height": height,
            "grid": (depth, down, across),
        }
        work = rows * tile.columns * self.lanes * taps
        return Config(name, self.lanes, bound, domain | settings, strips * down, work, table)

    def by_pixel(
        self,
        name: str,
        bound: Mapping[str, int],
        tile: Tile,
        pixels: int,
        taps: int,
        settings: Settings,
        chunks: int = 0,
    ) -> Config:
        """Return a launch in which `chunks` invocations share each pixel's channels.

        By default, they are as few as will fill the device.
        """
        if not chunks:
            wanted = ceil_div(self.target.saturation, pixels)
            chunks = min(max(wanted, ceil_div(self.groups, _GROUPS_PER_INVOCATION)), self.groups)
        domain = self.domain(tile) | {
            "INTERLEAVED": self.is_channels_last,
            "groups": self.groups,
            "chunks": chunks,
            "steps": ceil_div(self.groups, chunks),
        }
        domain |= settings
        work = domain["steps"] * self.lanes * taps
        return Config(name, self.lanes, bound, domain, pixels * chunks, work)


def in_clusters(config: Config, cluster: int) -> Config:
    """Return a launch with `cluster` invocations in place of each one: see `lib/cluster.glsl`."""
    workgroup = config.settings["WORKGROUP"]
    return config._replace(
        settings=config.settings | {"CLUSTER": cluster, "items": config.invocations},
        invocations=ceil_div(config.invocations * cluster, workgroup) * workgroup,
        work=ceil_div(config.work, cluster),
    )


class WindowGrid(Grid):
    """The grid of a stage whose outputs each have a window on each axis."""

    def __init__(self, task: Task[AxesStage]) -> None:
        (_, src), (like, dst) = task.regions[0], task.regions[-1]
        super().__init__(task, like, src, dst, len(task.stage.axes))
        self.axes: tuple[Axis, ...] = as_dhw(task.stage.axes, _NO_AXIS)

    @property
    def widths(self) -> Shape:
        deep, down, across = self.axes
        return deep.width, down.width, across.width

    def take_columns_as_lanes(self) -> None:
        """Treat four planar columns as four channels, if the columns only pass through."""
        columns = len(self.inputs[2])
        if self.is_planar and self.axes[2].is_identity and columns % 4 == 0:
            self.lanes, quads = 4, range(columns // 4)
            self.inputs, self.outputs = (*self.inputs[:2], quads), (*self.outputs[:2], quads)

    def take_planes_as_rows(self) -> None:
        """Let D stand for H, with a whole plane for each row, if H and W only pass through."""
        deep, down, across = self.axes
        if down.is_identity and across.is_identity:
            row = range(len(self.inputs[1]) * len(self.inputs[2]))
            self.axes = identity(1), deep, identity(len(row))
            self.inputs, self.outputs = ((range(1), b[0], row) for b in (self.inputs, self.outputs))

    def table(self, payload: tables.Payload | None = None) -> tables.Table:
        return tables.build(self.axes, self.inputs, self.outputs, payload)

    @property
    def table_settings(self) -> Settings:
        """The settings that `lib/table.glsl` takes."""
        return per_axis("TABLE", [not axis.is_identity for axis in self.axes]) | {
            "taps": self.widths,
            "step": tuple([axis.step for axis in self.axes]),
        }


def window_grid(task: Task[AxesStage]) -> WindowGrid:
    """Return the task's shared grid. To change a grid, make a new `WindowGrid` instead."""
    return task.notes.get(WindowGrid) or task.notes.setdefault(WindowGrid, WindowGrid(task))
