"""What `vkops tune` found, in the user's cache or shipped for a vendor's devices."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from vkops.compiler.target import Choice, Target, Tile
from vkops.runtime.protocol import DeviceInfo, Limits
from vkops.schedules import tiles
from vkops.schedules.table import ROWS
from vkops.support.files import CacheFile

_FILE_VERSION = 1
SHIPPED = Path(__file__).with_name("tuned")
# By a task's key: a schedule's name and its tile. By a family, as older files have: only a tile.
Entries = dict[str, Choice | Tile]


def _allows(sizes: Mapping[str, tuple[int, ...]], tile: Tile) -> bool:
    return all(getattr(tile, part) in values for part, values in sizes.items())


def _entry(key: str, words: list[Any]) -> Choice | Tile | None:
    """None for what this release does not know."""
    if key in tiles.FAMILIES and len(words) == 3:
        return Tile(*words) if _allows(tiles.ROWS_AND_COLUMNS, Tile(*words)) else None
    row = ROWS.get(key.partition("/")[0])
    for schedule in row.all if row and len(words) == 5 else ():
        if schedule.name == words[0] and _allows(schedule.sizes, Tile(*words[1:])):
            return Choice(schedule.name, Tile(*words[1:]))
    return None


def _parsed(found: Mapping[str, Any]) -> Entries:
    return {key: entry for key, words in found.items() if (entry := _entry(key, words))}


def _as_json(entries: Entries) -> dict[str, list[Any]]:
    return {
        key: list(entry[:3]) if isinstance(entry, Tile) else [entry.schedule, *(entry.tile or ())]
        for key, entry in entries.items()
    }


def applied(target: Target, entries: Entries) -> Target:
    choices = {key: entry for key, entry in entries.items() if isinstance(entry, Choice)}
    families = {key: entry for key, entry in entries.items() if isinstance(entry, Tile)}
    return replace(
        target,
        choices={**target.choices, **choices},
        family_tiles={**target.family_tiles, **families},
    )


def shipped_name(info: DeviceInfo, kind: str) -> str:
    return f"{info.vendor}-{kind}.json"


def for_shipping(info: DeviceInfo, entries: Entries) -> dict[str, Any]:
    return {"measured on": f"{info.name}; {info.driver}", "tiles": _as_json(entries)}


def shipped(info: DeviceInfo, limits: Limits) -> Target:
    """The defaults for this kind of device, under whatever was measured for its vendor."""
    path = SHIPPED / shipped_name(info, limits.kind)
    measured = json.loads(path.read_bytes())["tiles"] if path.exists() else {}
    target = applied(Target(limits), _parsed(measured))
    # SwiftShader spoils the maxima of an invocation that runs out of rows before its neighbours.
    return replace(target, reduced_rows=1) if "SwiftShader" in info.name else target


def _file(info: DeviceInfo, kind: str) -> CacheFile:
    standing_in = "" if kind == info.kind else f"-as-{kind}"
    return CacheFile(f"tuning-{info.driver_id}{standing_in}", _FILE_VERSION)


def stored(info: DeviceInfo, kind: str) -> Entries:
    """For this device and driver, run as this kind of device."""
    return _parsed(json.loads(_file(info, kind).read() or "{}"))


def load(info: DeviceInfo, limits: Limits) -> Target:
    return applied(shipped(info, limits), stored(info, limits.kind))


def store(info: DeviceInfo, kind: str, entries: Entries) -> str:
    file = _file(info, kind)
    file.write(json.dumps(_as_json(entries)).encode())
    return str(file.path)
