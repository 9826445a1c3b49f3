"""One dispatch of several steps: pointwise ones, around at most one pooling or resampling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from vkops.compiler import encoding
from vkops.compiler.descs import Box, Region, TensorDesc, as_ncdhw, ceil_div, overlap
from vkops.compiler.encoding import Encoder, Lanes
from vkops.compiler.expressions import (
    Apply,
    Expression,
    IndexMap,
    Inside,
    Number,
    Previous,
    Read,
    identity_map,
    reads,
    rewritten,
    terms,
)
from vkops.compiler.grids import Grid
from vkops.compiler.passes import taps_of
from vkops.compiler.stages import AxesStage, Launch, Stage, Value, launch
from vkops.compiler.tuning import Tuning
from vkops.compiler.windows import identity
from vkops.dtypes import INT32
from vkops.runtime import manifest

SEGMENT = 1024  # The most channels that one invocation reduces.
_TAPS_PER_INVOCATION = 8192  # Of a reduction: see the note on lavapipe's loops in `grids`.
_NO_CORE = {"SRC_BYTES": 4, "DST_BYTES": 4, "SRC_FORMAT": 0, "DST_FORMAT": 0}


class Reduction(NamedTuple):
    """Over the frame's channels, a result for each segment of them."""

    kind: Literal["amax", "argmax"]
    last: Expression  # Of what it gives.


