"""Nearest and filtered resampling, and linear backward passes: which kernel, on which grid."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vkops.meta.axes import Axis, blocks
from vkops.meta.taps import Interpolated
from vkops.ops import tables
from vkops.ops.forms import Box, Region
from vkops.ops.passes import taps_of
from vkops.ops.sites import Sites, per_axis
from vkops.ops.stages import AxesStage, Launch
from vkops.ops.tuning import Tuning

JOINT_TAPS = 16
_UNROLLED_WRITES = 64
_BOUND = {"src": 0, "dst": 1}


@dataclass(frozen=True, eq=False)
class Filter(AxesStage):
    divisor: int = 1

    def table_bytes(self, box: Box) -> int:
        return tables.size(self.axes, box, weighted=True)

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        sites, taps = Sites(self.axes, regions, tuning), taps_of(self.axes)
        table = tables.build(sites, tables.weights)
        advances = np.diff(table.rows[1][:, 0])
        if sites.worth_specialising and _interpolates_rows(sites.axes) and (advances <= 1).all():
            table.rows[1][:-1, 1] = advances
            settings = table.settings | per_axis("TAPS", [axis.width for axis in sites.axes])
            return [
                sites.launch(
                    "filter_sweep", _BOUND, sites.tile("sweep"), taps, settings, table.data
                )
            ]
        settings = table.settings | {"divisor": self.divisor}
        return [sites.launch("filter", _BOUND, sites.tile("table"), taps, settings, table.data)]


def _interpolates_rows(axes: Sequence[Axis]) -> bool:
    plain = all(isinstance(axis, Interpolated) or axis.is_identity for axis in axes)
    return plain and not axes[1].is_identity and axes[1].step == 1


@dataclass(frozen=True, eq=False)
class Gather(AxesStage):
    def table_bytes(self, box: Box) -> int:
        return tables.size(self.axes, box)

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        sites = Sites(self.axes, regions, tuning)
        # Only bits move, so the type is of no account, and an 8-byte element is two of 4 bytes.
        width = regions[0].form.dtype.itemsize
        sites.inner *= 2 if width == 8 else 1
        moved = {
            "SRC_BYTES": min(width, 4),
            "DST_BYTES": min(width, 4),
            "SRC_FORMAT": 0,
            "DST_FORMAT": 0,
        }
        tile = sites.tile("nearest")
        factors = list(map(_whole_factor, sites.axes, sites.inputs, sites.outputs))
        copies = math.prod(factors)
        if not (sites.worth_specialising and 0 < copies <= _UNROLLED_WRITES):
            table = tables.build(sites)
            return [sites.launch("gather", _BOUND, tile, 1, table.settings | moved, table.data)]
        tile = tile._replace(columns=min(tile.columns, _UNROLLED_WRITES // copies))
        quads = {"DST_QUADS": sites.has_quads(tile.columns * factors[2], sites.outputs[2])}
        settings = per_axis("FACTOR", factors) | moved | quads
        return [sites.launch("repeat", _BOUND, tile, copies, settings, over_inputs=True)]


def _whole_factor(axis: Axis, inputs: range, outputs: range) -> int:
    """How many times each input is repeated, or 0. float32 positions can spoil a whole scale."""
    factor, rest = divmod(len(outputs), len(inputs))
    even = not rest and all(
        np.array_equal(axis.windows(block)[0] - inputs.start, (block - outputs.start) // factor)
        for block in blocks(outputs)
    )
    return factor if even else 0
