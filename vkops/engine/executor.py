"""Records steps and copies for the memory that they are given, and queues them."""

from __future__ import annotations

import struct
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from operator import itemgetter

from vkops.compiler.copying import Copy
from vkops.compiler.descs import Region, TensorDesc
from vkops.compiler.stages import Stage, Value
from vkops.compiler.target import Target
from vkops.engine.commands import CommandList, Step, steps
from vkops.engine.pool import MemoryPool
from vkops.engine.storage import BASE_UNIT, BufferView
from vkops.engine.stream import Recorded, Stream
from vkops.engine.transfers import Transfers
from vkops.runtime.manifest import Kernel
from vkops.runtime.protocol import Queue, Runtime, Transfer
from vkops.schedules.launch import Launch
from vkops.schedules.table import launches

_address = itemgetter(2, 3)  # It gives a view's resource and offset.
_OWN_QUEUE_FROM = 1 << 18  # A smaller copy takes less time than a semaphore between queues.


class Executor:
    """One device's runtime, stream, memory pool and transfers, and the ways to queue work there."""

    def __init__(self, runtime: Runtime, target: Target) -> None:
        self.runtime, self.limits, self.target = runtime, target.limits, target
        self.stream = Stream(runtime, self.limits.dispatch_work)
        self.pool = MemoryPool(runtime, self.stream, self.limits)
        self.transfers = Transfers(runtime, self.stream, self.pool, self.limits, self.copy)
        self.features = 0
        self._unbuilt: list[Kernel] | None = None

    def allocate(
        self, desc: TensorDesc, reused: BufferView | None = None, for_host: bool = False
    ) -> BufferView:
        """Return a view for a tensor, in the memory of `reused` if that is unshared and will do."""
        request = self.pool.request(desc, for_host)
        old = reused and reused.allocation
        if old and not old.is_shared and (old.meets(request) or not request.nbytes):
            return self.pool.view(desc, old)
        return self.pool.allocate(desc, request)

    def steps(self, launch: Launch, slots: Sequence[int], joins: bool = False) -> list[Step]:
        """Return a launch's steps, and build its pipeline, or only list it while `planning`."""
        planned = steps(launch, slots, self.limits, self.features, joins)
        if planned and self._unbuilt is not None:
            self._unbuilt.append(planned[0].kernel)
        elif planned:
            self.runtime.prepare(planned[0].kernel)
        return planned

    @contextmanager
    def planning(self, target: Target) -> Iterator[list[Kernel]]:
        """Within a `with`, plan for another target, and list kernels in place of building them."""
        usual, self.target, self._unbuilt = self.target, target, []
        try:
            yield self._unbuilt
        finally:
            self.target, self._unbuilt = usual, None

    def with_tables(self, commands: CommandList, views: Sequence[BufferView]) -> list[BufferView]:
        return [*views, *map(self._table, commands.tables)]

    def enqueue(self, commands: CommandList, views: Sequence[BufferView]) -> None:
        """Queue commands on these views, and record them first if these addresses are new."""
        if not commands.batches:
            return
        if commands.tables:
            views = self.with_tables(commands, views)
        key = (commands.key, *map(_address, views))
        batches = self.stream.recordings.get(key)
        self.stream.enqueue(batches or self._record(key, commands, views), views)

    def _record(
        self, key: Hashable, commands: CommandList, views: Sequence[BufferView]
    ) -> list[Recorded]:
        batches, weight = [], 0
        for work, batch in commands.batches:
            bound = tuple([dispatch.bound(views) for dispatch in batch])
            batches.append(Recorded(self.runtime.record(bound), work, bound))
            weight += len(bound)
        self._keep(key, batches, views, weight, commands.is_new)
        commands.is_new = False
        return batches

    def _keep(
        self,
        key: Hashable,
        batches: list[Recorded],
        views: Sequence[BufferView],
        weight: int,
        is_first: bool = False,
    ) -> None:
        """Keep a recording for replay, unless it binds an imported array.

        Such an array is let go when its call ends, and so is all that binds it.
        """
        if not [view for view in views if view.resource.imported is not None]:
            self.stream.recordings.put(key, batches, weight, is_first)

    def commands(self, launches: Sequence[Launch], count: int) -> CommandList:
        """Return launches that take `count` views as commands. Equal ones share recordings."""
        slots = tuple(range(count))
        planned = [step for launch in launches for step in self.steps(launch, slots)]
        commands = CommandList(planned, slots, self.limits.dispatch_work)
        commands.key, commands.is_new = tuple(commands.batches), False
        return commands

    def launch(self, launch: Launch, *views: BufferView) -> None:
        self.enqueue(self.commands([launch], len(views)), views)

    def run(self, stage: Stage, *views: BufferView, regions: Sequence[Region] = ()) -> None:
        self.enqueue(self.commands(launches(stage, self.target, regions), len(views)), views)

    def copy(
        self,
        source: BufferView,
        target: BufferView,
        nbytes: int,
        queue: Queue = Queue.COMPUTE,
        regions: bytes = b"",
    ) -> None:
        """Queue a copy, by default from the start of one view to the start of the other.

        Without transfers, a shader copies whole quads, and takes no `regions`.
        """
        if not nbytes:
            return
        if not self.runtime.has_transfers:
            ends = (Value(source.desc.in_buffer()),)
            self.run(Copy(ends, ends), source, target)
            return
        regions = regions or struct.pack("3Q", source.offset, target.offset, nbytes)
        queue = queue if nbytes >= _OWN_QUEUE_FROM else Queue.COMPUTE
        key, views = (source.resource, target.resource, regions, queue), (source, target)
        if (batches := self.stream.recordings.get(key)) is None:
            batches = [Recorded(self.runtime.record_transfer(Transfer(*key)), nbytes // 4, ())]
            self._keep(key, batches, views, len(regions) // 256)
        self.stream.enqueue(batches, views)

    def _table(self, data: bytes) -> BufferView:
        if (view := self.pool.tables.get(data)) is None:
            view = self.transfers.upload_table(data)
            self.pool.tables.put(data, view, view.allocation.range.nbytes)
        return view

    def reserve_tables(self) -> None:
        """Allocate the tables' slab now.

        A graph may need its first table only at a later shape, which should not allocate.
        """
        self._table(bytes(BASE_UNIT))
