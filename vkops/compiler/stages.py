"""A program is a list of stages. A stage can compute any box of its results."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from vkops import dtypes
from vkops.compiler import boxes
from vkops.compiler.axes import Axis
from vkops.compiler.descs import Box, Region, TensorDesc

TABLE = -1  # This stands for a stage's table, in place of an operand's position.
RESULTS = -2  # This stands for a stage's results in the same way.


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a program."""

    desc: TensorDesc


# Such a function gives the range from the least to the greatest integer in a box of a value.
Extremes = Callable[[Value, Box], range]


@dataclass(frozen=True, eq=False)
class Stage(ABC):
    """One step of a program, which computes its results from its sources."""

    sources: tuple[Value, ...]
    results: tuple[Value, ...]

    @abstractmethod
    def reads(self, box: Box) -> tuple[Box, ...]:
        """Return the box of each source that this box of the results needs."""

    @property
    @abstractmethod
    def kind(self) -> str:
        """The name of this stage's row in the table of schedules."""

    def parameters(self, regions: Sequence[Region]) -> dict[str, Any]:
        """Return what the stage computes, as settings under the names that its shaders use.

        `regions` says where its sources and results are held.
        """
        return {}

    @property
    def is_divisible(self) -> bool:
        """Whether it can be split. If not, its operator has made it fit the device whole."""
        return True

    @property
    def label(self) -> str:
        return self.kind

    @property
    def form(self) -> str:
        """A word for whatever decides which schedule is fastest, beside the operands' classes."""
        return self.label

    def table_bytes(self, box: Box) -> int:
        """Return the size of the table that this box of the results needs."""
        return 0

    # The rest says how a stage is split.

    @property
    def is_elementwise(self) -> bool:
        """Whether it works element by element, and so is best cut as its source's stage is."""
        return False

    @property
    def has_halo(self) -> bool:
        """Whether a thin box of it reads far more than its share, so that cubes are better."""
        return False

    def covering(self, box: Box) -> Box:
        """Return the least box around this one that the stage can compute."""
        return box

    def cut_axis(self, box: Box, large: set[int]) -> int | None:
        """Return the axis along which to halve a box, or None if it should not be cut.

        `large` has what is too large for this box: positions of sources, `RESULTS` or `TABLE`.
        """
        return boxes.slowest_axis(self.results[0].desc, box)

    def rounds(self, box: Box, room: int, extremes: Extremes) -> Iterator[tuple[Box, ...]]:
        """Yield the sources' boxes for each run that this box of the results takes.

        There are several runs if a source is larger than `room`, and can come in parts.
        """
        yield self.reads(box)

    def resumed(self) -> Stage:
        """Return the stage to run in the rounds after the first."""
        return self

    @property
    def index_source(self) -> Value | None:
        """A small source whose values would narrow `reads`, if there is one."""
        return None

    def with_indices(self, values: dtypes.Array) -> Stage:
        """Return the stage as it is once the values of its `index_source` are known."""
        return self


@dataclass(frozen=True, eq=False)
class AxesStage(Stage):
    """A stage in which planes pass through and each spatial axis has windows."""

    axes: tuple[Axis, ...]

    @property
    def fuses(self) -> bool:
        """Whether other steps can be folded into its reads and stores."""
        return False

    @property
    def form(self) -> str:
        """The label, and each axis's taps and scale to a power of two. A whole factor adds x."""
        words = [self.label]
        for axis in self.axes:
            scale = round(math.log2(max(axis.size_out, 1) / max(axis.size_in, 1)))
            is_whole = scale > 0 and axis.size_out % axis.size_in == 0
            words.append(f"{1 << max(axis.width - 1, 0).bit_length()}t{scale:+}{'x' * is_whole}")
        return ":".join(words)

    def reads(self, box: Box) -> tuple[Box, ...]:
        rank = len(self.axes)
        spans = (axis.span(outputs) for axis, outputs in zip(self.axes, box[-rank:], strict=True))
        return ((*box[:-rank], *spans),) * len(self.sources)

    def cut_axis(self, box: Box, large: set[int]) -> int | None:
        """If the table is too large, cut a spatial axis. Cutting N or C does not shrink it."""
        longest = max(range(len(box) - len(self.axes), len(box)), key=lambda a: len(box[a]))
        is_long = TABLE in large and len(box[longest]) > 1
        return longest if is_long else super().cut_axis(box, large)


@dataclass(frozen=True, eq=False)
class IndexedStage(AxesStage):
    """A stage in which any output may read any part of the first source's plane.

    A plane that is too large can be given in parts.
    """

    resumes: bool = field(default=False, kw_only=True)

    def resumed(self) -> Stage:
        return replace(self, resumes=True)

    def reads(self, box: Box) -> tuple[Box, ...]:
        planes = box[: -len(self.axes)]
        return ((*planes, *(range(axis.size_in) for axis in self.axes)), box)[: len(self.sources)]

    def cut_axis(self, box: Box, large: set[int]) -> int | None:
        is_one_image = self.results[0].desc.is_one_image(box, len(self.axes))
        return None if large == {0} and is_one_image else super().cut_axis(box, large)

    @abstractmethod
    def may_meet(self, part: Box, box: Box, extremes: Extremes) -> bool:
        """Return whether any index joins this part of the first source to this box of results."""

    def rounds(self, box: Box, room: int, extremes: Extremes) -> Iterator[tuple[Box, ...]]:
        plane, *others = self.reads(box)
        parts = list(boxes.pieces(self.sources[0].desc, plane, room, len(box) - len(self.axes)))
        met = [part for part in parts if len(parts) == 1 or self.may_meet(part, box, extremes)]
        # At least one round has to run, to start the result.
        return ((part, *others) for part in met or parts[:1])


@dataclass(frozen=True, eq=False)
class PlaneStage(Stage):
    """A stage whose results are cut between planes first."""

    def between_planes(self, box: Box, axes: Sequence[int]) -> int | None:
        return next((a for a in axes if len(box[a]) > self.results[0].desc.grain(a)), None)


class Program(NamedTuple):
    """A list of stages in the order that they run, with its inputs and outputs."""

    stages: tuple[Stage, ...]
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]

    def reads(self, wanted: Mapping[Value, Box]) -> dict[Value, Box]:
        """Return the least box of each value that holds all that these boxes need of it."""
        found = dict(wanted)
        for stage in reversed(self.stages):
            if needed := [found[value] for value in stage.results if value in found]:
                box = stage.covering(boxes.hull(*needed))
                found |= dict.fromkeys(stage.results, box)
                for value, read in zip(stage.sources, stage.reads(box), strict=True):
                    if all(read):
                        found[value] = boxes.hull(read, found.get(value, read))
        return found

    def pruned(self) -> Program:
        """Return the program with only the stages that its outputs need."""
        needed, kept = set(self.outputs), []
        for stage in reversed(self.stages):
            if needed.intersection(stage.results):
                needed.update(stage.sources)
                kept.append(stage)
        return self._replace(stages=tuple(reversed(kept)))
