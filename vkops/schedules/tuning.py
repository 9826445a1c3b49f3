"""What tuning found, in the user's cache or shipped for a vendor's devices."""

from __future__ import annotations

import itertools
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from vkops.compiler.target import Choice, Target, Tile
from vkops.runtime.protocol import DeviceInfo, Limits
from vkops.schedules.table import ROWS
from vkops.support.files import CacheFile

_FILE_VERSION = 1
_SO_FAR = "so far"  # This ends an entry whose race is not over.
SHIPPED = Path(__file__).with_name("tuned")
Entries = dict[str, Choice]  # The key is a task's.
# Older tuning files hold a tile for each family of kernels. This gives its kinds and schedules.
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
        for kind, schedule in (
            _FAMILIES.get(family, {}).items() if len(tile) == 3 and isinstance(tile[0], int) else ()
        ):
            classes = itertools.product((1, 2, 4, 8), ("small", "odd", "even"))
            keys = (f"{kind}/{layout}/{size}B/{shape}" for size, shape in classes)
            migrated |= dict.fromkeys([kind] if kind == "copy" else keys, (schedule, *tile, 0))
    return migrated | dict(found)


def _entry(key: str, words: Sequence[Any]) -> Choice | None:
    """Return the choice that a file's entry names, or None if this release does not know it."""
    row = ROWS.get(key.partition("/")[0])
    name, *sizes = (word for word in words if word != _SO_FAR)
    for schedule in row.all if row and len(sizes) in (0, 4) else ():
        tile = Tile(*sizes) if sizes else None
        is_allowed = not tile or all(
            getattr(tile, part) in values for part, values in schedule.sizes.items()
        )
        if schedule.name == name and is_allowed:
            return Choice(schedule.name, tile, _SO_FAR not in words)
    return None


def _parsed(found: Mapping[str, Any]) -> Entries:
    return {key: entry for key, words in _migrated(found).items() if (entry := _entry(key, words))}


def _as_json(entries: Entries) -> dict[str, list[Any]]:
    return {
        key: [name, *(tile or ())[:4], *[_SO_FAR] * (not is_final)]
        for key, (name, tile, is_final) in entries.items()
    }


def applied(target: Target, entries: Entries) -> Target:
    """Return the target with these entries added to its choices."""
    return replace(target, choices={**target.choices, **entries})


def shipped_name(info: DeviceInfo, kind: str) -> str:
    return f"{info.vendor}-{kind}.json"


def for_shipping(info: DeviceInfo, entries: Entries) -> dict[str, Any]:
    return {"measured on": f"{info.name}; {info.driver}", "tiles": _as_json(entries)}


def shipped(info: DeviceInfo, limits: Limits) -> Target:
    """Return the default target for this kind of device, with any tuning shipped for its vendor."""
    path = SHIPPED / shipped_name(info, limits.kind)
    measured = json.loads(path.read_bytes())["tiles"] if path.exists() else {}
    target = applied(Target(limits, staging_pays=info.vendor != "arm"), _parsed(measured))
    # SwiftShader spoils the maxima of an invocation that runs out of rows before its neighbours.
    return replace(target, reduced_rows=1) if "SwiftShader" in info.name else target


def _file(info: DeviceInfo, kind: str) -> CacheFile:
    standing_in = "" if kind == info.kind else f"-as-{kind}"
    return CacheFile(f"tuning-{info.driver_id}{standing_in}", _FILE_VERSION)


def stored(info: DeviceInfo, kind: str) -> Entries:
    """Return what tuning has stored for this device and driver, run as this kind of device."""
    return _parsed(json.loads(_file(info, kind).read() or "{}"))


def load(info: DeviceInfo, limits: Limits) -> Target:
    """Return a device's target, with the shipped tuning and then the user's own."""
    return applied(shipped(info, limits), stored(info, limits.kind))


def store(info: DeviceInfo, kind: str, entries: Entries) -> str:
    """Replace the stored entries, and return the file's path."""
    file = _file(info, kind)
    file.write(json.dumps(_as_json(entries)).encode())
    return str(file.path)


def add(info: DeviceInfo, kind: str, entries: Entries) -> None:
    """Add to what other processes have stored. A lost update only means another race."""
    with suppress(OSError):  # A folder that cannot be written only costs time.
        store(info, kind, stored(info, kind) | entries)
