"""Finds which commands of a batch must wait for which."""

from __future__ import annotations

from collections.abc import Sequence

from vkops.engine.storage import BufferView


def claim_level(views: Sequence[BufferView], first_written: int, serial: int) -> int:
    """The lowest level at which a command follows all that it depends on.

    Views from `first_written` on are written. Two leases never share memory within a batch, so
    each keeps its own record: for a span, the last levels to touch it and to write it.
    """
    level = 0
    for position, (_, lease, _, span) in enumerate(views):
        if lease.last_use != serial:
            lease.last_use, lease.levels = serial, {}
        for other, (touched, written) in lease.levels.items():
            if other.start < span.stop and span.start < other.stop:
                level = max(level, 1 + (written if position < first_written else touched))
    for position, (_, lease, _, span) in enumerate(views):
        touched, written = lease.levels.get(span, (-1, -1))
        lease.levels[span] = max(touched, level), written if position < first_written else level
    return level
