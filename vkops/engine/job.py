"""A program, or one box of it, as uploads, dispatches and downloads that are ready to replay."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from vkops.compiler.copying import Relabel, Reshape
from vkops.compiler.descs import Box, Region
from vkops.compiler.stages import Program, Stage, Value
from vkops.engine.commands import CommandList, Step
from vkops.engine.executor import Executor
from vkops.engine.heap import AllocationRequest
from vkops.engine.storage import BufferView
from vkops.engine.transfers import Download
from vkops.engine.wiring import Link, Need, Outline, wiring_of
from vkops.schedules import table


def _links(program: Program, numbers: dict[Value, int], is_whole: bool) -> tuple[Link, ...]:
    """Return each stage as a link between its values' numbers. Its results are added to those."""
    links = []
    for stage in program.stages:
        sources = tuple([numbers[value] for value in stage.sources])
        results = tuple([numbers.setdefault(value, len(numbers)) for value in stage.results])
        may_share = type(stage) is Relabel or (is_whole and type(stage) is Reshape)
        links.append(Link(sources, results, may_share))
    return tuple(links)


class Job:
    """A program's wiring, with the sizes of its values.

    `on_host` is for each input, and then each output. `boxes` are by default whole.
    """

    def __init__(
        self,
        program: Program,
        on_host: tuple[bool, ...],
        executor: Executor,
        boxes: Mapping[Value, Box] | None = None,
    ) -> None:
        request, route, count = executor.pool.request, executor.transfers.route, len(program.inputs)
        numbers = {value: n for n, value in enumerate(program.inputs)}
        links = _links(program, numbers, not boxes)
        outputs = tuple([numbers.setdefault(value, len(numbers)) for value in program.outputs])
        self.descs = descs = [v.desc.of(boxes[v]) if boxes else v.desc for v in numbers]
        inner = {n: request(descs[n]) for n in range(count, len(descs)) if n not in outputs}
        needs = tuple([(n, Need(x.memory, x.nbytes.bit_length() - 1)) for n, x in inner.items()])
        self._wiring = wiring = wiring_of(Outline(links, outputs, on_host, needs))
        self._program, self._boxes = program, boxes

        # An input that is also an output must not stay in the caller's memory.
        self._uploads = [(n, route(descs[n]), n in outputs) for n in range(count) if on_host[n]]
        self._outputs = [
            (descs[n], request(descs[n], is_hosted), route(descs[n]) if is_hosted else None, alias)
            for n, is_hosted, alias in zip(
                outputs, on_host[count:], wiring.inputs_returned, strict=True
            )
        ]
        self._downloads = [(n, x[2]) for n, x in enumerate(self._outputs) if x[2]]
        self._reshaped = [(n, descs[outputs[n]]) for n in wiring.reshaped]
        self._intermediates = [(descs[n], buffer) for n, buffer in wiring.intermediates]
        scratch: dict[int, AllocationRequest] = {}
        for n, buffer in wiring.intermediates:
            sizes = map(max, scratch.get(buffer, inner[n])[1:], inner[n][1:])
            scratch[buffer] = AllocationRequest(inner[n].memory, *sizes)
        self.scratch = [*scratch.values()]

    @property
    def stages(self) -> list[Stage]:
        """The stages that need a dispatch."""
        return [self._program.stages[wire.stage] for wire in self._wiring.wires]

    def prepare(self, executor: Executor) -> None:
        """Choose the job's kernels and build them. The job can run after this."""
        planned: list[Step] = []
        for position, slots, joins in self._wiring.wires:
            stage, regions = self._program.stages[position], []
            for value in (*stage.sources, *stage.results) if self._boxes else ():
                box = self._boxes[value]  # type: ignore[index]
                regions.append(Region(value.desc.of(box), box))
            for launch in table.launches(stage, executor.target, regions):
                planned += executor.steps(launch, slots, joins=joins)
        self.commands = CommandList(planned, self._wiring.memories, executor.limits.dispatch_work)

    def bind(
        self, executor: Executor, operands: Sequence[Any]
    ) -> tuple[list[BufferView], list[BufferView]]:
        """Return new memory for its results, and all the views that its commands take.

        The operands are on the device, as they are in the commonest call.
        """
        allocate, views = executor.pool.allocate, [*operands]
        for desc, request, _, alias in self._outputs:
            views.append(allocate(desc, request) if alias is None else views[alias])
        results = views[len(operands) :]
        for position, desc in self._reshaped:
            results[position] = results[position].shared_as(desc)
        if self.scratch:
            views += self._scratch_views(executor)
        return results, views

    def start(
        self,
        executor: Executor,
        operands: Sequence[Any],
        targets: Sequence[Any],
        imports_from: float,
    ) -> tuple[list[Any], list[Download]]:
        """Queue the uploads, dispatches and downloads, and return the results and the downloads.

        A target is an array to fill, a view to write, or None for new memory.
        """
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
                in_place = transfers.in_place(target, route, imports_from, writes=True)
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
        """Return the view to upload to, for an input that is also an output.

        Only a box has one, which is its place in a larger Tensor.
        """
        pairs = zip(self._outputs, targets, strict=True)
        return next(
            (t for (*_, route, n), t in pairs if self._boxes and n == position and not route), None
        )

    def _scratch_views(self, executor: Executor) -> list[BufferView]:
        pool, anything = executor.pool, self._intermediates[0][0].in_buffer()
        buffers = [pool.allocate(anything, request).allocation for request in self.scratch]
        return [pool.view(desc, buffers[n]) for desc, n in self._intermediates]
