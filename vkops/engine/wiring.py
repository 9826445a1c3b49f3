"""Which memory each value of a program uses. Programs that differ only in size share this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from vkops.runtime.protocol import Memory

Numbers = tuple[int, ...]
# A dispatch that writes 2**22 bytes gains nothing from running beside another.
_FILLS_DEVICE = 22


class Link(NamedTuple):
    """A stage, by the numbers of its values."""

    sources: Numbers
    results: Numbers
    may_share: bool  # It is a reshape, so its result may be its source's memory.


class Need(NamedTuple):
    memory: Memory
    magnitude: int  # This is the highest set bit of its size in bytes.


class Outline(NamedTuple):
    """A program without its sizes. Its inputs have the first numbers."""

    links: tuple[Link, ...]
    outputs: Numbers
    on_host: tuple[bool, ...]  # It has an entry for each input, and then for each output.
    needs: tuple[tuple[int, Need], ...]  # It has an entry for each intermediate value.

    @property
    def input_count(self) -> int:
        return len(self.on_host) - len(self.outputs)


class Wire(NamedTuple):
    """A stage that needs a dispatch."""

    stage: int
    slots: Numbers  # These are its sources' slots, and then its results'.
    joins: bool  # It writes another part of a value that an earlier stage has begun.


class Wiring(NamedTuple):
    """The memory that each stage of a program binds.

    A job's views are its inputs, its outputs and its intermediates. A slot is a place in that list.
    """

    wires: tuple[Wire, ...]
    # For each output, this has the input whose memory it is, if any.
    inputs_returned: tuple[int | None, ...]
    reshaped: Numbers  # These outputs have another value's memory.
    intermediates: tuple[tuple[int, int], ...]  # Each has a value's number, and its scratch buffer.
    memories: Numbers  # Slots that share memory have the same number here.


def _holders(outline: Outline) -> dict[int, int]:
    """Return, for each value that a reshape joins to another, the one whose memory they use.

    An array has memory of its own, and so has each result, unless it reshapes a Tensor as given.
    """
    inputs, outputs = range(outline.input_count), outline.outputs
    ends = zip((*inputs, *outputs), outline.on_host, strict=True)
    tensors = {value for value, on_host in ends if not on_host}
    holders: dict[int, int] = {}
    for link in (link for link in outline.links if link.may_share):
        (source,), (result,) = link.sources, link.results
        holder = holders.get(source, source)
        if result not in outputs or (holder in inputs and {holder, result} <= tensors):
            holders[result] = holder
        elif holder not in inputs and holder not in outputs:
            holders |= {value: result for value, held in holders.items() if held == holder}
            holders[holder] = result
    return holders


def _share(links: Sequence[Link], needs: Mapping[int, Need]) -> dict[int, int]:
    """Return which scratch buffer holds each value of `needs` while it is alive.

    A stage waits for the last users of a buffer that it takes over. So a small one takes only from
    shallower stages, for which it would have waited anyway.
    """
    last_use = {v: n for n, link in enumerate(links) for v in (*link.results, *link.sources)}
    buffers: list[Need] = []
    assigned: dict[int, int] = {}
    free: list[int] = []
    depths: dict[int, int] = {}
    used_until: dict[int, int] = {}
    for position, (sources, results, _) in enumerate(links):
        depth = 1 + max((depths.get(value, 0) for value in sources), default=0)
        depths |= dict.fromkeys(results, depth)
        for value in (v for v in results if v in needs and v not in assigned):
            need = needs[value]
            suited = [
                n
                for n in free
                if buffers[n].memory is need.memory
                and (used_until[n] < depth or need.magnitude >= _FILLS_DEVICE)
            ]
            if suited:
                best = min(suited, key=lambda n: abs(buffers[n].magnitude - need.magnitude))
                free.remove(best)
                assigned[value], buffers[best] = best, max(buffers[best], need)
            else:
                assigned[value] = len(buffers)
                buffers.append(need)
        for value in filter(assigned.__contains__, dict.fromkeys((*sources, *results))):
            used_until[assigned[value]] = max(used_until.get(assigned[value], 0), depth)
            free += [assigned[value]] if last_use[value] == position else []
    return assigned


@lru_cache(256)
def wiring_of(outline: Outline) -> Wiring:
    """Return the wiring of the programs that have this outline."""
    holders = _holders(outline)

    def held(values: Numbers) -> Numbers:
        return tuple(map(holders.get, values, values))

    links = (Link(held(x.sources), held(x.results), x.may_share) for x in outline.links)
    running = {n: x for n, x in enumerate(links) if not x.may_share or x.sources != x.results}
    assigned = _share([*running.values()], {v: x for v, x in outline.needs if v not in holders})
    ends = (*range(outline.input_count), *outline.outputs)
    slots = {value: n for n, value in reversed([*enumerate((*ends, *assigned))])}
    wires, begun = [], set()
    for n, (sources, results, _) in running.items():
        wires.append(Wire(n, tuple(slots[v] for v in (*sources, *results)), results[0] in begun))
        begun.add(results[0])
    return Wiring(
        tuple(wires),
        tuple(v if v < outline.input_count else None for v in held(outline.outputs)),
        tuple(n for n, value in enumerate(outline.outputs) if value in holders),
        tuple(assigned.items()),
        (*range(len(ends)), *(len(ends) + buffer for buffer in assigned.values())),
    )
