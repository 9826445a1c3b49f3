"""Joining tensors along an axis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from vkops.compiler.descs import Box, Region
from vkops.compiler.fused import Fused
from vkops.compiler.stages import TABLE, Launch, Program, Stage
from vkops.compiler.tuning import Tuning


@dataclass(frozen=True, eq=False)
class Concat(Stage):
    """Each part copies one source into its place."""

    parts: tuple[Fused, ...]

    def reads(self, box: Box) -> tuple[Box, ...]:
        boxes = ((part, part.frame_box(box)) for part in self.parts)
        return tuple(part.reads(box)[0] if all(within) else within for part, within in boxes)

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        found: list[Launch] = []
        for position, part in enumerate(self.parts):
            if all(part.frame_box(regions[-1].box)):
                (launch,) = part.launches([regions[position], regions[-1]], tuning)
                places = {0: position, 1: len(self.parts), TABLE: TABLE}
                found.append(
                    launch._replace(
                        operands=tuple(places[n] for n in launch.operands), joins=bool(found)
                    )
                )
        return found


def in_parts(program: Program) -> Program:
    """With a stage for each part. Several stages then write one value, which cannot be split."""
    parts = (stage.parts if isinstance(stage, Concat) else (stage,) for stage in program.stages)
    return program._replace(stages=tuple(stage for some in parts for stage in some))
