"""Everything about running a program that does not depend on where its tensors are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from vkops.compiler.concat import in_parts
from vkops.compiler.descs import Region
from vkops.compiler.stages import Program, Stage
from vkops.engine import pinned
from vkops.engine.chunks import Chunks
from vkops.engine.executor import Executor
from vkops.engine.gathered import Gathered
from vkops.engine.job import Job
from vkops.engine.transfers import IMPORTED_FROM
from vkops.runtime.protocol import Limits
from vkops.schedules import table
from vkops.schedules.launch import Launch

CACHE_BYTES = 32 << 20
_LEAST_WEIGHT = 64 << 10
_CHUNKS = 4
_LEAST_CHUNK = 2 << 20  # Of the host's bytes. Each chunk costs about as much as copying 1 MiB.
_PINNED_CHUNK = 24 << 20  # Larger, so that chunks cost the host far less than a copy would.


def part_bytes(limits: Limits) -> int:
    """The size of the parts that a large job is done in. A dozen can be alive at once."""
    return min(limits.binding_bytes // 4, limits.stream_bytes // 16)


class Plan:
    """A program as one job. If it is too large for that, `is_whole` is false and it is split."""

    def __init__(
        self, program: Program, on_host: Sequence[bool], executor: Executor, calls: int = 1
    ) -> None:
        # Commands that bind an imported array are recorded anew, which costs a long graph more.
        self.imports_from = IMPORTED_FROM * calls
        self._source, program = program, table.fused(in_parts(program), executor.target)
        self.on_host = tuple(on_host)  # For each input, and then each output.
        ends = list(zip((*program.inputs, *program.outputs), on_host, strict=True))
        leaving = ends[len(program.inputs) :]
        self.host_results = [value.desc if for_host else None for value, for_host in leaving]
        self.requests = [executor.pool.request(value.desc, for_host) for value, for_host in leaving]
        self.host_bytes = sum(value.desc.nbytes for value, is_hosted in ends if is_hosted)
        self.job = Job(program, on_host, executor)
        self.is_whole = self._fits(program, executor.limits)
        self.program = program if self.is_whole else table.fused(self._source, executor.target)
        self.stays_on_device = self.is_whole and not any(on_host)
        if self.is_whole:
            self.job.prepare(executor)
        # A software driver shares the host's cores, and works in a large array itself.
        is_parallel = executor.target.is_gpu and executor.runtime.is_asynchronous
        self.may_overlap = is_parallel and self.host_bytes >= 2 * _LEAST_CHUNK
        self._has_run, self._chunked = False, dict[int, Chunks | None]()
        # Of its parts, if it is split. The first ones are kept, since every run needs them all.
        self.launches: dict[tuple[Stage, tuple[Region, ...]], list[Launch]] = {}
        tables = (stage.table_bytes(stage.results[0].desc.whole) for stage in self.program.stages)
        self._kept_bytes = 0 if self.is_whole else min(sum(tables), executor.limits.stream_bytes)
        self._room, self._tables = self._kept_bytes + _LEAST_WEIGHT, dict[bytes, bytes]()

    def _fits(self, program: Program, limits: Limits) -> bool:
        values = (*program.inputs, *(value for stage in program.stages for value in stage.results))
        scratch = sum(request.nbytes for request in self.job.scratch) if self.host_bytes else 0
        tables = (stage.table_bytes(stage.results[0].desc.whole) for stage in program.stages)
        return (
            max((value.desc.nbytes for value in values), default=0) <= limits.binding_bytes
            and self.host_bytes + scratch <= limits.stream_bytes // 4
            and max(tables, default=0) <= part_bytes(limits)
        )

    @property
    def weight(self) -> int:
        """In a cache of `CACHE_BYTES`. A large job's tables count for less, so that they stay."""
        tables = sum(map(len, self.job.commands.tables)) if self.is_whole else 0
        return _LEAST_WEIGHT + self._kept_bytes // 12 + tables * (1 + _CHUNKS * self.may_overlap)

    def in_chunks(self, executor: Executor, ends: Sequence[Any]) -> Chunks | None:
        """The chunks for these operands and targets. Planning them pays only on reuse."""
        if not self._has_run or Gathered in map(type, ends):
            self._has_run = True
            return None
        count = min(_CHUNKS, self.host_bytes // _LEAST_CHUNK)
        arrays = (x for x in ends if isinstance(x, np.ndarray))
        if all(pinned.locate(executor.pool, array) for array in arrays):
            count = 0 if executor.limits.unified_memory else self.host_bytes // _PINNED_CHUNK
        if count > 1 and count not in self._chunked:
            program = table.fused(self._source, executor.target)
            self._chunked[count] = Chunks.of(program, self.on_host, executor, count)
        return self._chunked.get(count)

    def keep(self, stage: Stage, regions: tuple[Region, ...], launches: list[Launch]) -> None:
        if self._room > 0 and any(launch.table for launch in launches):
            fresh = {x.table: x.table for x in launches if x.table not in self._tables}
            self._tables |= fresh  # Parts that differ only in their planes share their tables.
            self._room -= sum(map(len, fresh))
            kept = [x._replace(table=self._tables[x.table]) for x in launches]
            self.launches[stage, regions] = kept
