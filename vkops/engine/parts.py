"""Cuts a program into parts that are planned once and replayed.

That is possible where it cuts cleanly: each part needs one box of each value, and little is
computed twice. The splitter takes any other program that is too large.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from vkops.compiler import boxes
from vkops.compiler.descs import Box, Region, ceil_div
from vkops.compiler.stages import Program, Stage, Value
from vkops.engine.executor import Executor
from vkops.engine.job import Job
from vkops.engine.storage import BufferView, window_offset
from vkops.engine.transfers import Download

Boxes = dict[Value, Box]
_MOST_REPEATED = 1.25  # The parts' bytes may add up to this many times the whole program's.


class Part(NamedTuple):
    job: Job
    # For each input and output, this has an array's slices or a window of a Tensor.
    places: list[Any]


def _runs_on(stage: Stage, held: Boxes) -> bool:
    """Return whether each source is held just as far as the stage reads it, or else uncut."""
    box, whole = held[stage.results[0]], stage.results[0].desc.whole
    if not stage.is_divisible or stage.covering(box) != box:
        return False
    for value, read, usual in zip(stage.sources, stage.reads(box), stage.reads(whole), strict=True):
        if held.get(value) != _gapless(value, read, usual):
            return False
    return all(held[value] == box for value in stage.results)


def _gapless(value: Value, box: Box, usual: Box) -> Box:
    """Return a box with each uncut axis made whole, so that it has no gaps in memory."""
    axes = zip(box, usual, value.desc.whole, strict=True)
    return tuple(whole if own == uncut else own for own, uncut, whole in axes)


def _cut(program: Program, count: int) -> list[Boxes] | None:
    """Return each value's box in about `count` parts, or None if the program does not cut cleanly.

    The parts are boxes of the first result, with the same cuts through the other results.
    """
    first, found = program.outputs[0].desc, []
    usual = program.reads({value: value.desc.whole for value in program.outputs})
    for piece in boxes.pieces(first, first.whole, ceil_div(9 * first.nbytes, 8 * count)):
        cuts = {axis: part for axis, part in enumerate(piece) if len(part) < first.shape[axis]}
        for desc in (value.desc for value in program.outputs):
            if any(desc.shape[axis : axis + 1] != (first.shape[axis],) for axis in cuts):
                return None
        results = {
            value: tuple(cuts.get(axis, whole) for axis, whole in enumerate(value.desc.whole))
            for value in program.outputs
        }
        held = {v: _gapless(v, box, usual[v]) for v, box in program.reads(results).items()}
        is_clean = all(s.results[0] in held and _runs_on(s, held) for s in program.stages)
        if not (is_clean and held.keys() >= {*program.inputs} and results.items() <= held.items()):
            return None
        found.append(held)
    moved = sum(value.desc.of(box).nbytes for part in found for value, box in part.items())
    is_cheap = moved <= _MOST_REPEATED * sum(value.desc.nbytes for value in found[0])
    is_buffered = all(value.desc.layout != "texture" for value in found[0])
    return found if len(found) > 1 and is_cheap and is_buffered else None


def _place(value: Value, box: Box, on_host: bool) -> Any:
    """Return an array's slices, or a window's description and offset if there is a window."""
    if on_host:
        return boxes.slices(box, value.desc.whole)
    offset = window_offset(Region(value.desc, value.desc.whole), box)
    is_aligned = offset is not None and value.desc.aligned(box) == box
    return (value.desc.of(box), offset) if is_aligned else None


def plan_parts(
    program: Program, on_host: tuple[bool, ...], executor: Executor, count: int
) -> list[Part]:
    """Return about `count` parts, or none if the program does not cut into parts that fit."""
    parts, ends, limits = [], (*program.inputs, *program.outputs), executor.limits
    for held in _cut(program, count) or ():
        places = [_place(v, held[v], x) for v, x in zip(ends, on_host, strict=True)]
        sizes = [value.desc.of(box).nbytes for value, box in held.items()]
        fits = max(sizes) <= limits.binding_bytes and sum(sizes) <= limits.stream_bytes // 4
        if None in places or not fits:
            return []
        parts.append(Part(Job(program, on_host, executor, held), places))
    for part in parts:
        part.job.prepare(executor)
    return parts


def start_each(
    executor: Executor, parts: list[Part], ends: Sequence[Any], count: int, imports_from: float
) -> Iterator[list[Download]]:
    """Queue each part in turn. `ends` are the `count` operands, and then the targets."""
    for job, places in parts:
        views = [
            whole.part(*place) if isinstance(whole, BufferView) else whole[place]
            for whole, place in zip(ends, places, strict=True)
        ]
        yield job.start(executor, views[:count], views[count:], imports_from)[1]
