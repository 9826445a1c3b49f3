"""Shares scratch memory among a program's intermediates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from vkops.compiler.stages import Stage, Value
from vkops.engine.heap import AllocationRequest

# A dispatch that writes this much gains nothing from running beside another.
_FILLS_DEVICE = 4 << 20


def share(
    stages: Sequence[Stage], needs: Mapping[Value, AllocationRequest]
) -> tuple[list[AllocationRequest], dict[Value, int]]:
    """The buffers, and which of them holds each value of `needs` while it is alive.

    A stage waits for the last users of a buffer that it takes over. So a small one takes only from
    stages that are shallower in the graph, for which it would have waited anyway.
    """
    last_use = {v: stage for stage in stages for v in (*stage.results, *stage.sources)}
    buffers: list[AllocationRequest] = []
    assigned: dict[Value, int] = {}
    free: list[int] = []
    depths: dict[Value, int] = {}
    used_until: dict[int, int] = {}
    for stage in stages:
        depth = 1 + max((depths.get(value, 0) for value in stage.sources), default=0)
        depths |= dict.fromkeys(stage.results, depth)
        for value in (v for v in stage.results if v in needs and v not in assigned):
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
        for value in filter(assigned.__contains__, dict.fromkeys((*stage.sources, *stage.results))):
            used_until[assigned[value]] = max(used_until.get(assigned[value], 0), depth)
            free += [assigned[value]] if last_use[value] is stage else []
    return buffers, assigned
