"""Stages whose values decide what they read: a table's rows, and the best along an axis."""

from __future__ import annotations

from dataclasses import dataclass

from vkops.compiler.descs import Box
from vkops.compiler.stages import Stage


@dataclass(frozen=True, eq=False)
class Lookup(Stage):
    """A look-up of a table's rows by indices. Both are planar, and it takes the table whole."""

    kind = "lookup"

    @property
    def _rank(self) -> int:
        return len(self.sources[1].desc.shape)

    def covering(self, box: Box) -> Box:
        return (*box[: self._rank], *self.results[0].desc.whole[self._rank :])

    def reads(self, box: Box) -> tuple[Box, ...]:
        return self.sources[0].desc.whole, box[: self._rank]

    def cut_axis(self, box: Box, large: set[int]) -> int | None:
        return None if large == {0} else super().cut_axis(box, large)


@dataclass(frozen=True, eq=False)
class Ranking(Stage):
    """One round of sorting the best values along an axis, with their indices. All are planar.

    A second source names the groups of elements that are candidates, and the rest go unread. The
    candidates are in sorted runs. Each `fan` of those becomes one, which keeps only its best.
    """

    axis: int
    group: int
    run: int
    fan: int
    merged_run: int
    kind = "rank"

    def _along(self, box: Box, size: int) -> Box:
        return (*box[: self.axis], range(size), *box[self.axis + 1 :])

    def covering(self, box: Box) -> Box:
        return self._along(box, self.results[0].desc.shape[self.axis])

    def reads(self, box: Box) -> tuple[Box, ...]:
        return tuple(self._along(box, source.desc.shape[self.axis]) for source in self.sources)

    def cut_axis(self, box: Box, large: set[int]) -> int | None:
        return next((a for a, part in enumerate(box) if a != self.axis and len(part) > 1), None)
