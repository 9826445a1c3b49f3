"""Default tiles, which kernels of like shape share, and the sizes that tuning tries."""

from __future__ import annotations

from typing import NamedTuple

from vkops.compiler.target import Tile

WORKGROUPS = {"workgroup": (32, 64, 128, 256)}
ROWS = WORKGROUPS | {"rows": (1, 2, 4, 8, 16, 32, 64)}
COLUMNS = WORKGROUPS | {"columns": (1, 2, 4, 8)}
ROWS_AND_COLUMNS = ROWS | COLUMNS
SHARED_KIB = (8, 16, 32, 48)
BLOCKS: dict[str, tuple[int, ...]] = {"workgroup": (64, 128, 256, 512), "shared": SHARED_KIB}
BLOCKS_AND_ROWS = BLOCKS | {"rows": (1, 2, 4, 8, 16)}


class Defaults(NamedTuple):
    discrete: Tile
    integrated: Tile
    software: Tile


def _staged(rows: int, kib: int = 16) -> Defaults:
    """Return a staged family's defaults, which leave room for half of a GPU's waves.

    That allows 64 bytes for each invocation on RDNA, and 32 on Adreno.
    """
    return Defaults(Tile(16 * kib, rows, 1, kib), Tile(512, rows, 1, kib), Tile(64, rows, 1, 16))


# A key is a family, and the channels that an invocation takes. "blocks" is `block_pool`'s family.
# fmt: off
FAMILIES = {
    "blocks/1":  Defaults(Tile(128, 2, 4), Tile(64, 2, 4), Tile(64, 16, 4)),
    "blocks/4":  Defaults(Tile(128, 2, 1), Tile(64, 2, 1), Tile(64, 8, 2)),
    "sliding/1": Defaults(Tile(128, 4, 4), Tile(64, 4, 4), Tile(64, 32, 4)),
    "sliding/4": Defaults(Tile(128, 4, 2), Tile(64, 4, 2), Tile(64, 32, 4)),
    "sweep/1":   Defaults(Tile(128, 8, 4), Tile(64, 8, 4), Tile(64, 32, 8)),
    "sweep/4":   Defaults(Tile(128, 8, 1), Tile(64, 8, 1), Tile(64, 32, 4)),
    "nearest/1": Defaults(Tile(128, 2, 4), Tile(64, 2, 4), Tile(64, 32, 4)),
    "nearest/4": Defaults(Tile(128, 2, 1), Tile(64, 2, 1), Tile(64, 32, 2)),
    "table/1":   Defaults(Tile(128, 1, 1), Tile(64, 1, 1), Tile(64, 16, 1)),
    "table/4":   Defaults(Tile(128, 1, 1), Tile(64, 1, 1), Tile(64, 16, 1)),
    "copy/4":    Defaults(Tile(128, 1, 4), Tile(64, 1, 4), Tile(64, 1, 8)),
    "staged/1":  _staged(4),
    "rolling/1": _staged(8),
    "wide/1":    _staged(4, 32),
}
# fmt: on
