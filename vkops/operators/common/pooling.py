"""Average and max pooling: which kernel, on which grid."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from vkops.compiler import tables
from vkops.compiler.descs import Box, Region
from vkops.compiler.grids import Grid, index_fields, per_axis
from vkops.compiler.passes import Axes, passes, taps_of
from vkops.compiler.stages import AxesStage, Launch
from vkops.compiler.tuning import Tuning
from vkops.compiler.windows import Counted, Fixed

_TILED_TAPS = 49
_TILED_SIDE = 16
_UNROLLED_READS = 100  # Past this, a driver takes seconds to build a pipeline.
_UNBOUNDED = 1 << 30


def _can_tile(axes: Axes, plain_maximum: bool) -> bool:
    """Whether `pool_tile` takes these windows. Maxima at stride 1 share enough to be wide."""
    dense = [a for a in axes if isinstance(a, Fixed) and a.dilation == 1 and a.stride <= a.kernel]
    if len(dense) < len(axes) or any(axis.kernel > _TILED_SIDE for axis in dense):
        return False
    slides = plain_maximum and len(axes) == 2 and all(axis.stride == 1 for axis in dense)
    return slides or math.prod(axis.kernel for axis in dense) <= _TILED_TAPS


def pooling_passes(axes: Axes, plain_maximum: bool) -> list[Axes]:
    at_once = any(axis.width == 0 for axis in axes) or _can_tile(axes, plain_maximum)
    return [axes] if at_once else passes(axes, _TILED_TAPS)


@dataclass(frozen=True, eq=False)
class Pooling(AxesStage):
    """A second source holds the indices of an earlier pass, and a second result takes indices."""

    averages: bool
    divisor: int = 1

    @property
    def fuses(self) -> bool:
        return len(self.sources) == 1 and all(axis.width for axis in self.axes)

    @property
    def label(self) -> str:
        return "average" if self.averages else "argmax" if len(self.results) > 1 else "maximum"

    @property
    def _bound(self) -> dict[str, int]:
        read = ("src", "src_index")[: len(self.sources)]
        written = ("dst", "dst_index")[: len(self.results)]
        return {name: position for position, name in enumerate(read + written)}

    @property
    def _tiles(self) -> bool:
        return len(self.sources) == 1 and _can_tile(self.axes, self.label == "maximum")

    def table_bytes(self, box: Box) -> int:
        return 0 if self._tiles else tables.size(self.axes, box)

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        grid = Grid(self.axes, regions, tuning)
        return [
            self._tiled(grid) if self._tiles and grid.worth_specialising else self._general(grid)
        ]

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

    def _tiled(self, grid: Grid) -> Launch:
        axes = cast("tuple[Fixed, ...]", grid.axes)
        depth, height, width = axes
        parts = list(zip(axes, grid.inputs, grid.outputs, strict=True))
        tile = grid.tile("sliding" if any(a.stride < a.kernel for a in axes) else "blocks")
        # Each invocation reads the overlap again, so a taller window gets a taller tile.
        tile = tile._replace(rows=tile.rows * max((height.kernel - height.stride) // 2, 1))

        def span(columns: int) -> int:
            return (columns - 1) * width.stride + width.kernel

        lines = depth.kernel * (height.stride + (height.kernel > height.stride))
        while tile.columns > 1 and lines * span(tile.columns) > _UNROLLED_READS:
            tile = tile._replace(columns=tile.columns // 2)
        interior = all(
            axis.start(outputs[-1]) + axis.kernel - axis.start(outputs[0]) == len(inputs)
            for axis, inputs, outputs in parts
        )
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
            "SRC_QUADS": interior
            and grid.has_quads(
                math.gcd(span(tile.columns), tile.columns * width.stride), grid.inputs[2]
            ),
            "start": tuple(
                axis.start(outputs[0]) - inputs.start for axis, inputs, outputs in parts
            ),
        }
        reads = depth.kernel * height.stride * width.kernel  # For an output, at most.
        return grid.launch(f"{self.label}_tile", self._bound, tile, reads, settings)


def _counted_bounds(axis: Fixed, inputs: range) -> tuple[int, int]:
    """The cells that count towards a divisor, from the first of `inputs`."""
    if axis.counted is Counted.INPUT:
        return 0, len(inputs)
    return -_UNBOUNDED, len(inputs) + min(axis.size_in - inputs.stop + axis.padding, axis.kernel)
