"""A program, or one box of it, as uploads, dispatches and downloads that are ready to replay."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from vkops.compiler.copying import Reshape
from vkops.compiler.descs import Box, Region
from vkops.compiler.stages import Program, Value
from vkops.engine import scratch
from vkops.engine.commands import CommandList, Step
from vkops.engine.executor import Executor
from vkops.engine.storage import BufferView
from vkops.engine.transfers import Download
from vkops.schedules import table


class Job:
    """`on_host` is for each input, and then each output. `boxes` are by default whole."""

    def __init__(
        self,
        program: Program,
        on_host: Sequence[bool],
        executor: Executor,
        boxes: Mapping[Value, Box] | None = None,
    ) -> None:
        stages, inputs, outputs = program
        holders = {} if boxes else scratch.holders_of(program, on_host)

        def held(values: Sequence[Value]) -> tuple[Value, ...]:
            return tuple(map(holders.get, values, values))

        self.stages = [
            s for s in stages if not isinstance(s, Reshape) or held(s.sources) != held(s.results)
        ]
        pool, count, ends = executor.pool, len(inputs), (*inputs, *outputs)
        values = dict.fromkeys((*ends, *(v for stage in stages for v in stage.results)))
        self._boxes = boxes
        self._descs = descs = {v: v.desc.of(boxes[v]) if boxes else v.desc for v in values}
        routes = [
            executor.transfers.route(descs[value]) if is_hosted else None
            for value, is_hosted in zip(ends, on_host, strict=True)
        ]
        # An input that is also an output must not stay in the caller's memory.
        self._uploads = [(n, r, inputs[n] in outputs) for n, r in enumerate(routes[:count]) if r]
        self._downloads = [(n, route) for n, route in enumerate(routes[count:]) if route]
        self._outputs = [
            (
                descs[v],
                pool.request(descs[v], bool(route)),
                route,
                inputs.index(holder) if holder in inputs else None,
            )
            for v, holder, route in zip(outputs, held(outputs), routes[count:], strict=True)
        ]
        self._reshaped = [(n, descs[v]) for n, v in enumerate(outputs) if v in holders]
        needs = {v: pool.request(descs[v]) for v in values.keys() - {*ends, *holders}}
        uses = [(held(stage.sources), held(stage.results)) for stage in self.stages]
        self.scratch, assigned = scratch.share(uses, needs)
        self._intermediates = [(descs[value], buffer) for value, buffer in assigned.items()]
        self._slots = {v: n for n, v in reversed([*enumerate((*ends, *assigned))])}
        first = len(ends) + len(assigned)
        self._aliases = {self._slots[value]: first + n for value, n in assigned.items()}
        self._slots |= {value: self._slots[holder] for value, holder in holders.items()}
        self._view_count = first

    def prepare(self, executor: Executor) -> None:
        """Chooses its kernels and builds them. It can run after this."""
        planned: list[Step] = []
        begun: set[Value] = set()
        for stage in self.stages:
            values, boxes = (*stage.sources, *stage.results), self._boxes
            regions = [Region(self._descs[v], boxes[v]) for v in values] if boxes else ()
            slots, joins = [self._slots[value] for value in values], stage.results[0] in begun
            for launch in table.launches(stage, executor.target, regions):
                planned += executor.steps(launch, slots, joins=joins)
            begun.add(stage.results[0])
        most_work = executor.limits.dispatch_work
        self.commands = CommandList(planned, self._view_count, most_work, self._aliases)

    def run_on_device(self, executor: Executor, operands: Sequence[Any]) -> list[BufferView]:
        """`start`, for the commonest call: from Tensors to new Tensors."""
        allocate, views = executor.pool.allocate, [*operands]
        for desc, request, _, alias in self._outputs:
            views.append(allocate(desc, request) if alias is None else views[alias])
        results = views[len(operands) :]
        for position, desc in self._reshaped:
            results[position] = results[position].shared_as(desc)
        if self.scratch:
            views += self._scratch_views(executor)
        executor.enqueue(self.commands, views)
        return results

    def start(
        self,
        executor: Executor,
        operands: Sequence[Any],
        targets: Sequence[Any],
        imports_from: float,
    ) -> tuple[list[Any], list[Download]]:
        """Queues it all. A target is an array to fill, a view to write, or None for new memory."""
        transfers, allocate, views = executor.transfers, executor.pool.allocate, [*operands]
        for position, route_in, is_output in self._uploads:
            array = operands[position]
            if is_output:
                views[position] = transfers.upload(
                    array, route_in, self._view_for(position, targets)
                )
            else:
                in_place = transfers.in_place(array, route_in, imports_from)
                views[position] = in_place or transfers.upload(array, route_in)
        count = len(views)
        for (desc, request, route, alias), target in zip(self._outputs, targets, strict=True):
            if alias is not None:
                views.append(views[alias])
            elif route:
                in_place = transfers.in_place(target, route, imports_from)
                views.append(in_place or allocate(desc, request))
            else:
                views.append(target or allocate(desc, request))
        results = views[count:]
        for position, desc in self._reshaped:
            results[position] = results[position].shared_as(desc)
        if self.scratch:
            views += self._scratch_views(executor)
        executor.enqueue(self.commands, views)
        downloads = []
        for position, route in self._downloads:
            view, results[position] = results[position], targets[position]
            downloads.append(transfers.start_download(view, targets[position], route))
        return results, downloads

    def _view_for(self, position: int, targets: Sequence[Any]) -> BufferView | None:
        """Where an input that is also an output goes: a box has its place in a larger Tensor."""
        pairs = zip(self._outputs, targets, strict=True)
        return next(
            (t for (*_, route, n), t in pairs if self._boxes and n == position and not route), None
        )

    def _scratch_views(self, executor: Executor) -> list[BufferView]:
        pool, anything = executor.pool, self._intermediates[0][0].in_buffer()
        buffers = [pool.allocate(anything, request).allocation for request in self.scratch]
        return [pool.view(desc, buffers[n]) for desc, n in self._intermediates]
