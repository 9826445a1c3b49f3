"""Launches as dispatches that a device can take, in order, before their memory is known."""

from __future__ import annotations

import struct
from collections.abc import Hashable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from vkops.compiler.descs import ceil_div
from vkops.compiler.stages import TABLE
from vkops.engine.storage import BASE_UNIT, BufferView
from vkops.runtime.manifest import Kernel
from vkops.runtime.protocol import Command, Limits
from vkops.schedules.launch import Launch


class Step(NamedTuple):
    """A dispatch. A slot is a position in the list of views that it will be given."""

    kernel: Kernel
    slots: tuple[int, ...]
    fields: bytes  # The push constants after the bindings' offsets.
    groups: int
    work: int
    is_first: bool  # Of its launch, whose steps do not depend on each other.
    joins: bool  # It writes another part of a value that an earlier launch has begun.
    table: bytes
    level: int = 0

    def bound(self, views: Sequence[BufferView]) -> Command:
        _, _, resources, offsets = zip(*(views[slot] for slot in self.slots), strict=True)
        bases = struct.pack(f"{len(offsets)}i", *(offset // BASE_UNIT for offset in offsets))
        discards = self.is_first and "image" in self.kernel.descriptors
        return Command(
            self.kernel, resources, bases + self.fields, self.groups, discards, self.level
        )


def steps(
    launch: Launch, slots: Sequence[int], limits: Limits, features: int, joins: bool
) -> Iterator[Step]:
    kernel = launch.kernel.through_views() if limits.texel_reads else launch.kernel
    kernel = kernel.with_features(features)
    workgroup = kernel.constants[0]
    bound = tuple(TABLE if operand == TABLE else slots[operand] for operand in launch.operands)
    groups = min(limits.workgroups, limits.dispatch_work // (workgroup * launch.work))
    stride = max(groups, 1) * workgroup
    for first in range(0, launch.invocations, stride):
        count = min(stride, launch.invocations - first)
        yield Step(
            kernel,
            bound,
            struct.pack("2I", first, first + count) + launch.fields,
            ceil_div(count, workgroup),
            count * launch.work,
            first == 0,
            joins or launch.joins,
            launch.table,
        )


def _batches(planned: Sequence[Step], most_work: int) -> list[list[Step]]:
    batches: list[list[Step]] = []
    work = 0
    for step in planned:
        if not batches or work + step.work > most_work:
            batches.append([])
            work = 0
        batches[-1].append(step)
        work += step.work
    return batches


def _levelled(batch: Sequence[Step], aliases: dict[int, int]) -> list[Step]:
    """Each step gets the lowest level that follows all the steps that it conflicts with."""
    written: dict[int, int] = {}  # By memory: the last level that a read must follow,
    used: dict[int, int] = {}  # and the last that a write must.
    found: list[Step] = []
    level = 0
    for step in batch:
        if step.is_first or not found:
            memory, split = [aliases.get(n, n) for n in step.slots], step.kernel.first_written
            reads, writes = memory[:split], memory[split:]
            for n in () if step.joins else writes:
                used[n] = max(used.get(n, -1), written.get(n, -1))
            after = [written.get(n, -1) for n in reads] + [used.get(n, -1) for n in writes]
            level = 1 + max(after)
            used |= {n: max(used.get(n, -1), level) for n in reads}
            written |= {n: max(written.get(n, -1), level) for n in writes}
        found.append(step._replace(level=level))
    return sorted(found, key=attrgetter("level"))


class CommandList:
    """Steps in batches of at most `most_work`, each of which becomes one recording.

    It takes `count` views, and then one for each of its `tables`. `aliases` gives slots that share
    memory the same number.
    """

    def __init__(
        self, planned: Sequence[Step], count: int, most_work: int, aliases: dict[int, int]
    ) -> None:
        self.tables = tuple(dict.fromkeys(step.table for step in planned if step.table))
        # A kernel that reads no table still binds something in its place.
        places = {b"": 0} | {table: count + n for n, table in enumerate(self.tables)}

        def placed(step: Step) -> Step:
            slots = tuple(places[step.table] if n == TABLE else n for n in step.slots)
            return step._replace(slots=slots, table=b"")

        batches = (_levelled(batch, aliases) for batch in _batches(planned, most_work))
        self.batches = tuple(tuple(map(placed, batch)) for batch in batches)
        self.key: Hashable = object()  # Of its recordings, which should not keep its tables alive.
