"""What `vkops tune` found, in the user's cache or shipped for a vendor's devices."""

from __future__ import annotations

import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from vkops.compiler.target import Choice, Target, Tile
from vkops.runtime.protocol import DeviceInfo, Limits
from vkops.schedules.table import ROWS
from vkops.support.files import CacheFile

_FILE_VERSION = 1
SHIPPED = Path(__file__).with_name("tuned")
Entries = dict[str, Choice]  # By a task's key.
# The first files held one tile for each family of kernels. These are the tasks that it was for.
_FAMILIES = {
    "blocks": {"block_pool": "pool_tile"},
    "sliding": {"sliding_pool": "pool_tile"},
    "sweep": {"interpolation": "filter_sweep"},
    "nearest": {"nearest": "repeat"},
    "table": {"pool": "pool_runs", "filter": "filter_axis"},
    "copy": {"copy": "copy"},
}


def _migrated(found: Mapping[str, Any]) -> dict[str, Any]:
    """Return a file's entries, with each family's tile given to its tasks."""
    migrated: dict[str, Any] = {}
    for name, tile in found.items():
        family, _, lanes = name.partition("/")
        layout = "planar" if lanes == "1" else "packed"
        for kind, schedule in _FAMILIES.get(family, {}).items() if len(tile) == 3 else ():
            classes = itertools.product((1, 2, 4, 8), ("small", "odd", "even"))
            keys = (f"{kind}/{layout}/{size}B/{shape}" for size, shape in classes)
            migrated |= dict.fromkeys([kind] if kind == "copy" else keys, (schedule, *tile, 0))
    return migrated | dict(found)


def _entry(key: str, words: Sequence[Any]) -> Choice | None:
    """Return None for what this release does not know."""
    row = ROWS.get(key.partition("/")[0])
    for schedule in row.all if row and len(words) == 5 else ():
        tile = Tile(*words[1:])
        is_allowed = all(getattr(tile, part) in values for part, values in schedule.sizes.items())
        if schedule.name == words[0] and is_allowed:
            return Choice(schedule.name, tile)
    return None


def _parsed(found: Mapping[str, Any]) -> Entries:
    return {key: entry for key, words in _migrated(found).items() if (entry := _entry(key, words))}


def _as_json(entries: Entries) -> dict[str, list[Any]]:
    return {key: [entry.schedule, *(entry.tile or ())] for key, entry in entries.items()}


def applied(target: Target, entries: Entries) -> Target:
    return replace(target, choices={**target.choices, **entries})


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
