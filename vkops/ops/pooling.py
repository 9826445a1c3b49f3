"""Average and max pooling: which kernel, on which grid."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from vkops.meta.windows import Counted, Fixed
from vkops.ops import tables
from vkops.ops.forms import Box, Region
from vkops.ops.passes import Axes, taps_of
from vkops.ops.sites import Sites, index_fields, per_axis
from vkops.ops.stages import AxesStage, Launch
from vkops.ops.tuning import Tuning

TILED_TAPS = 49
_TILED_SIDE = 16
_UNROLLED_READS = 100  # Past this, a driver takes seconds to build a pipeline.
_UNBOUNDED = 1 << 30


def can_tile(axes: Axes, plain_maximum: bool) -> bool:
    """Whether `pool_tile` takes these windows. Maxima at stride 1 share enough to be wide."""
    dense = [a for a in axes if isinstance(a, Fixed) and a.dilation == 1 and a.stride <= a.kernel]
    if len(dense) < len(axes) or any(axis.kernel > _TILED_SIDE for axis in dense):
        return False
    slides = plain_maximum and len(axes) == 2 and all(axis.stride == 1 for axis in dense)
    return slides or math.prod(axis.kernel for axis in dense) <= TILED_TAPS


@dataclass(frozen=True, eq=False)
class Pool(AxesStage):
    """A second source holds the indices of an earlier pass, and a second result takes indices."""

    averages: bool
    divisor: int = 1

    @property
    def _reducer(self) -> str:
        return "average" if self.averages else "argmax" if len(self.results) > 1 else "maximum"

    @property
    def _bound(self) -> dict[str, int]:
        read = ("src", "src_index")[: len(self.sources)]
        written = ("dst", "dst_index")[: len(self.results)]
        return {name: position for position, name in enumerate(read + written)}

    @property
    def _tiles(self) -> bool:
        return len(self.sources) == 1 and can_tile(self.axes, self._reducer == "maximum")

    def table_bytes(self, box: Box) -> int:
        return 0 if self._tiles else tables.size(self.axes, box)

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        sites = Sites(self.axes, regions, tuning)
        return [
            self._tiled(sites) if self._tiles and sites.worth_specialising else self._general(sites)
        ]

    def _settings(self, sites: Sites) -> dict[str, Any]:
        if self._reducer != "argmax":
            return {"divisor": self.divisor}
        # A window that misses the input has the index of the tap that it would have read next.
        corner = [
            inputs.start if axis.width else int(axis.windows(np.zeros(1, np.int64))[0][0])
            for axis, inputs in zip(sites.axes, sites.inputs, strict=True)
        ]
        plane = [1 if len(self.sources) > 1 else axis.size_in for axis in sites.axes]
        return index_fields(plane, corner)

    def _general(self, sites: Sites) -> Launch:
        misses = any(axis.width == 0 for axis in self.axes)
        taps = 1 if misses else taps_of(self.axes)
        table = tables.build(sites, tables.divisors)
        flags = {"CARRIES": len(self.sources) > 1, "MISSES": misses}
        settings = self._settings(sites) | table.settings | flags
        if misses:
            settings["taps"] = (1, 1, 1)
        return sites.launch(
            self._reducer, self._bound, sites.tile("table"), taps, settings, table.data
        )

    def _tiled(self, sites: Sites) -> Launch:
        axes = cast("tuple[Fixed, ...]", sites.axes)
        depth, height, width = axes
        parts = list(zip(axes, sites.inputs, sites.outputs, strict=True))
        tile = sites.tile("sliding" if any(a.stride < a.kernel for a in axes) else "blocks")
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
        settings = {
            **self._settings(sites),
            **per_axis("KERNEL", [axis.kernel for axis in axes]),
            **per_axis("STRIDE", [axis.stride for axis in axes]),
            "SRC_QUADS": interior
            and sites.has_quads(
                math.gcd(span(tile.columns), tile.columns * width.stride), sites.inputs[2]
            ),
            "COUNTS": any(axis.counted is not Counted.NONE for axis in axes),
            "start": tuple(
                axis.start(outputs[0]) - inputs.start for axis, inputs, outputs in parts
            ),
            "counted_from": tuple(low for low, _ in bounds),
            "counted_to": tuple(high for _, high in bounds),
        }
        reads = depth.kernel * height.stride * width.kernel  # For an output, at most.
        return sites.launch(f"{self._reducer}_tile", self._bound, tile, reads, settings)


def _counted_bounds(axis: Fixed, inputs: range) -> tuple[int, int]:
    """The cells that count towards a divisor, from the first of `inputs`."""
    if axis.counted is Counted.INPUT:
        return 0, len(inputs)
    return -_UNBOUNDED, len(inputs) + min(axis.size_in - inputs.stop + axis.padding, axis.kernel)
