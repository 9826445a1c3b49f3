"""Workgroup and tile sizes: the defaults for each kind of device, and the ones worth trying."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from vkops.runtime.protocol import DeviceInfo
from vkops.support.files import CacheFile

_FILE_VERSION = 1
SHIPPED = Path(__file__).with_name("tiles")


class Tile(NamedTuple):
    """An invocation computes up to `rows` by `columns` outputs."""

    workgroup: int
    rows: int
    columns: int


@dataclass(frozen=True)
class Tuning:
    tiles: Mapping[str, Tile]  # By family of kernels and channels per invocation.
    saturation: int  # Invocations that keep the device busy. Tiles shrink to leave this many.
    exact_division: bool  # A processor's is, and a GPU's needs correcting.
    specialise_from: int = 4096  # Elements. A smaller call is not worth a pipeline of its own.
    reduced_rows: int = 4  # The most of a tile whose maxima over the channels stay in registers.
    is_gpu: bool = False  # It has shared memory that is fast, and registers that are few.
    reads_quads: bool = False  # Four elements cost what one does, so it pays to shift them.
    fusing: bool = False  # Only kernels that have a fused twin will do.
    row_limit: int = 0  # If set, no invocation stores more rows than this.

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
    tiles = {family: row[column] for family, row in _TILES.items()}
    return Tuning(
        tiles, _SATURATION[kind], exact_division=kind == "software", is_gpu=kind != "software"
    )


def candidates(family: str) -> list[Tile]:
    rows = (1,) if family == "copy/4" else (1, 2, 4, 8, 16, 32, 64)
    columns = (1,) if family.startswith("table") else (1, 2, 4, 8)
    return [Tile(*sizes) for sizes in product((32, 64, 128, 256), rows, columns)]


def _known(found: Mapping[str, Any]) -> dict[str, Tile]:
    return {f: Tile(*t) for f, t in found.items() if f in _TILES and tuple(t) in candidates(f)}


def shipped_name(info: DeviceInfo, kind: str) -> str:
    return f"{info.vendor}-{kind}.json"


def for_shipping(info: DeviceInfo, tiles: Mapping[str, Tile]) -> dict[str, Any]:
    return {"measured on": f"{info.name}; {info.driver}", "tiles": dict(tiles)}


def shipped(info: DeviceInfo, kind: str) -> Tuning:
    """The defaults for this kind of device, under any tiles that were measured for its vendor."""
    path = SHIPPED / shipped_name(info, kind)
    measured = json.loads(path.read_bytes())["tiles"] if path.exists() else {}
    return default(kind).with_tiles(_known(measured))


def _file(info: DeviceInfo, kind: str) -> CacheFile:
    standing_in = "" if kind == info.kind else f"-as-{kind}"
    return CacheFile(f"tuning-{info.driver_id}{standing_in}", _FILE_VERSION)


def stored(info: DeviceInfo, kind: str) -> dict[str, Tile]:
    """What `vkops tune` found for this device and driver, run as this kind of device."""
    return _known(json.loads(_file(info, kind).read() or "{}"))


def load(info: DeviceInfo, kind: str) -> Tuning:
    found = shipped(info, kind).with_tiles(stored(info, kind))
    # SwiftShader spoils the maxima of an invocation that runs out of rows before its neighbours.
    return replace(found, reduced_rows=1) if "SwiftShader" in info.name else found


def store(info: DeviceInfo, kind: str, tiles: Mapping[str, Tile]) -> str:
    file = _file(info, kind)
    file.write(json.dumps(dict(tiles)).encode())
    return str(file.path)
