"""Runs a program in chunks, so that the host's copies, transfers and kernels overlap.

Unlike the splitter's parts, chunks are planned once and replayed. They are only for a program that
also fits whole, so one that does not cut cleanly runs whole.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from vkops.compiler import boxes
from vkops.compiler.descs import Box, Region, ceil_div
from vkops.compiler.stages import Program, Value
from vkops.engine.executor import Executor
from vkops.engine.job import Job
from vkops.engine.storage import window_offset
from vkops.engine.transfers import Download

Boxes = dict[Value, Box]
_MOST_REPEATED = 1.25  # All the chunks' bytes, over the whole program's.


def _needed(program: Program, results: Boxes) -> Boxes | None:
    """Each value's box, if these boxes of the results need just one of it."""
    found = dict(results)
    for stage in reversed(program.stages):
        box, *others = (found[value] for value in stage.results if value in found)
        if not stage.is_divisible or stage.covering(box) != box or {*others} - {box}:
            return None
        found |= dict.fromkeys(stage.results, box)
        usual = stage.reads(stage.results[0].desc.whole)
        for value, read, always in zip(stage.sources, stage.reads(box), usual, strict=True):
            # An axis that is not cut stays whole, so that the box has no gaps in memory.
            axes = zip(read, always, value.desc.whole, strict=True)
            read = tuple(whole if own == uncut else own for own, uncut, whole in axes)
            if not all(read) or found.setdefault(value, read) != read:
                return None
    return found if found.keys() >= {*program.inputs} else None


def _cut(program: Program, count: int) -> list[Boxes] | None:
    """About `count` tiles of the first result, with the same cuts through the others."""
    first, found = program.outputs[0].desc, []
    for tile in boxes.tiles(first, first.whole, ceil_div(9 * first.nbytes, 8 * count)):
        cuts = {axis: part for axis, part in enumerate(tile) if len(part) < first.shape[axis]}
        for desc in (value.desc for value in program.outputs):
            if any(desc.shape[axis : axis + 1] != (first.shape[axis],) for axis in cuts):
                return None
        results = {
            value: tuple(cuts.get(axis, whole) for axis, whole in enumerate(value.desc.whole))
            for value in program.outputs
        }
        if (needed := _needed(program, results)) is None:
            return None
        found.append(needed)
    moved = sum(value.desc.of(box).nbytes for chunk in found for value, box in chunk.items())
    is_cheap = moved <= _MOST_REPEATED * sum(value.desc.nbytes for value in found[0])
    is_buffered = all(value.desc.layout != "texture" for value in found[0])
    return found if len(found) > 1 and is_cheap and is_buffered else None


def _place(value: Value, box: Box, on_host: bool) -> Any:
    """An array's slices, or a window's description and offset; or None if there is no window."""
    if on_host:
        return boxes.slices(box, value.desc.whole)
    offset = window_offset(Region(value.desc, value.desc.whole), box)
    is_aligned = offset is not None and value.desc.aligned(box) == box
    return (value.desc.of(box), offset) if is_aligned else None


class Chunks:
    def __init__(self, chunks: list[tuple[Job, list[Any]]], on_host: Sequence[bool]) -> None:
        self._chunks, self._on_host = chunks, on_host

    @classmethod
    def of(
        cls, program: Program, on_host: Sequence[bool], executor: Executor, count: int
    ) -> Chunks | None:
        chunks, ends = [], (*program.inputs, *program.outputs)
        for held in _cut(program, count) or ():
            places = [_place(v, held[v], x) for v, x in zip(ends, on_host, strict=True)]
            if None in places:
                return None
            chunks.append((Job(program, on_host, executor, held), places))
        for job, _ in chunks:
            job.prepare(executor)
        return cls(chunks, on_host) if chunks else None

    def run(self, executor: Executor, operands: Sequence[Any], targets: Sequence[Any]) -> None:
        """The host copies a chunk in, and the one before it out, while the device is on both."""
        ends, count = (*operands, *targets), len(operands)
        earlier: list[Download] = []
        for job, places in self._chunks:
            parts = [
                whole[place] if on_host else whole.part(*place)
                for whole, place, on_host in zip(ends, places, self._on_host, strict=True)
            ]
            _, started = job.start(executor, parts[:count], parts[count:], math.inf)
            executor.stream.flush()
            executor.transfers.finish_downloads([x for x in earlier if x.target is not None])
            # The device writes a pinned target itself, so the host need not stop for it.
            earlier = [x for x in earlier if x.target is None] + started
        executor.transfers.finish_downloads(earlier)
