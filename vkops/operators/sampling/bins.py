"""Where `roi_align` samples, and the stages that do so."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vkops.compiler import boxes
from vkops.compiler.descs import Box, Region, ceil_div
from vkops.compiler.stages import RESULTS, Extremes, Launch
from vkops.compiler.tuning import Tuning
from vkops.dtypes import Array, Shape
from vkops.operators.common.planes import Planes, PlaneStage
from vkops.operators.common.scatter import Scattering
from vkops.operators.sampling.coordinates import tamed

_BLOCK_SIDE = 112  # Samples. See the note on loops in `compiler/grids.py`.
_STEPS = 4  # Groups of channels that share an invocation's coordinates.


class Bins(NamedTuple):
    input: Shape
    size: Shape
    scale: float
    ratio: int  # 0 where each box decides.
    aligned: bool

    def blocks(self) -> list[Shape]:
        """Over eight samples are at least 8/9 of a pixel apart, and those outside are skipped."""
        most = (self.ratio or size * 9 // 8 + 12 for size in self.input[2:])
        return list(itertools.product([0], *(range(0, n, _BLOCK_SIDE) for n in most)))

    def weights(self, box: Array, axis: int) -> tuple[Array, Array, float]:
        """What each bin takes from each row or column, whether it reads it, and its samples."""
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

    def launches(
        self,
        name: str,
        grid: Planes,
        regions: Sequence[Region],
        bound: dict[str, int],
        input: Box,
        count: int,
        flags: Sequence[dict[str, Any]],
    ) -> list[Launch]:
        """`flags` has the settings for each block."""
        steps = min(grid.groups, _STEPS)
        settings = {
            "STEPS": steps,
            "ALIGNED": self.aligned,
            "scale": self.scale,
            "ratio": self.ratio,
            "images": len(input[0]),
            "side": _BLOCK_SIDE,
            "plane": (self.input[0], *self.input[2:]),
            "origin": (input[0].start, input[2].start, input[3].start),
        }
        # A box that covers the input is taken as the worst.
        samples = self.ratio**2 or ceil_div(math.prod(self.input[2:]), math.prod(self.size))
        taps = 4 * min(samples, _BLOCK_SIDE**2)
        sizes = count * math.prod(self.size), ceil_div(grid.groups, steps), taps
        return [
            grid.launch(name, regions, bound, *sizes, settings | own | {"block": block})
            for block, own in zip(self.blocks(), flags, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class Aligning(PlaneStage):
    """It is cut between channels first, which no two parts share. Images come in rounds."""

    bins: Bins
    label = "roi_align"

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

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        (like, src), dst = regions[0], regions[-1].box
        grid, bound = Planes(like, src, dst, 2, tuning), {"src": 0, "boxes": 1, "dst": 2}
        flags = [{"RESUMES": any(block)} for block in self.bins.blocks()]
        return self.bins.launches("roi_align", grid, regions, bound, src, len(dst[0]), flags)


@dataclass(frozen=True, eq=False)
class BinScattering(Scattering):
    """Boxes come in rounds."""

    bins: Bins
    label = "roi_scatter"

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

    def scatters(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        (like, src), dst = regions[0], regions[-1].box
        grid, bound = Planes(like, src, dst, 2, tuning), self.bound("boxes")
        flags = [{"ADDS": self.adds}] * len(self.bins.blocks())
        return self.bins.launches("roi_scatter", grid, regions, bound, dst, len(src[0]), flags)
