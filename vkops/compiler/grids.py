"""The host's half of `shaders/lib/grid.glsl`: sizes a grid of invocations over any layout."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from vkops.compiler.axes import Axis
from vkops.compiler.descs import Region, as_dhw, ceil_div
from vkops.compiler.stages import Launch, launch
from vkops.compiler.tuning import Tile, Tuning
from vkops.compiler.windows import identity

# lavapipe silently ends an invocation's loops after 65,535 iterations in all. This leaves room
# for nested loops, and for the four workgroups that one of Kompute's may stand for.
TAPS_PER_INVOCATION = 2048


def per_axis(prefix: str, values: Sequence[int]) -> dict[str, int]:
    return {f"{prefix}_{axis}": value for axis, value in zip("DHW", values, strict=True)}


def index_fields(plane: Sequence[int], corner: Sequence[int]) -> dict[str, int]:
    """Numbers a plane's elements from a box's corner. The shader's sums wrap, and so does this."""
    pitch_h, pitch_d = plane[2], plane[1] * plane[2]
    origin = corner[0] * pitch_d + corner[1] * pitch_h + corner[2]
    origin = (origin + (1 << 31)) % (1 << 32) - (1 << 31)
    return {"index_origin": origin, "index_pitch_d": pitch_d, "index_pitch_h": pitch_h}


class Grid:
    """A stage's regions as outer x D x H x W x inner, with `lanes` channels to an element."""

    def __init__(self, axes: tuple[Axis, ...], regions: Sequence[Region], tuning: Tuning) -> None:
        rank, desc = len(axes), regions[-1].desc
        self.axes = as_dhw(axes, identity(1))
        self.inputs, self.outputs = (as_dhw(regions[at].box[-rank:], range(1)) for at in (0, -1))
        batch, channels = math.prod(desc.shape[: -rank - 1]), desc.shape[-rank - 1]
        if desc.is_packed:
            self.lanes, self.outer, self.inner = 4, batch * ceil_div(channels, 4), 1
        elif desc.layout == "channels_last":
            self.lanes = 1 if channels % 4 else 4
            self.outer, self.inner = batch, channels // self.lanes
        else:
            self.lanes, self.outer, self.inner = 1, batch * channels, 1
        elements = max(math.prod(region.desc.shape) for region in regions)
        self.worth_specialising = elements >= tuning.specialise_from
        self._regions, self._tuning, self._rank = regions, tuning, rank

    def take_columns_as_lanes(self) -> None:
        """Where planar columns only pass through, four of them go as four channels would."""
        columns = len(self.inputs[2])
        if self.lanes == self.inner == 1 and self.axes[2].is_identity and columns % 4 == 0:
            self.lanes, quads = 4, range(columns // 4)
            self.inputs, self.outputs = (*self.inputs[:2], quads), (*self.outputs[:2], quads)

    def tile(self, family: str) -> Tile:
        return self._tuning.tiles[f"{family}/{self.lanes}"]

    def has_quads(self, run: int, row: range) -> bool:
        """Whether runs of this length along this row can move as vectors of four."""
        return self.lanes == self.inner == 1 and run % 4 == len(row) % 4 == 0

    def launch(
        self,
        name: str,
        bound: Mapping[str, int],
        tile: Tile,
        taps: int,
        settings: Mapping[str, Any],
        table: bytes = b"",
        *,
        over_inputs: bool = False,
    ) -> Launch:
        frame, invocations, work = self.sized(tile, taps, over_inputs)
        return launch(
            name, self.lanes, self._regions, bound, frame | dict(settings), invocations, work, table
        )

    def sized(
        self, tile: Tile, taps: int, over_inputs: bool = False
    ) -> tuple[dict[str, Any], int, int]:
        """The settings, the invocations and the work of each, at `taps` accesses to an element."""
        depth, height, width = map(len, self.inputs if over_inputs else self.outputs)
        across = ceil_div(width, tile.columns)
        strips = self.outer * depth * across * self.inner
        rows = min(
            tile.rows,
            self._tuning.row_limit or tile.rows,
            TAPS_PER_INVOCATION // taps,
            strips * height // self._tuning.saturation,
        )
        down = ceil_div(height, max(rows, 1))
        rows = ceil_div(height, down)
        frame = {
            "WORKGROUP": tile.workgroup,
            "COLUMNS": tile.columns,
            "INTERLEAVED": self.inner > 1,
            "DEEP": self._rank == 3,
            "DST_QUADS": self.has_quads(tile.columns, self.outputs[2]),
            "EXACT_DIVISION": self._tuning.exact_division,
            "inner": self.inner,
            "rows": rows,
            "height": height,
            "grid": (depth, down, across),
            "src_size": tuple(map(len, self.inputs)),
            "dst_size": tuple(map(len, self.outputs)),
        }
        return frame, strips * down, rows * tile.columns * self.lanes * taps
