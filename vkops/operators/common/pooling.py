"""Average and max pooling: which kernel, on which grid."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from vkops.compiler import tables
from vkops.compiler.descs import Box, Region, as_dhw, ceil_div
from vkops.compiler.grids import Grid, index_fields, per_axis
from vkops.compiler.passes import Axes, taps_of
from vkops.compiler.stages import AxesStage, Launch, launch
from vkops.compiler.tuning import Tile, Tuning
from vkops.compiler.windows import Counted, Fixed, identity

TILED_TAPS = 49
TILED_SIDE = 16
_UNROLLED_READS = 100  # Past this, a driver takes seconds to build a pipeline.
_TILE_WORDS = 48  # Of a GPU's registers, which leaves a kernel under 96 in all.
TEAM, _WORKGROUP_OF_TEAMS = 32, 128
_UNBOUNDED = 1 << 30


def _tile_words(axes: Sequence[Fixed], columns: int, lanes: int, indices: bool) -> int:
    depth, height, width = axes
    span = (columns - 1) * width.stride + width.kernel
    return (span + depth.kernel * height.kernel * columns) * lanes * (1 + indices)


def can_tile(axes: Axes, reducer: str, is_gpu: bool) -> bool:
    """Whether `pool_tile` takes these windows. Maxima at stride 1 share enough to be wide."""
    dense = [a for a in axes if isinstance(a, Fixed) and a.dilation == 1 and a.stride <= a.kernel]
    if len(dense) < len(axes) or any(axis.kernel > TILED_SIDE for axis in dense):
        return False
    if (
        is_gpu
        and _tile_words(as_dhw(tuple(dense), identity(1)), 1, 4, reducer == "argmax") > _TILE_WORDS
    ):
        return False
    slides = reducer == "maximum" and len(axes) == 2 and all(axis.stride == 1 for axis in dense)
    return slides or math.prod(axis.kernel for axis in dense) <= TILED_TAPS


@dataclass(frozen=True, eq=False)
class Pooling(AxesStage):
    """A second source holds the indices of an earlier pass, and a second result takes indices."""

    reducer: str  # "average", "maximum" or "argmax".
    divisor: int
    is_gpu: bool

    @property
    def fuses(self) -> bool:
        return len(self.sources) == 1 and all(axis.width for axis in self.axes)

    @property
    def label(self) -> str:
        return self.reducer

    @property
    def averages(self) -> bool:
        return self.reducer == "average"

    @property
    def _bound(self) -> dict[str, int]:
        read = ("src", "src_index")[: len(self.sources)]
        written = ("dst", "dst_index")[: len(self.results)]
        return {name: position for position, name in enumerate(read + written)}

    @property
    def _tiles(self) -> bool:
        return len(self.sources) == 1 and can_tile(self.axes, self.reducer, self.is_gpu)

    def table_bytes(self, box: Box) -> int:
        return 0 if self._tiles else tables.size(self.axes, box)

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        grid = Grid(self.axes, regions, tuning)
        if self.reducer != "argmax" and grid.worth_specialising and not tuning.fusing:
            grid.take_columns_as_lanes()
        if self._tiles and grid.worth_specialising:
            return [self._tiled(grid, tuning.reads_quads and not tuning.fusing)]
        *others, across = grid.axes
        if isinstance(across, Fixed) and self.reducer == "maximum" and not tuning.fusing:
            is_comb = across.stride == 1 < across.dilation and across.kernel <= 4 and across.width
            if is_comb and grid.lanes == grid.inner == 1 and all(a.is_identity for a in others):
                return [self._comb(grid, across, math.prod(regions[0].desc.shape))]
        is_dense = all(axis.width and axis.step == 1 for axis in self.axes)
        has_runs = is_dense and grid.lanes == grid.inner == 1 and self.axes[-1].width > 5
        has_runs &= grid.worth_specialising and self.reducer != "argmax" and not tuning.fusing
        return [self._in_runs(grid) if has_runs else self._general(grid)]

    def _comb(self, grid: Grid, axis: Fixed, elements: int) -> Launch:
        settings = {
            "TAPS": axis.kernel,
            "start": axis.start(grid.outputs[2][0]) - grid.inputs[2].start,
            "dilation": axis.dilation,
            "last": (elements - 1) // 4,
        }
        tile = grid.tile("table")._replace(columns=4)
        return grid.launch("maximum_comb", self._bound, tile, axis.kernel, settings)

    def _in_runs(self, grid: Grid) -> Launch:
        table, pitch = tables.build(grid, tables.divisors), len(grid.inputs[2])
        first, count = table.rows[2][:, :2].T
        run_rows = grid.axes[1].width if (count == pitch).all() else 1
        quads = int((count * run_rows + (3 if pitch % 4 else first % 4) + 3).max()) // 4
        settings = self._settings(grid) | table.settings | {"quads": quads, "run_rows": run_rows}
        tile, taps = grid.tile("table"), taps_of(self.axes)
        return grid.launch(f"{self.reducer}_runs", self._bound, tile, taps, settings, table.data)

    def _settings(self, grid: Grid) -> dict[str, Any]:
        if self.label != "argmax":
            return {"divisor": self.divisor} if self.averages else {}
        # A window that misses the input has the index of the tap that it would have read next.
        corner = [
            inputs.start if axis.width else int(axis.windows(np.zeros(1, np.int64))[0][0])
            for axis, inputs in zip(grid.axes, grid.inputs, strict=True)
        ]
        plane = [1 if len(self.sources) > 1 else axis.size_in for axis in grid.axes]
        return index_fields(plane, corner)

    def _general(self, grid: Grid) -> Launch:
        misses = any(axis.width == 0 for axis in self.axes)
        taps = 1 if misses else taps_of(self.axes)
        table = tables.build(grid, tables.divisors)
        flags = {"CARRIES": len(self.sources) > 1, "MISSES": misses}
        settings = self._settings(grid) | table.settings | flags
        if misses:
            settings["taps"] = (1, 1, 1)
        return grid.launch(self.label, self._bound, grid.tile("table"), taps, settings, table.data)

    def _tiled(self, grid: Grid, may_shift: bool) -> Launch:
        axes = cast("tuple[Fixed, ...]", grid.axes)
        depth, height, width = axes
        parts = list(zip(axes, grid.inputs, grid.outputs, strict=True))
        tile = grid.tile("sliding" if any(a.stride < a.kernel for a in axes) else "blocks")
        # Each invocation reads the overlap again, so a taller window gets a taller tile.
        tile = tile._replace(rows=tile.rows * max((height.kernel - height.stride) // 2, 1))

        def span(columns: int) -> int:
            return (columns - 1) * width.stride + width.kernel

        lines = depth.kernel * (height.stride + (height.kernel > height.stride))

        def is_too_wide(columns: int) -> bool:
            words = _tile_words(axes, columns, grid.lanes, self.reducer == "argmax")
            reads = lines * span(columns)
            return words + reads > _TILE_WORDS if self.is_gpu else reads > _UNROLLED_READS

        while tile.columns > 1 and is_too_wide(tile.columns):
            tile = tile._replace(columns=tile.columns // 2)
        interior = all(
            inputs.start <= axis.start(outputs[0])
            and axis.start(outputs[-1]) + axis.kernel <= inputs.stop
            for axis, inputs, outputs in parts
        )
        has_quads = grid.has_quads(tile.columns * width.stride, grid.inputs[2])
        shifts = may_shift and not has_quads and grid.lanes == grid.inner == 1
        bounds = [_counted_bounds(axis, inputs) for axis, inputs, _ in parts]
        counted = {
            "COUNTS": any(axis.counted is not Counted.NONE for axis in axes),
            "counted_from": tuple(low for low, _ in bounds),
            "counted_to": tuple(high for _, high in bounds),
        }
        settings = {
            **self._settings(grid),
            **(counted if self.averages else {}),
            **per_axis("KERNEL", [axis.kernel for axis in axes]),
            **per_axis("STRIDE", [axis.stride for axis in axes]),
            "SRC_QUADS": has_quads,
            "SKEW": (width.start(grid.outputs[2][0]) - grid.inputs[2].start) % 4 * has_quads,
            "SHIFTS": shifts,
            "PADDED": (has_quads or shifts) and not interior,
            "start": tuple(
                axis.start(outputs[0]) - inputs.start for axis, inputs, outputs in parts
            ),
        }
        reads = depth.kernel * height.stride * width.kernel  # For an output, at most.
        return grid.launch(f"{self.label}_tile", self._bound, tile, reads, settings)


@dataclass(frozen=True, eq=False)
class TeamPooling(Pooling):
    fuses = False

    def table_bytes(self, box: Box) -> int:
        return tables.size(self.axes, box)

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        grid, taps = Grid(self.axes, regions, tuning), taps_of(self.axes)
        table, team = tables.build(grid, tables.divisors), min(1 << (taps // 4).bit_length(), TEAM)
        settings, items, _ = grid.sized(Tile(_WORKGROUP_OF_TEAMS, 1, 1), taps)
        settings |= self._settings(grid) | table.settings | {"team": team, "items": items}
        if self.reducer == "maximum":  # Indices order its taps all the same.
            settings |= index_fields(list(map(len, grid.inputs)), (0, 0, 0))
        if self.reducer == "argmax":
            settings["CARRIES"] = len(self.sources) > 1
        name, bound = f"{self.reducer}_team", self._bound
        size = (
            ceil_div(items * team, _WORKGROUP_OF_TEAMS) * _WORKGROUP_OF_TEAMS,
            grid.lanes * ceil_div(taps, team),
        )
        return [launch(name, grid.lanes, regions, bound, settings, *size, table.data)]


def _counted_bounds(axis: Fixed, inputs: range) -> tuple[int, int]:
    """The cells that count towards a divisor, from the first of `inputs`."""
    if axis.counted is Counted.INPUT:
        return 0, len(inputs)
    return -_UNBOUNDED, len(inputs) + min(axis.size_in - inputs.stop + axis.padding, axis.kernel)
