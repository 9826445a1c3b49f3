"""Everything about running a program that does not depend on where its tensors are."""

from __future__ import annotations

from collections.abc import Sequence

from vkops.compiler.concat import in_parts
from vkops.compiler.descs import Region
from vkops.compiler.stages import Program, Stage, Value
from vkops.engine.executor import Executor
from vkops.engine.pool import AllocationRequest
from vkops.engine.steps import Step
from vkops.engine.storage import BufferView
from vkops.runtime.protocol import Limits
from vkops.schedules import table
from vkops.schedules.launch import Launch

CACHE_BYTES = 32 << 20
_LEAST_WEIGHT = 64 << 10
_FILLS_DEVICE = (
    4 << 20
)  # A dispatch that writes this much gains nothing from running beside another.


def part_bytes(limits: Limits) -> int:
    """The size of the parts that a large job is done in. A dozen can be alive at once."""
    return min(limits.binding_bytes // 4, limits.stream_bytes // 16)


def _share(
    program: Program, executor: Executor
) -> tuple[list[AllocationRequest], dict[Value, int]]:
    """Scratch memory, and which of it each intermediate has while it is alive.

    A stage waits for the last users of the memory that it takes over. So a small one takes only
    from stages that are shallower in the graph, for which it would have waited anyway.
    """
    last_use = {v: stage for stage in program.stages for v in (*stage.results, *stage.sources)}
    scratch: list[AllocationRequest] = []
    homes: dict[Value, int] = {}
    vacant: list[int] = []
    depths: dict[Value, int] = {}
    used_until: dict[int, int] = {}
    for stage in program.stages:
        depth = 1 + max((depths.get(value, 0) for value in stage.sources), default=0)
        depths |= dict.fromkeys(stage.results, depth)
        for value in (
            result
            for result in stage.results
            if result not in program.outputs and result not in homes
        ):
            request = executor.request(value.desc)
            suited = [
                home
                for home in vacant
                if scratch[home].memory is request.memory
                and (used_until[home] < depth or request.nbytes >= _FILLS_DEVICE)
            ]
            if suited:
                homes[value] = home = min(
                    suited, key=lambda h: abs(scratch[h].nbytes - request.nbytes)
                )
                vacant.remove(home)
                scratch[home] = AllocationRequest(
                    request.memory, *map(max, scratch[home][1:], request[1:])
                )
            else:
                homes[value] = len(scratch)
                scratch.append(request)
        for value in filter(homes.__contains__, dict.fromkeys((*stage.sources, *stage.results))):
            used_until[homes[value]] = max(used_until.get(homes[value], 0), depth)
            vacant += [homes[value]] if last_use[value] is stage else []
    return scratch, homes


class Plan:
    """A program's steps, if it can run in one go. If not, `is_whole` is false and it is split."""

    def __init__(self, program: Program, on_host: Sequence[bool], executor: Executor) -> None:
        source, program = program, table.fused(in_parts(program), executor.target)
        self.on_host = tuple(on_host)  # For each input, and then each output.
        leaving = list(zip(program.outputs, self.on_host[len(program.inputs) :], strict=True))
        self.requests = [executor.request(value.desc, for_host) for value, for_host in leaving]
        self.host_results = [value.desc if for_host else None for value, for_host in leaving]
        self._scratch, homes = _share(program, executor)
        self._tenants = [(value.desc, home) for value, home in homes.items()]
        values = (*program.inputs, *program.outputs, *homes)
        self.is_whole = self._fits(program, values, executor.limits)
        self.program = program if self.is_whole else table.fused(source, executor.target)
        self._steps: list[Step] = []
        # Of its parts, if it is split. The first to come stay, since all come round in turn.
        self.launches: dict[tuple[Stage, tuple[Region, ...]], list[Launch]] = {}
        tables = (stage.table_bytes(stage.results[0].desc.whole) for stage in self.program.stages)
        self._kept_bytes = 0 if self.is_whole else min(sum(tables), executor.limits.stream_bytes)
        self._room, self._tables = self._kept_bytes + _LEAST_WEIGHT, dict[bytes, bytes]()
        begun: set[Value] = set()
        for stage in program.stages if self.is_whole else ():
            slots = [values.index(value) for value in (*stage.sources, *stage.results)]
            for launch in table.launches(stage, executor.target):
                self._steps += executor.steps(launch, slots, joins=stage.results[0] in begun)
            begun.add(stage.results[0])

    def _fits(self, program: Program, values: Sequence[Value], limits: Limits) -> bool:
        sizes = [value.desc.nbytes for value in values]
        streamed = sum(size for size, on_host in zip(sizes, self.on_host, strict=False) if on_host)
        scratch = sum(request.nbytes for request in self._scratch) if streamed else 0
        tables = (stage.table_bytes(stage.results[0].desc.whole) for stage in program.stages)
        return (
            max(sizes, default=0) <= limits.binding_bytes
            and streamed + scratch <= limits.stream_bytes // 4
            and max(tables, default=0) <= part_bytes(limits)
        )

    @property
    def weight(self) -> int:
        """In a cache of `CACHE_BYTES`. A large job's tables count for less, so that they stay."""
        return (
            _LEAST_WEIGHT + self._kept_bytes // 12 + sum(map(len, {s.table for s in self._steps}))
        )

    def keep(self, stage: Stage, regions: tuple[Region, ...], launches: list[Launch]) -> None:
        if self._room > 0 and any(launch.table for launch in launches):
            fresh = {
                launch.table: launch.table
                for launch in launches
                if launch.table not in self._tables
            }
            self._tables |= fresh  # Planes that were parted have the same ones.
            self._room -= sum(map(len, fresh))
            self.launches[stage, regions] = [
                x._replace(table=self._tables[x.table]) for x in launches
            ]

    def enqueue(self, executor: Executor, views: list[BufferView]) -> None:
        """Given a view for each input and each output."""
        if self._scratch:
            leases = [executor.pool.lease(request) for request in self._scratch]
            views = views + [executor.place(desc, leases[home]) for desc, home in self._tenants]
        executor.enqueue(self._steps, views)
