"""Backward passes whose terms land where the data says: the host's half of `lib/scatter.glsl`."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from vkops.compiler import boxes
from vkops.compiler.builder import Builder
from vkops.compiler.copying import fill
from vkops.compiler.descs import Box, Region, TensorDesc
from vkops.compiler.stages import RESULTS, Extremes, Launch, Stage, Value, launch
from vkops.compiler.tuning import Tuning
from vkops.dtypes import FLOAT32, INT32, INT64
from vkops.operators.common.planes import PlaneStage, check_plane


@dataclass(frozen=True, eq=False)
class Scattering(PlaneStage):
    """Its sources are a gradient, what steers that, and in the second pass the peaks."""

    rank: int
    resumes: bool = field(default=False, kw_only=True)
    reads_whole_planes: ClassVar[bool] = True

    @abstractmethod
    def steering_box(self, gradient: Box) -> Box: ...

    @abstractmethod
    def scatters(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]: ...

    @property
    def adds(self) -> bool:
        return len(self.sources) == 3

    def resumed(self) -> Stage:
        return replace(self, resumes=True)

    def bound(self, steering: str) -> dict[str, int]:
        return {"src": 0, steering: 1, "peaks": 2 * self.adds, "dst": len(self.sources)}

    def gradient_box(self, box: Box) -> Box:
        return *box[: -self.rank], *self.sources[0].desc.whole[-self.rank :]

    def gradient_parts(self, gradient: Box, room: int) -> Iterator[Box]:
        # What steers a sample may be six times its size.
        return boxes.tiles(self.sources[0].desc, gradient, room // 2, len(gradient) - self.rank)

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

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        return [fill(regions, 0, tuning)] * (not self.resumes) + self.scatters(regions, tuning)


@dataclass(frozen=True, eq=False)
class _Settle(Stage):
    is_elementwise = True

    def reads(self, box: Box) -> tuple[Box, ...]:
        return box, box

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        desc = regions[-1].desc
        quads, rest = divmod(desc.nbytes // desc.dtype.itemsize, 4)
        workgroup = tuning.tiles["copy/4"].workgroup
        settings = {"WORKGROUP": workgroup, "EXACT_DIVISION": True, "quads": quads}
        bound = {"src": 0, "peaks": 1, "dst": 2}
        return [launch("settle", 4, regions, bound, settings, quads + rest, 12)]


def scattered(
    builder: Builder,
    kind: type[Scattering],
    sources: tuple[Value, Value],
    result: TensorDesc,
    rank: int,
    *details: Any,
) -> Value:
    """`result` is a buffer of the gradient's layout."""
    if not sources[0].desc.nbytes:
        return builder.zeros(result)
    if kind.reads_whole_planes:  # Only a limit then keeps the time linear.
        check_plane(result.shape[-rank:], FLOAT32, builder.limits.binding_bytes)
    peaks = builder.add(kind, sources, [result._replace(dtype=INT32)], rank, *details)
    sums = builder.add(kind, sources + peaks, [result._replace(dtype=INT64)], rank, *details)
    return builder.add(_Settle, sums + peaks, [result])[0]
