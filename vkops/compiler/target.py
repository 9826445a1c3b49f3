"""The device, as lowering and the schedules see it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from vkops.runtime.protocol import Limits

_SATURATION = {"discrete": 1 << 17, "integrated": 1 << 14, "software": 1 << 9}


class Tile(NamedTuple):
    """The sizes that a schedule runs with. An invocation has up to `rows` by `columns` outputs."""

    workgroup: int
    rows: int = 1
    columns: int = 1
    shared: int = 0  # A workgroup may fill this many KiB of shared memory.
    is_measured: bool = False  # If so, the rules of thumb that shrink a tile give way.

    def __str__(self) -> str:
        memory = f", {self.shared} KiB" if self.shared else ""
        return f"{self.workgroup} x {self.rows} x {self.columns}{memory}"


class Choice(NamedTuple):
    """A schedule, by its name, and the tile to run it with."""

    schedule: str
    tile: Tile | None = None  # None stands for the schedule's default.
    is_final: bool = True  # If not, it has only won so far, and its race goes on.

    def __str__(self) -> str:
        return f"{self.schedule}, {self.tile}" if self.tile else self.schedule


@dataclass(frozen=True)
class Target:
    """A device's limits, and the choices that tuning has made for it."""

    limits: Limits
    # Tuning found these, by a task's key or for a whole kind of stage.
    choices: Mapping[str, Choice] = field(default_factory=dict)
    specialise_from: int = 4096  # A call of fewer elements is not worth a pipeline of its own.
    # A tile has at most this many rows if its maxima over the channels stay in registers.
    reduced_rows: int = 4
    # With `shrinks_tiles`, tiles shrink until there are enough invocations to keep the device busy.
    shrinks_tiles: bool = True
    # Copying into shared memory does not pay on Mali, where that is only the cache.
    staging_pays: bool = True

    @cached_property
    def kind(self) -> str:
        """The kind of device. A virtual GPU, or one of no known kind, counts as integrated."""
        return self.limits.kind if self.limits.kind in _SATURATION else "integrated"

    @cached_property
    def is_gpu(self) -> bool:
        """Whether it is a GPU, with fast shared memory, few registers and inexact division."""
        return self.kind != "software"

    @cached_property
    def saturation(self) -> int:
        """The number of invocations that keeps the device busy."""
        return _SATURATION[self.kind] if self.shrinks_tiles else 1

    def saturation_for(self, tile: Tile) -> int:
        """Return the least invocations that a tile should leave. A measured one may leave fewer."""
        return max(self.saturation >> 6, 1) if tile.is_measured and self.is_gpu else self.saturation

    def fitted(self, tile: Tile) -> Tile:
        """Return a tile, shrunk to the device's limits."""
        workgroup, rows, columns, shared, is_measured = tile
        most, kib = self.limits.workgroup_size, self.limits.shared_bytes >> 10
        return Tile(min(workgroup, most), rows, columns, min(shared, kib), is_measured)
