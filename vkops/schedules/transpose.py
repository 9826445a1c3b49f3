"""A change of layout through shared memory, so that both sides move in whole lines."""

from __future__ import annotations

import math

from vkops.compiler.copying import Convert
from vkops.compiler.descs import as_ncdhw
from vkops.compiler.target import Tile
from vkops.dtypes import Shape
from vkops.schedules.blocks import Footprint, Side
from vkops.schedules.launch import Config, as_bits
from vkops.schedules.staged import Staged, planes
from vkops.schedules.task import Task


def _as_matrices(task: Task[Convert]) -> Shape | None:
    """Return the source as outer x rows x columns x inner, if the result swaps the middle two."""
    source, target = (region.desc for region in task.regions)
    batched = (target if source.layout == "planar" else source).batched
    batch, channels, *size = as_ncdhw(source.shape, batched, 1)
    pixels, (groups, spare) = math.prod(size), divmod(channels, 4)
    ways = {("planar", "channels_last"): (batch, channels, pixels, 1)}
    if not spare:
        ways["planar", "packed"] = batch * groups, 4, pixels, 1
        ways["packed", "channels_last"] = batch, groups, pixels, 4
    ways |= {(b, a): (n, w, h, inner) for (a, b), (n, h, w, inner) in ways.items()}
    return ways.get((source.layout, target.layout))


class TransposeKernel(Staged[Convert]):
    name = "transpose"

    def footprint(self, task: Task[Convert]) -> Footprint:
        matrices, itemsize = _as_matrices(task), task.itemsize
        assert matrices
        outer, rows, columns, inner = matrices
        sides = [Side(1, 1), Side(rows, columns), Side(columns, rows)]
        moved = (itemsize,)
        return Footprint(planes(outer, sides, inner, itemsize), moved, moved, 1, swaps=True)

    def applies(self, task: Task[Convert]) -> bool:
        (held, source), (wanted, target) = task.regions
        is_whole = source == target == (task.stage.part or target)
        is_moved = held.dtype == wanted.dtype and task.itemsize <= 4
        return is_whole and is_moved and bool(_as_matrices(task)) and super().applies(task)

    def configs(self, task: Task[Convert], tile: Tile) -> list[Config]:
        settings = as_bits(task.itemsize)
        return [self.in_blocks(task, tile, "transpose", task.bind("src"), settings)[0]]


TRANSPOSE = TransposeKernel()
