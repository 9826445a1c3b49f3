"""The device, as lowering and the schedules see it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from vkops.runtime.protocol import Limits

_SATURATION = {"discrete": 1 << 17, "integrated": 1 << 14, "software": 1 << 9}


class Tile(NamedTuple):
    """An invocation computes up to `rows` by `columns` outputs."""

    workgroup: int
    rows: int = 1
    columns: int = 1
    shared: int = 0  # KiB that a workgroup may fill.
    is_measured: bool = False  # If so, the rules of thumb that shrink a tile give way.

    def __str__(self) -> str:
        memory = f", {self.shared} KiB" if self.shared else ""
        return f"{self.workgroup} x {self.rows} x {self.columns}{memory}"


class Choice(NamedTuple):
    schedule: str
    tile: Tile | None = None  # Or else the schedule's default.
    is_final: bool = True  # If not, it has only won so far, and its race goes on.

    def __str__(self) -> str:
        return f"{self.schedule}, {self.tile}" if self.tile else self.schedule


@dataclass(frozen=True)
class Target:
    limits: Limits
    # What tuning found: by a task's key, or for a whole kind of stage.
    choices: Mapping[str, Choice] = field(default_factory=dict)
    specialise_from: int = 4096  # Elements. A smaller call is not worth a pipeline of its own.
    reduced_rows: int = 4  # The most of a tile whose maxima over the channels stay in registers.
    shrinks_tiles: bool = True  # Until there are enough invocations to keep the device busy.
    stages: bool = True  # Whether copying into shared memory can pay. On Mali, that is the cache.

    @cached_property
    def kind(self) -> str:
        """A virtual GPU, or one of no known kind, is taken for an integrated one."""
        return self.limits.kind if self.limits.kind in _SATURATION else "integrated"

    @cached_property
    def is_gpu(self) -> bool:
        """If so, its shared memory is fast, its registers are few, and its division is inexact."""
        return self.kind != "software"

    @cached_property
    def saturation(self) -> int:
        """Invocations that keep the device busy."""
        return _SATURATION[self.kind] if self.shrinks_tiles else 1

    def saturation_for(self, tile: Tile) -> int:
        """Return the least invocations that a tile should leave. A measured one may leave fewer."""
        return max(self.saturation >> 6, 1) if tile.is_measured and self.is_gpu else self.saturation

    def fitted(self, tile: Tile) -> Tile:
        workgroup, rows, columns, shared, is_measured = tile
        most, kib = self.limits.workgroup_size, self.limits.shared_bytes >> 10
        return Tile(min(workgroup, most), rows, columns, min(shared, kib), is_measured)
