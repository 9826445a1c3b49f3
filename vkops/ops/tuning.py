"""Workgroup and tile sizes: the defaults for each kind of device, and the ones worth trying."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from vkops.files import CacheFile
from vkops.runtime.protocol import DeviceInfo

_FILE_VERSION = 1


class Tile(NamedTuple):
    """An invocation computes up to `rows` by `columns` outputs."""

    workgroup: int
    rows: int
    columns: int


@dataclass(frozen=True)
class Tuning:
    tiles: Mapping[str, Tile]  # By family of kernels and channels per invocation.
    saturation: int  # Invocations that keep the device busy. Tiles shrink to leave this many.
    specialise_from: int = 4096  # Elements. A smaller call is not worth a pipeline of its own.

    def with_tiles(self, tiles: Mapping[str, Tile]) -> Tuning:
        return replace(self, tiles={**self.tiles, **tiles})

    def within(self, workgroup_size: int) -> Tuning:
        return self.with_tiles(
            {
                f: t._replace(workgroup=min(t.workgroup, workgroup_size))
                for f, t in self.tiles.items()
            }
        )


# fmt: off
_TILES = {
    #             discrete           integrated        software
    "blocks/1":  (Tile(128, 2, 4),   Tile(64, 2, 4),   Tile(64, 16, 4)),
    "blocks/4":  (Tile(128, 2, 1),   Tile(64, 2, 1),   Tile(64, 8, 2)),
    "sliding/1": (Tile(128, 4, 4),   Tile(64, 4, 4),   Tile(64, 32, 4)),
    "sliding/4": (Tile(128, 4, 2),   Tile(64, 4, 2),   Tile(64, 32, 4)),
    "sweep/1":   (Tile(128, 8, 4),   Tile(64, 8, 4),   Tile(64, 32, 8)),
    "sweep/4":   (Tile(128, 8, 1),   Tile(64, 8, 1),   Tile(64, 32, 4)),
    "nearest/1": (Tile(128, 2, 4),   Tile(64, 2, 4),   Tile(64, 32, 4)),
    "nearest/4": (Tile(128, 2, 1),   Tile(64, 2, 1),   Tile(64, 32, 2)),
    "table/1":   (Tile(128, 1, 1),   Tile(64, 1, 1),   Tile(64, 16, 1)),
    "table/4":   (Tile(128, 1, 1),   Tile(64, 1, 1),   Tile(64, 16, 1)),
    "copy/4":    (Tile(128, 1, 4),   Tile(64, 1, 4),   Tile(64, 1, 8)),
}
# fmt: on
_SATURATION = {"discrete": 1 << 17, "integrated": 1 << 14, "software": 1 << 9}


def default(kind: str) -> Tuning:
    kind = kind if kind in _SATURATION else "integrated"
    column = list(_SATURATION).index(kind)
    return Tuning({family: row[column] for family, row in _TILES.items()}, _SATURATION[kind])


def candidates(family: str) -> list[Tile]:
    rows = (1,) if family == "copy/4" else (1, 2, 4, 8, 16, 32, 64)
    columns = (1,) if family.startswith("table") else (1, 2, 4, 8)
    return [Tile(*sizes) for sizes in product((32, 64, 128, 256), rows, columns)]


def _file(info: DeviceInfo) -> CacheFile:
    return CacheFile(f"tuning-{info.driver_id}", _FILE_VERSION)


def stored(info: DeviceInfo) -> dict[str, Tile]:
    """What `vkops tune` found for this device and driver."""
    found = json.loads(_file(info).read() or "{}")
    return {f: Tile(*t) for f, t in found.items() if f in _TILES and tuple(t) in candidates(f)}


def load(info: DeviceInfo) -> Tuning:
    return default(info.kind).with_tiles(stored(info))


def store(info: DeviceInfo, tiles: Mapping[str, Tile]) -> str:
    file = _file(info)
    file.write(json.dumps(dict(tiles)).encode())
    return str(file.path)
