"""The stages of backward passes whose terms land where the data says: see `lib/scatter.glsl`."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar

from vkops.compiler import boxes
from vkops.compiler.descs import Box
from vkops.compiler.stages import RESULTS, Extremes, PlaneStage, Stage


@dataclass(frozen=True, eq=False)
class Scattering(PlaneStage):
    """A pass that scatters a gradient. The first finds each sum's peak, and the second adds.

    Its sources are the gradient, the grid, boxes or indices that steer it, and in the second pass
    the peaks.
    """

    rank: int
    resumes: bool = field(default=False, kw_only=True)
    reads_whole_planes: ClassVar[bool] = True

    @abstractmethod
    def steering_box(self, gradient: Box) -> Box:
        """Return the box of the steering source that this box of the gradient needs."""

    @property
    def adds(self) -> bool:
        return len(self.sources) == 3

    def resumed(self) -> Stage:
        return replace(self, resumes=True)

    def gradient_box(self, box: Box) -> Box:
        return *box[: -self.rank], *self.sources[0].desc.whole[-self.rank :]

    def gradient_parts(self, gradient: Box, room: int) -> Iterator[Box]:
        # What steers a sample may be six times its size.
        return boxes.pieces(self.sources[0].desc, gradient, room // 2, len(gradient) - self.rank)

    def reads(self, box: Box) -> tuple[Box, ...]:
        gradient = self.gradient_box(box)
        return (gradient, self.steering_box(gradient), box)[: len(self.sources)]

    def cut_axis(self, box: Box, large: set[int]) -> int | None:
        axis = self.between_planes(box, range(len(box) - self.rank))
        return super().cut_axis(box, large) if axis is None and RESULTS in large else axis

    def rounds(self, box: Box, room: int, extremes: Extremes) -> Iterator[tuple[Box, ...]]:
        gradient = self.gradient_box(box)
        can_cut = self.cut_axis(box, {0}) is None
        for part in self.gradient_parts(gradient, room) if can_cut else [gradient]:
            yield (part, self.steering_box(part), box)[: len(self.sources)]


@dataclass(frozen=True, eq=False)
class Dequantize(Stage):
    """A stage that turns the integer sums into floats."""

    kind, is_elementwise = "dequantize", True

    def reads(self, box: Box) -> tuple[Box, ...]:
        return box, box
