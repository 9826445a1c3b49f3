"""Everything about running a program that does not depend on where its tensors are."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from vkops.compiler.concat import in_parts
from vkops.compiler.descs import Region, ceil_div
from vkops.compiler.stages import Program, Stage
from vkops.engine import pinned
from vkops.engine.commands import CommandList
from vkops.engine.executor import Executor
from vkops.engine.job import Job
from vkops.engine.parts import Part, plan_parts
from vkops.engine.storage import BufferView
from vkops.engine.transfers import IMPORTED_FROM
from vkops.runtime.protocol import Limits
from vkops.schedules import table
from vkops.schedules.task import Task

CACHE_BYTES = 32 << 20
_LEAST_WEIGHT = 64 << 10
_COMMANDS_WEIGHT = 4 << 10  # One part's commands take about this much, without their tables.
_MOST_PARTS = 128  # More would cost too much to keep.
_PART_TABLES = 1 << 20  # With larger tables, parts have to share them, as the splitter's do.
# A task is tuned if it has this share of a plan's bytes. A smaller one's gain would be lost in the
# noise.
_TUNED_SHARE = 0.02
_CHUNKS = 4
# The host copies at least this much for each part. A part costs as much as copying 1 MiB.
_LEAST_CHUNK = 2 << 20
_PINNED_CHUNK = 24 << 20  # This is larger, so that parts cost the host far less than a copy would.


def part_bytes(limits: Limits) -> int:
    """Return the size of the boxes that the splitter works in. A dozen can be alive at once."""
    return min(limits.binding_bytes // 4, limits.stream_bytes // 16)


class Plan:
    """A program as one job. If it is too large for that, `is_whole` is false and it is split."""

    def __init__(
        self, program: Program, on_host: Sequence[bool], executor: Executor, calls: int = 1
    ) -> None:
        # Commands that bind an imported array are recorded anew, which costs a long graph more.
        self.imports_from, self._calls, self.target = IMPORTED_FROM * calls, calls, executor.target
        # The tuner has already compared this plan with plans that use these choices.
        self.choices_met = self.target.choices
        self._source, program = program, table.scheduled(in_parts(program), executor.target)
        # `on_host` has an entry for each input, and then for each output.
        self.on_host = on_host = tuple(on_host)
        leaving = zip(program.outputs, on_host[len(program.inputs) :], strict=True)
        self.host_results = [value.desc if for_host else None for value, for_host in leaving]
        ends = zip((*program.inputs, *program.outputs), on_host, strict=True)
        self.host_bytes = sum([value.desc.nbytes for value, is_hosted in ends if is_hosted])
        self.job = Job(program, on_host, executor)
        self._sizes = [desc.nbytes for desc in self.job.descs]
        self.nbytes = sum(self._sizes)
        self._table_sizes = [x.table_bytes(x.results[0].desc.whole) for x in program.stages]
        self.is_whole = self._fits(executor.limits)
        self.program = program if self.is_whole else table.scheduled(self._source, executor.target)
        self.stays_on_device = self.is_whole and not any(on_host)
        # A software driver shares the host's cores, and works in a large array itself.
        is_parallel = executor.target.is_gpu and executor.runtime.is_asynchronous
        self.may_overlap = is_parallel and self.host_bytes >= 2 * _LEAST_CHUNK
        self._has_run = False
        self._parts: dict[int, list[Part]] = {}  # The key is how many parts were asked for.
        # The first commands of the splitter's boxes are kept, since every run needs them all.
        self._commands: dict[tuple[Stage, tuple[Region, ...]], CommandList] = {}
        self._tables: dict[bytes, bytes] = {}
        self._room = 0
        if self.is_whole:
            self.job.prepare(executor)
            tables = sum(map(len, self.job.commands.tables))
            self.weight = _LEAST_WEIGHT + tables * (1 + _CHUNKS * self.may_overlap)
            return
        kept_bytes = min(sum(self._table_sizes), executor.limits.stream_bytes)
        self._room = kept_bytes + _MOST_PARTS * _COMMANDS_WEIGHT
        # A large job's tables count for less in the cache, so that they stay.
        self.weight = _MOST_PARTS * _COMMANDS_WEIGHT + kept_bytes // 12

    def made_again(self, executor: Executor) -> Plan:
        """Return the same program, planned for the executor's present target."""
        return Plan(self._source, self.on_host, executor, self._calls)

    def adopt(self, other: Plan) -> None:
        """Run as this other plan of the same program does, from now on."""
        self.__dict__ = other.__dict__ | {"host_results": self.host_results, "weight": self.weight}

    def every_task(self) -> list[Task[Any]]:
        """Return the task of each stage, and of each that was expanded into others."""
        expanded = [x for x in self._source.stages if table.may_expand(x)]
        stages = dict.fromkeys([*expanded, *self.job.stages])
        return [table.task_of(stage, self.target) for stage in stages]

    @cached_property
    def tasks(self) -> dict[str, Task[Any]]:
        """The tasks that are worth tuning, by their own keys. The largest is first."""
        tasks = self.every_task() if self.is_whole else []
        large = [x for x in tasks if x.is_large and x.nbytes >= _TUNED_SHARE * self.nbytes]
        return {task.own_key: task for task in sorted(large, key=lambda x: -x.nbytes)}

    def _fits(self, limits: Limits) -> bool:
        scratch = sum([request.nbytes for request in self.job.scratch]) if self.host_bytes else 0
        return (
            max(self._sizes, default=0) <= limits.binding_bytes
            and self.host_bytes + scratch <= limits.stream_bytes // 4
            and max(self._table_sizes, default=0) <= part_bytes(limits)
        )

    def parts(self, executor: Executor, ends: Sequence[Any]) -> list[Part]:
        """Return the parts to run for these operands and targets, if it should run in any."""
        if not all(end is None or isinstance(end, (np.ndarray, BufferView)) for end in ends):
            return []
        count = self._chunks(executor, ends) if self.is_whole else self._fitting(executor.limits)
        if count > 1 and count not in self._parts:
            program = (
                table.scheduled(self._source, executor.target) if self.is_whole else self.program
            )
            self._parts[count] = plan_parts(program, self.on_host, executor, count)
        return self._parts.get(count, [])

    def _chunks(self, executor: Executor, ends: Sequence[Any]) -> int:
        """Return how many parts would overlap best. Planning them pays only on reuse."""
        is_first, self._has_run = not self._has_run, True
        if is_first:
            return 0
        arrays = (x for x in ends if isinstance(x, np.ndarray))
        copied = sum(array.nbytes for array in arrays if not pinned.locate(executor.pool, array))
        moved = 0 if executor.limits.unified_memory else self.host_bytes
        return min(_CHUNKS, max(copied // _LEAST_CHUNK, moved // _PINNED_CHUNK))

    def _fitting(self, limits: Limits) -> int:
        """Return how many parts would fit the device, or 0 if only the splitter can run it."""
        ends = zip((*self.program.inputs, *self.program.outputs), self.on_host, strict=True)
        if any(value.desc.nbytes > limits.binding_bytes for value, on_host in ends if not on_host):
            return 0
        by_total = ceil_div(self.nbytes, limits.stream_bytes // 8)
        count = max(by_total, ceil_div(max(self._sizes), limits.binding_bytes // 2))
        has_room = sum(self._table_sizes) <= min(_PART_TABLES, part_bytes(limits))
        return count if has_room and count <= _MOST_PARTS else 0

    def commands(
        self, executor: Executor, stage: Stage, regions: tuple[Region, ...]
    ) -> CommandList:
        """Return the commands for one of the splitter's boxes."""
        if commands := self._commands.get((stage, regions)):
            return commands
        commands = executor.commands(table.launches(stage, executor.target, regions), len(regions))
        if self._room > 0 and stage in self.program.stages:
            fresh = [data for data in commands.tables if data not in self._tables]
            # Boxes that differ only in their planes share their tables.
            commands.tables = [self._tables.setdefault(data, data) for data in commands.tables]
            self._room -= _COMMANDS_WEIGHT + sum(map(len, fresh))
            self._commands[stage, regions] = commands
        return commands
