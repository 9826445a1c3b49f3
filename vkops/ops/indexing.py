"""The stages that follow indices: max pooling's backward pass, and unpooling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vkops.dtypes import Array, Shape
from vkops.meta.axes import Axis
from vkops.ops import tables
from vkops.ops.copying import fill
from vkops.ops.forms import Box, Region, as_dhw
from vkops.ops.passes import Pieces, taps_of
from vkops.ops.sites import Sites, index_fields
from vkops.ops.stages import AxesStage, Launch, Sweep
from vkops.ops.tuning import Tuning

_UNCLAIMED = 0xFF  # In each byte, which makes -1.


def _owners(axis: Axis, outputs: Array) -> Array:
    pieces = axis.pieces if isinstance(axis, Pieces) else 1
    return (outputs // pieces).astype(np.int32)[:, None]


def _corner(box: Box) -> tuple[int, ...]:
    return tuple(positions.start for positions in box)


@dataclass(frozen=True, eq=False)
class MaxBackward(AxesStage):
    plane: Shape  # The forward input's spatial sizes.

    def table_bytes(self, box: Box) -> int:
        return tables.size(self.axes, box)

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        sites = Sites(self.axes, regions, tuning)
        table = tables.build(sites, _owners)
        # The table's owners count from the plane's corner already.
        corner = [
            r.start * axis.is_identity for axis, r in zip(sites.axes, sites.outputs, strict=True)
        ]
        settings = table.settings | index_fields(as_dhw(self.plane, 1), corner)
        bound, taps = {"src": 0, "src_index": 1, "dst": 2}, taps_of(self.axes)
        return [
            sites.launch("max_backward", bound, sites.tile("table"), taps, settings, table.data)
        ]


@dataclass(frozen=True, eq=False)
class Claim(Sweep):
    """For each output, the position of the last index that names it."""

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        sites = Sites(self.axes, regions, tuning)
        settings = {
            **index_fields([axis.size_in for axis in sites.axes], _corner(sites.inputs)),
            "plane": tuple(axis.size_out for axis in sites.axes),
            "origin": _corner(sites.outputs),
        }
        bound, tile = {"src_index": 0, "dst": 1}, sites.tile("table")
        claim = sites.launch("claim", bound, tile, 2, settings, over_inputs=True)
        return [claim] if any(_corner(sites.inputs)) else [fill(regions, _UNCLAIMED, tuning), claim]


@dataclass(frozen=True, eq=False)
class Take(Sweep):
    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        sites = Sites(self.axes, regions, tuning)
        settings = {
            "plane": tuple(axis.size_in for axis in sites.axes),
            "origin": _corner(sites.inputs),
            "RESUMES": any(_corner(sites.inputs)),
        }
        bound = {"src": 0, "picks": 1, "dst": 2}
        return [sites.launch("take", bound, sites.tile("table"), 4, settings)]
