"""Turns launches into ordered dispatches that fit a device, before their memory is known."""

from __future__ import annotations

import struct
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

from vkops.compiler.stages import TABLE
from vkops.engine.storage import BASE_UNIT, BufferView
from vkops.runtime.manifest import Kernel
from vkops.runtime.protocol import Command, Limits
from vkops.schedules.launch import Launch

_RANGE = struct.Struct("2I")


class Access(NamedTuple):
    """What a dispatch touches. A slot is a position in the list of views that it will be given."""

    slots: tuple[int, ...]
    first_written: int
    # `is_first` marks a launch's first step. A launch's steps do not depend on each other.
    is_first: bool
    joins: bool  # It writes another part of a value that an earlier launch has begun.


class Step(NamedTuple):
    """A dispatch, before it has its place among the others."""

    kernel: Kernel
    access: Access
    fields: bytes  # These are the push constants after the bindings' offsets.
    groups: int
    work: int
    table: bytes


class Dispatch(NamedTuple):
    """A step with its level, which lacks only the memory that it will be given."""

    kernel: Kernel
    slots: tuple[int, ...]
    fields: bytes
    groups: int
    discards_images: bool
    level: int

    def bound(self, views: Sequence[BufferView]) -> Command:
        """Return the command that runs this dispatch on these views."""
        kernel, slots, fields, *rest = self
        resources = tuple([views[slot].resource for slot in slots])
        bases = struct.pack(f"{len(slots)}i", *[views[slot].offset // BASE_UNIT for slot in slots])
        return Command(kernel, resources, bases + fields, *rest)  # type: ignore[arg-type]


@lru_cache(512)
def _on_device(kernel: Kernel, texel_reads: bool, features: int) -> tuple[Kernel, int]:
    """Return the kernel as this device runs it, and the first binding that it writes."""
    kernel = kernel.through_views() if texel_reads else kernel
    return kernel.with_features(features), kernel.first_written


def steps(
    launch: Launch, slots: Sequence[int], limits: Limits, features: int, joins: bool
) -> list[Step]:
    """Return a launch as steps, each within the device's limits on workgroups and work."""
    kernel, first_written = _on_device(launch.kernel, limits.texel_reads, features)
    workgroup, found = kernel.constants[0], []
    bound = tuple([TABLE if operand == TABLE else slots[operand] for operand in launch.operands])
    groups = min(limits.workgroups, limits.dispatch_work // (workgroup * launch.work))
    stride = max(groups, 1) * workgroup
    for first in range(0, launch.invocations, stride):
        count = min(stride, launch.invocations - first)
        access = Access(bound, first_written, first == 0, joins or launch.joins)
        fields = _RANGE.pack(first, first + count) + launch.fields
        groups, work = -(-count // workgroup), count * launch.work
        found.append(Step(kernel, access, fields, groups, work, launch.table))
    return found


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


@lru_cache(256)
def _levels(accesses: tuple[Access, ...], memories: tuple[int, ...]) -> list[tuple[int, int]]:
    """Give each step the lowest level that follows all the steps that it conflicts with.

    Return each level and position, in the order in which they run.
    """
    # For each memory, these have the last level that a read must follow, and that a write must.
    written: dict[int, int] = {}
    used: dict[int, int] = {}
    found: list[tuple[int, int]] = []
    level = 0
    for position, (slots, first_written, is_first, joins) in enumerate(accesses):
        if is_first or not found:
            memory = [TABLE if n == TABLE else memories[n] for n in slots]
            reads, writes = memory[:first_written], memory[first_written:]
            for n in () if joins else writes:
                used[n] = max(used.get(n, -1), written.get(n, -1))
            after = [written.get(n, -1) for n in reads] + [used.get(n, -1) for n in writes]
            level = 1 + max(after)
            used |= {n: max(used.get(n, -1), level) for n in reads}
            written |= {n: max(written.get(n, -1), level) for n in writes}
        found.append((level, position))
    return sorted(found)


class CommandList:
    """Steps in batches of at most `most_work`, each of which becomes one recording.

    It takes a view for each of `memories`, and then one for each of its `tables`. Slots that share
    memory have the same number in `memories`.
    """

    def __init__(self, planned: Sequence[Step], memories: tuple[int, ...], most_work: int) -> None:
        places = {b"": 0}  # A kernel that reads no table still binds something in its place.
        # Each batch is its amount of work, and its dispatches.
        self.batches: list[tuple[int, tuple[Dispatch, ...]]] = []
        for batch in _batches(planned, most_work):
            dispatches, total = [], 0
            for level, position in _levels(tuple([step.access for step in batch]), memories):
                kernel, access, fields, groups, work, table = batch[position]
                place = places.setdefault(table, len(memories) + len(places) - 1)
                slots = tuple([place if n == TABLE else n for n in access.slots])
                discards = access.is_first and "image" in kernel.descriptors
                dispatches.append(Dispatch(kernel, slots, fields, groups, discards, level))
                total += work
            self.batches.append((total, tuple(dispatches)))
        self.tables = [*places][1:]
        # This is the key of its recordings, which should not keep its tables alive.
        self.key: Hashable = object()
        self.is_new = True  # It has never been recorded.
