"""Resizing by copying."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkops.compiler import tables
from vkops.compiler.axes import Axis, blocks, transposed
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import Box, Region
from vkops.compiler.grids import Grid, per_axis
from vkops.compiler.stages import AxesStage, Launch
from vkops.compiler.tuning import Tuning
from vkops.dtypes import Array, DType, arange
from vkops.operators.common.filtering import WeightedSum
from vkops.operators.common.separable import Descs, Separable

_UNROLLED_WRITES = 64
_BOUND = {"src": 0, "dst": 1}


@dataclass(frozen=True)
class Copied(Separable):
    is_exact = True

    def stages(self, builder: Builder, sources: Values, results: Descs) -> Values:
        return builder.add(Gather, sources, results, self.axes)

    def compute(self, values: Array, /, *_: Array) -> tuple[Array, ...]:
        sources = (axis.windows(arange(axis.size_out))[0] for axis in self.axes)
        grid: tuple[Any, ...] = (..., *np.ix_(*sources))
        return (values[grid],)

    def transposed(self, dtype: DType) -> Separable:
        return WeightedSum(self.planes, transposed(self.axes), dtype)


@dataclass(frozen=True, eq=False)
class Gather(AxesStage):
    label = "nearest"

    @property
    def fuses(self) -> bool:
        return self.results[0].desc.dtype.itemsize < 8

    def table_bytes(self, box: Box) -> int:
        return tables.size(self.axes, box)

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        grid = Grid(self.axes, regions, tuning)
        # Only bits move, so the type is of no account, and an 8-byte element is two of 4 bytes.
        width = regions[0].desc.dtype.itemsize
        grid.inner *= 2 if width == 8 else 1
        moved = {
            "SRC_BYTES": min(width, 4),
            "DST_BYTES": min(width, 4),
            "SRC_FORMAT": 0,
            "DST_FORMAT": 0,
        }
        tile = grid.tile("nearest")
        factors = list(map(_whole_factor, grid.axes, grid.inputs, grid.outputs))
        copies = math.prod(factors)
        if tuning.row_limit or not (grid.worth_specialising and 0 < copies <= _UNROLLED_WRITES):
            table = tables.build(grid)
            return [grid.launch("gather", _BOUND, tile, 1, table.settings | moved, table.data)]
        tile = tile._replace(columns=min(tile.columns, _UNROLLED_WRITES // copies))
        quads = {"DST_QUADS": grid.has_quads(tile.columns * factors[2], grid.outputs[2])}
        settings = per_axis("FACTOR", factors) | moved | quads
        return [grid.launch("repeat", _BOUND, tile, copies, settings, over_inputs=True)]


def _whole_factor(axis: Axis, inputs: range, outputs: range) -> int:
    """How many times each input is repeated, or 0. float32 positions can spoil a whole scale."""
    factor, rest = divmod(len(outputs), len(inputs))
    even = not rest and all(
        np.array_equal(axis.windows(block)[0] - inputs.start, (block - outputs.start) // factor)
        for block in blocks(outputs)
    )
    return factor if even else 0
