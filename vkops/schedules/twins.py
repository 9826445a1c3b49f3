"""Runs a fused stage: its core's schedule gives the grid, and the kernel's twin does the rest."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, get_args

from vkops.compiler import encoding
from vkops.compiler.descs import Box, Region, TensorDesc, as_ncdhw, ceil_div
from vkops.compiler.encoding import Encoder, Lanes
from vkops.compiler.expressions import (
    IndexMap,
    Inside,
    Previous,
    Read,
    identity_map,
    reads,
    rewritten,
    terms,
)
from vkops.compiler.fused import REDUCED_TAPS, Fused, Kind
from vkops.compiler.stages import Value
from vkops.compiler.target import Target
from vkops.dtypes import INT32
from vkops.schedules.launch import Config, element_type
from vkops.schedules.task import Task


def _flattened(task: Task[Fused]) -> Task[Fused]:
    """If the operands share a shape and a layout, return the task with each as one row.

    The kernel then moves four elements at once, whatever their shape.
    """
    stage, regions = task.stage, task.regions
    desc, box = regions[-1].desc, _domain_box(task)
    if not stage.fills_result or desc.is_packed or len(box) == 0:
        return task
    is_ragged = desc.shape[desc.order[-1]] % 4 or len(box) == 1
    are_alike = all(
        r.box == box and r.desc.order == desc.order and not r.desc.is_packed for r in regions
    )
    is_plain = all(read.map == identity_map(len(box)) for read in stage.inputs)
    is_plain &= Inside not in map(type, terms(stage.after))
    if not (is_ragged and are_alike and is_plain) or desc.shape[:-1] == (1,):
        return task
    row = TensorDesc((1, math.prod(desc.shape)), desc.dtype, "planar", False)
    flat = {read: Read.whole(Value(row._replace(dtype=read.dtype))) for read in stage.inputs}
    after = rewritten(stage.after, lambda leaf: flat[leaf] if isinstance(leaf, Read) else leaf)
    return Task.of(Fused.of((Value(row),), row, after, identity_map(2)), task.target)


def _lies_as(region: Region, index_map: IndexMap, box: Box, core: Region) -> bool:
    """Return whether `region`, seen from `box` through the map, is laid out as `core` is."""
    followed = [axis.axis for axis in index_map if axis.axis is not None]
    if region.desc.layout == core.desc.layout == "planar":
        is_alike = followed == sorted(followed)
    else:
        is_alike = followed == [*range(len(box))] and region.desc[2:] == core.desc[2:]
    return (
        is_alike
        and all(axis.step == 1 and not axis.pad for axis in index_map)
        and tuple(axis.span(box) for axis in index_map) == region.box
        and math.prod(region.desc.shape) == math.prod(core.desc.shape)
    )


def _reads_plainly(task: Task[Fused], core: Task[Any]) -> bool:
    """Return whether the core's input is just the first source, as it lies in memory."""
    before, box = task.stage.before, task.stage.input_box(_domain_box(task))
    return isinstance(before, Read) and _lies_as(task.regions[0], before.map, box, core.regions[0])


def simplified(task: Task[Any]) -> Task[Any]:
    """Return the simplest task that does the same work.

    A core needs no twin where its neighbours only add and drop axes of size 1.
    """
    stage = task.stage
    if not isinstance(stage, Fused):
        return task
    if not stage.core:
        return _flattened(task)
    if stage.reduction or not isinstance(stage.after, Previous) or len(task.regions) > 2:
        return task
    core = core_task(task)
    writes_plainly = _lies_as(task.regions[1], stage.target, _domain_box(task), core.regions[1])
    return replace(core, is_fused=False) if writes_plainly and _reads_plainly(task, core) else task


def _domain_box(task: Task[Fused]) -> Box:
    return task.stage.domain_box(task.regions[len(task.stage.sources)].box)


