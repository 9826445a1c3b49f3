"""Where `roi_align` samples, and the stages that do so."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vkops.compiler import boxes
from vkops.compiler.descs import Box, Region
from vkops.compiler.scattering import Scattering
from vkops.compiler.stages import RESULTS, Extremes, PlaneStage
from vkops.dtypes import Array, Shape
from vkops.operators.sampling.coordinates import tamed


class Bins(NamedTuple):
    """The settings by which `roi_align` cuts boxes into bins and samples them."""

    input: Shape
    size: Shape
    scale: float
    ratio: int  # This is the samples along a bin's side, or 0 if each box's size decides.
    aligned: bool

    def weights(self, box: Array, axis: int) -> tuple[Array, Array, float]:
        """Return three things about one box along one axis.

        They are each bin's weight for each row or column, whether the bin reads that one, and the
        number of samples along a bin.
        """
        size, count = self.input[2 + axis], self.size[axis]
        low, high = tamed(tamed(box[2 - axis :: 2]) * np.float32(self.scale)) - np.float32(
            self.aligned / 2
        )
        step = (high - low if self.aligned else max(high - low, np.float32(1))) / np.float32(count)
        total = np.float32(self.ratio or np.ceil(step))
        starts = low + np.arange(count, dtype=np.float32)[:, None] * step
        skipped = (
            np.floor((-1 - starts) * total / step).clip(2) - 2
            if total > 8 and not self.ratio
            else 0 * starts
        )
        numbers = skipped + np.arange(
            self.ratio or min(float(total), 2 * size + 12), dtype=np.float32
        )
        positions = starts + (numbers + np.float32(0.5)) * step / total
        live = (positions >= -1) & (positions <= size) & (numbers < total)
        rows, inside = np.nonzero(live)[0], positions[live].clip(0, size - 1)
        weights, reads = np.zeros((count, size)), np.zeros((count, size), bool)
        for k, weight in enumerate((1 - inside % 1, inside % 1)):
            at = rows, np.minimum(inside.astype(np.int64) + k, size - 1)
            np.add.at(weights, at, weight)
            reads[at] = True
        return weights, reads, float(total)

    def parameters(self, input: Box) -> dict[str, Any]:
        return {
            "ALIGNED": self.aligned,
            "scale": self.scale,
            "ratio": self.ratio,
            "images": len(input[0]),
            "plane": (self.input[0], *self.input[2:]),
            "origin": (input[0].start, input[2].start, input[3].start),
        }


@dataclass(frozen=True, eq=False)
class Aligning(PlaneStage):
    """The stage of `roi_align`.

    It is cut between channels first, which no two parts share. It takes images in rounds.
    """

    bins: Bins
    kind = "roi_align"

    def reads(self, box: Box) -> tuple[Box, ...]:
        images, _, *plane = self.sources[0].desc.whole
        return (images, box[1], *plane), (box[0], range(5))

    def covering(self, box: Box) -> Box:
        return *box[:2], *self.results[0].desc.whole[2:]

    def cut_axis(self, box: Box, large: set[int]) -> int | None:
        return self.between_planes(box, (1,) if large == {0} else (1, 0))

    def rounds(self, box: Box, room: int, extremes: Extremes) -> Iterator[tuple[Box, ...]]:
        (input, rois), desc = self.reads(box), self.sources[0].desc

        def cut(part: Box) -> int | None:
            return 0 if len(part[0]) > 1 and desc.of(part).nbytes > room else None

        return ((part, rois) for part in boxes.bisect(desc, input, cut))

    def parameters(self, regions: Sequence[Region]) -> dict[str, Any]:
        return self.bins.parameters(regions[0].box)


@dataclass(frozen=True, eq=False)
class BinScattering(Scattering):
    """The stage of `roi_align`'s backward pass. It takes boxes in rounds."""

    bins: Bins
    kind = "roi_scatter"

    def gradient_box(self, box: Box) -> Box:
        rois, _, *bins = self.sources[0].desc.whole
        return rois, box[1], *bins

    def steering_box(self, gradient: Box) -> Box:
        return gradient[0], range(5)

    def gradient_parts(self, gradient: Box, room: int) -> Iterator[Box]:
        desc = self.sources[0].desc

        def cut(part: Box) -> int | None:
            return (
                0 if len(part[0]) > 1 and desc.of(part).nbytes + 20 * len(part[0]) > room else None
            )

        return boxes.bisect(desc, gradient, cut)

    def cut_axis(self, box: Box, large: set[int]) -> int | None:
        return self.between_planes(box, (1, 0, 2, 3) if RESULTS in large else (1,))

    def parameters(self, regions: Sequence[Region]) -> dict[str, Any]:
        return self.bins.parameters(regions[-1].box)
