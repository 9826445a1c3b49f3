"""Shares scratch memory among a program's intermediates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from vkops.compiler.copying import Reshape
from vkops.compiler.stages import Program, Value
from vkops.engine.heap import AllocationRequest

Values = tuple[Value, ...]
# A dispatch that writes this much gains nothing from running beside another.
_FILLS_DEVICE = 4 << 20


def holders_of(program: Program, on_host: Sequence[bool]) -> dict[Value, Value]:
    """For each value that a reshape joins to another, the one whose memory they all use.

    An array has memory of its own, and so has each result, unless it reshapes a Tensor as given.
    """
    inputs, outputs = {*program.inputs}, {*program.outputs}
    tensors = {
        v for v, x in zip((*program.inputs, *program.outputs), on_host, strict=True) if not x
    }
    holders: dict[Value, Value] = {}
    for stage in (stage for stage in program.stages if isinstance(stage, Reshape)):
        (source,), (result,) = stage.sources, stage.results
        holder = holders.get(source, source)
        if result not in outputs or (holder in inputs and {holder, result} <= tensors):
            holders[result] = holder
        elif holder not in inputs | outputs:
            holders |= {v: result for v, held in holders.items() if held is holder}
            holders[holder] = result
    return holders


def share(
    stages: Sequence[tuple[Values, Values]], needs: Mapping[Value, AllocationRequest]
) -> tuple[list[AllocationRequest], dict[Value, int]]:
    """The buffers, and which of them holds each value of `needs` while it is alive.

    A stage is its sources and its results. It waits for the last users of a buffer that it takes
    over. So a small one takes only from shallower stages, for which it would have waited anyway.
    """
    last_use = {v: n for n, (sources, results) in enumerate(stages) for v in (*results, *sources)}
    buffers: list[AllocationRequest] = []
    assigned: dict[Value, int] = {}
    free: list[int] = []
    depths: dict[Value, int] = {}
    used_until: dict[int, int] = {}
    for position, (sources, results) in enumerate(stages):
        depth = 1 + max((depths.get(value, 0) for value in sources), default=0)
        depths |= dict.fromkeys(results, depth)
        for value in (v for v in results if v in needs and v not in assigned):
            request = needs[value]
            suited = [
                n
                for n in free
                if buffers[n].memory is request.memory
                and (used_until[n] < depth or request.nbytes >= _FILLS_DEVICE)
            ]
            if suited:
                best = min(suited, key=lambda n: abs(buffers[n].nbytes - request.nbytes))
                free.remove(best)
                sizes = map(max, buffers[best][1:], request[1:])
                assigned[value], buffers[best] = best, AllocationRequest(request.memory, *sizes)
            else:
                assigned[value] = len(buffers)
                buffers.append(request)
        for value in filter(assigned.__contains__, dict.fromkeys((*sources, *results))):
            used_until[assigned[value]] = max(used_until.get(assigned[value], 0), depth)
            free += [assigned[value]] if last_use[value] == position else []
    return buffers, assigned
