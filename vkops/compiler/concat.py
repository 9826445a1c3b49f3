"""Joining tensors along an axis."""

from __future__ import annotations

from dataclasses import dataclass

from vkops.compiler.descs import Box
from vkops.compiler.fused import Fused
from vkops.compiler.stages import Program, Stage


@dataclass(frozen=True, eq=False)
class Concat(Stage):
    """A stage that joins its sources. Each of its parts copies one source into its place."""

    parts: tuple[Fused, ...]
    kind, label = "map", "concat"

    def reads(self, box: Box) -> tuple[Box, ...]:
        boxes = ((part, part.domain_box(box)) for part in self.parts)
        return tuple(part.reads(box)[0] if all(within) else within for part, within in boxes)


def in_parts(program: Program) -> Program:
    """Return the program with a stage for each part of each join.

    Several stages then write one value, so the program cannot be split.
    """
    parts = (stage.parts if isinstance(stage, Concat) else (stage,) for stage in program.stages)
    return program._replace(stages=tuple(stage for some in parts for stage in some))
