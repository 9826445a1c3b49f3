"""One dispatch of several steps: pointwise ones, around at most one pooling or resampling."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from vkops.compiler import encoding
from vkops.compiler.descs import Box, TensorDesc, as_ncdhw, overlap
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
    terms,
)
from vkops.compiler.passes import taps_of
from vkops.compiler.stages import AxesStage, Stage, Value
from vkops.compiler.windowed import LargePooling
from vkops.runtime import manifest

SEGMENT = 1024  # One invocation reduces at most this many channels.
# One invocation's reduction reads at most this many taps: see the note on loops in
# `schedules/grid.py`.
REDUCED_TAPS = 8192


# "ranked" gives an int64 that sorts as the maximum does, with its index inverted in the low half.
Kind = Literal["amax", "argmax", "ranked"]


class Reduction(NamedTuple):
    """A reduction over the domain's channels, with a result for each segment of them."""

    kind: Kind
    last: Expression  # This expression is applied to the reduced value.
    segment: int = SEGMENT


@dataclass(frozen=True, eq=False)
class Fused(Stage):
    """A stage of pointwise steps around at most one core, which is a pooling or a resampling.

    Its kernel runs over a domain, which is the core's result if there is a core.
    """

    domain: TensorDesc
    after: Expression  # This is the value at each position of the domain.
    target: IndexMap  # It says where in the first result each position of the domain goes.
    core: AxesStage | None = None  # The core's own sources and results are not read or written.
    before: Expression | None = None  # This is the core's input.
    corner: tuple[int, ...] = ()  # The domain starts here along each of the core's axes.
    reduction: Reduction | None = None

    @classmethod
    def of(
        cls,
        results: tuple[Value, ...],
        domain: TensorDesc,
        after: Expression,
        target: IndexMap,
        **rest: Any,
    ) -> Fused:
        return cls((), results, domain, after, target, **rest).changed()

    @classmethod
    def around(cls, core: AxesStage) -> Fused:
        """Return a fused stage that only runs `core`, so that other steps can be folded into it."""
        domain, corner = core.results[0].desc, (0,) * len(core.axes)
        whole, before = identity_map(len(domain.shape)), Read.whole(core.sources[0])
        return cls.of(
            core.results,
            domain,
            Previous(domain.dtype),
            whole,
            core=core,
            before=before,
            corner=corner,
        )

    def changed(self, **changes: Any) -> Fused:
        """Return a copy with these changes, and with one source for each of its reads."""
        stage = replace(self, **changes)
        return replace(stage, sources=tuple(read.value for read in stage.inputs))

    @property
    def kind(self) -> str:
        return self.core.kind if self.core else "reduce" if self.reduction else "map"

    @property
    def has_halo(self) -> bool:
        return bool(self.core and self.core.has_halo)

    @property
    def inputs(self) -> list[Read]:
        return reads(self.before) + reads(self.after)

    @property
    def fills_result(self) -> bool:
        """Whether the domain is the result, position for position."""
        same = self.domain.shape == self.results[0].desc.shape and not self.reduction
        return same and self.target == identity_map(len(self.target))

    @property
    def channels(self) -> int:
        return as_ncdhw(self.domain.shape, self.domain.batched, 1)[1]

    @property
    def fits(self) -> bool:
        """Whether one kernel can do all of this stage's steps."""
        return self._fits_registers and self._fits_storage and self._fits_loops

    @property
    def _programs(self) -> dict[str, Expression | None]:
        last = self.reduction.last if self.reduction else None
        return {"BEFORE": self.before, "AFTER": self.after, "LAST": last}

    @property
    def _fits_registers(self) -> bool:
        for name, whole in self._programs.items():
            kinds = list(map(type, terms(whole)))
            if kinds.count(Apply) > manifest.program_steps(name) or kinds.count(Inside) > 1:
                return False
        numbers = sum(isinstance(term, Number) for term in terms(*self._programs.values()))
        return len(self.sources) <= encoding.INPUTS and numbers <= encoding.NUMBERS

    @property
    def _fits_storage(self) -> bool:
        """Whether its storage suits a kernel.

        A kernel reads only textures or only buffers, and writes a texture whole.
        """
        are_textures = [source.desc.layout == "texture" for source in self.sources]
        if any(are_textures) and not (all(are_textures) and self.domain.is_packed):
            return False
        result = self.results[0].desc
        if result.layout != "texture":
            return True
        return self.domain.is_packed and self.fills_result and self.domain.batched == result.batched

    @property
    def _fits_loops(self) -> bool:
        if self.reduction and self.reduction_taps > REDUCED_TAPS:
            return False
        if self.reduction and isinstance(self.core, LargePooling):
            return False
        # A core would repeat a power's long code for each tap, and take seconds to compile.
        steps = terms(*self._programs.values()) if self.core else ()
        return not any(isinstance(step, Apply) and step.operation == "POWER" for step in steps)

    @property
    def segment(self) -> int:
        """The number of channels that one invocation reduces."""
        most = self.reduction.segment if self.reduction else SEGMENT
        return min(most, self.channels + -self.channels % (4 if self.domain.is_packed else 1))

    @property
    def reduction_taps(self) -> int:
        return self.segment * (taps_of(self.core.axes) if self.core else 1)

    def domain_box(self, box: Box) -> Box:
        """Return the part of the domain that this box of the result comes from."""
        found = list(self.domain.whole)
        for (axis, start, *_), held in zip(self.target, box, strict=True):
            if axis is not None:
                size = self.segment if self.reduction and axis == self.domain.channel_axis else 1
                found[axis] = range((held.start - start) * size, (held.stop - start) * size)
        return overlap(tuple(found), self.domain.whole)

    def core_box(self, box: Box) -> Box:
        """Return a box of the domain as a box of the core's result."""
        shifts = (0,) * (len(box) - len(self.corner)) + self.corner
        return tuple(range(r.start + n, r.stop + n) for r, n in zip(box, shifts, strict=True))

    def input_box(self, box: Box) -> Box:
        """Return the box of the core's input that a box of the domain reads."""
        return self.core.reads(self.core_box(box))[0] if self.core else box

    def reads(self, box: Box) -> tuple[Box, ...]:
        box = self.domain_box(box)
        return tuple(
            read.value.desc.aligned(tuple(axis.span(within) for axis in read.map))
            for whole, within in ((self.before, self.input_box(box)), (self.after, box))
            for read in reads(whole)
        )

    def table_bytes(self, box: Box) -> int:
        return self.core.table_bytes(self.domain_box(box)) if self.core else 0