def _row_limit(stage: Fused, target: Target) -> int:
    """Return how many rows an invocation of a reduction may keep, or 0 if there is no reduction."""
    if not stage.reduction:
        return 0
    # On a GPU, each row takes registers that more waves could have.
    rows = (1 if stage.domain.lanes == 4 else 2) if target.is_gpu else target.reduced_rows
    return max(min(rows, target.reduced_rows, REDUCED_TAPS // stage.reduction_taps), 1)


def core_task(task: Task[Fused]) -> Task[Any]:
    """Return the task that a fused stage's core would be, on tensors of its own."""
    stage, box = task.stage, _domain_box(task)
    domain = stage.domain.in_buffer()
    if stage.reduction:  # There is a work item for each segment.
        axis, width = domain.channel_axis, 4 if domain.is_packed else 1
        segments = range(ceil_div(len(box[axis]), stage.segment) * width)
        box = (*box[:axis], segments, *box[axis + 1 :])
    if stage.core:
        boxes = stage.input_box(box), *[stage.core_box(box)] * len(stage.results)
        regions = tuple(
            Region(domain._replace(dtype=value.desc.dtype).of(held), held)
            for value, held in zip((stage.core.sources[0], *stage.core.results), boxes, strict=True)
        )
    else:
        n, c, *sizes = as_ncdhw(tuple(map(len, box)), domain.batched, 1)
        desc = TensorDesc(
            (n, c, *sizes[len(box) < 4 + domain.batched :]), INT32, domain.layout, True
        )
        regions = (Region(desc, desc.whole),)
    limit = _row_limit(stage, task.target)
    return Task(stage.core or stage, regions, task.target, True, limit, task.has_textures)


def twin(task: Task[Fused], core: Task[Any], config: Config) -> Config:
    """Return the twin's launch, given the `config` that the unfused `core` would launch."""
    stage, box, count = task.stage, _domain_box(task), len(task.stage.sources)
    settings, lanes = config.settings, config.lanes
    encoder = _encoded(task, box, lanes, settings["COLUMNS"] * settings.get("FACTOR_W", 1))
    channels = as_ncdhw(box, stage.domain.batched, range(1))[1]
    # A staged kernel takes single elements, even of a packed domain.
    group = stage.segment if stage.reduction else 4 if stage.domain.is_packed else lanes
    domain = ceil_div(len(channels), group), len(channels), stage.segment, channels.start
    own = {
        "ROWS": 1 if "CLUSTER" in settings else core.row_limit or 1,
        "REDUCES": 1 + get_args(Kind).index(stage.reduction.kind) if stage.reduction else 0,
        "REDUCED_TYPE": encoding.type_id(stage.after.dtype) if stage.reduction else 0,
        "CHANNELS_INNER": stage.domain.layout == "channels_last",
    }
    if "SHARED_WORDS" in settings:
        # A packed domain's padding must repeat its last channel, so it cannot be read as it lies.
        is_padded = stage.domain.is_packed and len(channels) % 4 != 0
        own["READS_PLAINLY"] = _reads_plainly(task, core) and not is_padded
    for binding in {"src", "dst"} & config.bound.keys():
        own |= element_type(binding, core.regions[config.bound[binding]].desc.dtype)
    # A slot that is not read must still be bound, so it repeats the last input.
    bound = {f"input{slot}": min(slot, count - 1) for slot in range(encoding.INPUTS) if count}
    return config._replace(
        name=f"{config.name}_fused",
        bound=bound | task.bind("", "result dst_index"),
        settings=own | settings | encoder.constants,
        work=config.work * (1 + count + (stage.segment // lanes if stage.reduction else 0)),
        table=encoder.table(domain) + config.table,
    )


def _encoded(task: Task[Fused], box: Box, lanes: int, run: int) -> Encoder:
    """Return an encoder that holds a fused stage's maps and programs for a box of its domain."""
    stage, regions = task.stage, task.regions
    encoder, slot = Encoder(len(box), stage.domain.batched), 0
    columns, channels = Lanes(encoding.COLUMNS, run % 4 == 0), Lanes(encoding.CHANNELS, True)
    for name, whole, within, quads in (
        ("BEFORE", stage.before, stage.input_box(box), columns._replace(aligned=True)),
        ("AFTER", stage.after, box, columns),
    ):
        slots = {read: slot + n for n, read in enumerate(reads(whole))}
        for read, n in slots.items():
            encoder.map(n, read.map, within, regions[n], channels if lanes == 4 else quads)
        encoder.program(name, whole, slots, within)
        slot += len(slots)
    encoder.program("LAST", stage.reduction and stage.reduction.last, {}, box)
    if stage.reduction:
        axis, size = stage.domain.channel_axis, stage.segment
        segments = range(box[axis].start // size, ceil_div(box[axis].stop, size))
        box = (*box[:axis], segments, *box[axis + 1 :])
    written = channels if lanes == 4 and not stage.reduction else columns
    encoder.map(encoding.INPUTS, stage.target, box, regions[slot], written)
    return encoder