@dataclass(frozen=True, eq=False)
class Fused(Stage):
    """Its kernel runs over a frame, which is the core's result if there is a core."""

    frame: TensorDesc
    after: Expression
    target: IndexMap  # Where in the first result each position of the frame goes.
    core: AxesStage | None = None  # Its own sources and results are of no account.
    before: Expression | None = None  # The core's input.
    corner: tuple[int, ...] = ()  # Where the frame starts along each of the core's axes.
    reduction: Reduction | None = None

    @classmethod
    def of(
        cls,
        results: tuple[Value, ...],
        frame: TensorDesc,
        after: Expression,
        target: IndexMap,
        **rest: Any,
    ) -> Fused:
        return cls((), results, frame, after, target, **rest).changed()

    @classmethod
    def around(cls, core: AxesStage) -> Fused:
        frame, corner = core.results[0].desc, (0,) * len(core.axes)
        whole, before = identity_map(len(frame.shape)), Read.whole(core.sources[0])
        return cls.of(
            core.results,
            frame,
            Previous(frame.dtype),
            whole,
            core=core,
            before=before,
            corner=corner,
        )

    def changed(self, **changes: Any) -> Fused:
        """There is a source for each read."""
        stage = replace(self, **changes)
        return replace(stage, sources=tuple(read.value for read in stage.inputs))

    @property
    def inputs(self) -> list[Read]:
        return reads(self.before) + reads(self.after)

    @property
    def fills_result(self) -> bool:
        """Whether the frame is the result, position for position."""
        same = self.frame.shape == self.results[0].desc.shape and not self.reduction
        return same and self.target == identity_map(len(self.target))

    @property
    def channels(self) -> int:
        return as_ncdhw(self.frame.shape, self.frame.batched, 1)[1]

    @property
    def fits(self) -> bool:
        """Whether a kernel can do all this."""
        programs = {
            "BEFORE": self.before,
            "AFTER": self.after,
            "LAST": self.reduction and self.reduction.last,
        }
        for name, whole in programs.items():
            kinds = list(map(type, terms(whole)))
            if kinds.count(Apply) > manifest.program_steps(name) or kinds.count(Inside) > 1:
                return False
        numbers = sum(isinstance(term, Number) for term in terms(*programs.values()))
        textures = {source.desc.layout == "texture" for source in self.sources}
        writes_texture = self.results[0].desc.layout == "texture"
        return (
            len(self.sources) <= encoding.INPUTS
            and numbers <= encoding.NUMBERS
            and len(textures) <= 1
            and (self.frame.is_packed or not (writes_texture or True in textures))
            and (
                not writes_texture
                or (self.fills_result and self.frame.batched == self.results[0].desc.batched)
            )
            and (not self.reduction or self._reduction_taps <= _TAPS_PER_INVOCATION)
        )

    @property
    def _segment(self) -> int:
        return min(SEGMENT, self.channels + -self.channels % (4 if self.frame.is_packed else 1))

    @property
    def _reduction_taps(self) -> int:
        return self._segment * (taps_of(self.core.axes) if self.core else 1)

    def frame_box(self, box: Box) -> Box:
        """The part of the frame that this box of the result comes from."""
        found = list(self.frame.whole)
        for (axis, start, *_), held in zip(self.target, box, strict=True):
            if axis is not None:
                size = self._segment if self.reduction and axis == self.frame.channel_axis else 1
                found[axis] = range((held.start - start) * size, (held.stop - start) * size)
        return overlap(tuple(found), self.frame.whole)

    def _core_box(self, box: Box) -> Box:
        shifts = (0,) * (len(box) - len(self.corner)) + self.corner
        return tuple(range(r.start + n, r.stop + n) for r, n in zip(box, shifts, strict=True))

    def _input_box(self, box: Box) -> Box:
        return self.core.reads(self._core_box(box))[0] if self.core else box

    def reads(self, box: Box) -> tuple[Box, ...]:
        box = self.frame_box(box)
        return tuple(
            read.value.desc.aligned(tuple(axis.span(within) for axis in read.map))
            for whole, within in ((self.before, self._input_box(box)), (self.after, box))
            for read in reads(whole)
        )

    def table_bytes(self, box: Box) -> int:
        return self.core.table_bytes(self.frame_box(box)) if self.core else 0

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        count = len(self.sources)
        box = self.frame_box(regions[count].box)
        if flat := self._flattened(regions, box):
            return flat[0].launches(flat[1], tuning)
        rows = 0
        if self.reduction:
            rows = max(min(tuning.reduced_rows, _TAPS_PER_INVOCATION // self._reduction_taps), 1)
        name, lanes, settings, invocations, work, table = self._core_launch(
            box, replace(tuning, row_limit=rows, fusing=True)
        )
        encoder = self._encode(
            regions, box, lanes, settings["COLUMNS"] * settings.get("FACTOR_W", 1)
        )
        channels = as_ncdhw(box, self.frame.batched, range(1))[1]
        across = ceil_div(len(channels), self._segment if self.reduction else lanes)
        header = encoder.table((across, len(channels), self._segment, channels.start))
        own = {
            "ROWS": rows or 1,
            "REDUCES": 1 + (self.reduction.kind == "argmax") if self.reduction else 0,
            "REDUCED_TYPE": encoding.type_id(self.after.dtype) if self.reduction else 0,
            "CHANNELS_INNER": self.frame.layout == "channels_last",
        }
        # An input that is not read still needs something of its kind.
        bound = {f"input{slot}": min(slot, count - 1) for slot in range(encoding.INPUTS) if count}
        bound |= dict(zip(("result", "dst_index"), range(count, len(regions)), strict=False))
        work *= 1 + count + (self._segment // lanes if self.reduction else 0)
        merged = {**settings, **own, **encoder.constants}
        return [
            launch(
                f"{name}_fused", lanes, regions, bound, merged, invocations, work, header + table
            )
        ]

    def _core_launch(
        self, box: Box, tuning: Tuning
    ) -> tuple[str, int, dict[str, Any], int, int, bytes]:
        """The kernel and the grid that the core would take on tensors of its own."""
        frame = self.frame.in_buffer()
        if self.reduction:  # A work item for each segment.
            axis, width = frame.channel_axis, 4 if frame.is_packed else 1
            box = (
                *box[:axis],
                range(ceil_div(len(box[axis]), self._segment) * width),
                *box[axis + 1 :],
            )
        if not self.core:
            n, c, *sizes = as_ncdhw(tuple(map(len, box)), frame.batched, 1)
            desc = TensorDesc(
                (n, c, *sizes[len(box) < 4 + frame.batched :]), INT32, frame.layout, True
            )
            axes = tuple(map(identity, desc.shape[2:]))
            grid = Grid(axes, [Region(desc, desc.whole)], tuning)
            settings, invocations, work = grid.sized(grid.tile("nearest"), 1)
            return "map", grid.lanes, settings | _NO_CORE, invocations, work, b""
        boxes = self._input_box(box), *[self._core_box(box)] * len(self.results)
        values = self.core.sources[0], *self.core.results
        regions = [
            Region(frame._replace(dtype=value.desc.dtype).of(held), held)
            for value, held in zip(values, boxes, strict=True)
        ]
        ((kernel, _, _, invocations, work, table, settings, _),) = self.core.launches(
            regions, tuning
        )
        return kernel.name, kernel.variant.lanes, settings, invocations, work, table

    def _encode(self, regions: Sequence[Region], box: Box, lanes: int, run: int) -> Encoder:
        encoder, slot = Encoder(len(box), self.frame.batched), 0
        columns, channels = Lanes(encoding.COLUMNS, run % 4 == 0), Lanes(encoding.CHANNELS, True)
        for name, whole, within, quads in (
            ("BEFORE", self.before, self._input_box(box), columns._replace(aligned=True)),
            ("AFTER", self.after, box, columns),
        ):
            slots = {read: slot + n for n, read in enumerate(reads(whole))}
            for read, n in slots.items():
                encoder.map(n, read.map, within, regions[n], channels if lanes == 4 else quads)
            encoder.program(name, whole, slots, within)
            slot += len(slots)
        encoder.program("LAST", self.reduction and self.reduction.last, {}, box)
        if self.reduction:
            axis, size = self.frame.channel_axis, self._segment
            segments = range(box[axis].start // size, ceil_div(box[axis].stop, size))
            box = (*box[:axis], segments, *box[axis + 1 :])
        written = channels if lanes == 4 and not self.reduction else columns
        encoder.map(encoding.INPUTS, self.target, box, regions[slot], written)
        return encoder

    def _flattened(self, regions: Sequence[Region], box: Box) -> tuple[Fused, list[Region]] | None:
        """Tensors that all lie alike, as one row, which moves in fours whatever their shape."""
        desc, whole = regions[-1].desc, identity_map(len(box))
        if self.core or not self.fills_result or desc.is_packed or len(box) == 0:
            return None
        is_ragged = desc.shape[desc.order[-1]] % 4 or len(box) == 1
        alike = all(
            r.box == box and r.desc.order == desc.order and not r.desc.is_packed for r in regions
        )
        plain = all(read.map == whole for read in self.inputs) and Inside not in map(
            type, terms(self.after)
        )
        if not (is_ragged and alike and plain) or desc.shape[:-1] == (1,):
            return None
        row = TensorDesc((1, math.prod(desc.shape)), desc.dtype, "planar", False)
        flat = {read: Read.whole(Value(row._replace(dtype=read.dtype))) for read in self.inputs}
        after = rewritten(self.after, lambda leaf: flat[leaf] if isinstance(leaf, Read) else leaf)
        stage = Fused.of((Value(row),), row, after, identity_map(2))
        return stage, [Region(value.desc, row.whole) for value in (*stage.sources, *stage.results)]
