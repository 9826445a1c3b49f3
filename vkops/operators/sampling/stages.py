"""The stages of `grid_sample` and of its two gradients."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vkops.compiler import boxes
from vkops.compiler.descs import Box, Region, as_dhw, ceil_div
from vkops.compiler.stages import Extremes, Launch, Stage, Value
from vkops.compiler.tuning import Tuning
from vkops.dtypes import FLOAT32, Array, Shape
from vkops.errors import ArgumentError
from vkops.operators.common import numerics
from vkops.operators.common.planes import Planes, PlaneStage, corner_of
from vkops.operators.common.scatter import Scattering
from vkops.operators.sampling.affine_grid import AffinePoints, base_points
from vkops.operators.sampling.coordinates import TAPS, Rule

_SUMMED_GROUPS = 2048  # By one launch. See the note on loops in `compiler/grids.py`.


def _settings(rule: Rule, whole: Shape, held: Box) -> dict[str, Any]:
    return rule.settings | {"plane": as_dhw(whole[2:], 1), "origin": corner_of(held[2:])}


def _points(box: Box) -> Box:
    return box[0], *box[2:], range(len(box) - 2)


def _pixels(box: Box) -> int:
    return math.prod(map(len, _points(box)[:-1]))


@dataclass(frozen=True, eq=False)
class Sampling(PlaneStage):
    rule: Rule
    label = "grid_sample"

    def reads(self, box: Box) -> tuple[Box, ...]:
        return (*box[:2], *self.sources[0].desc.whole[2:]), _points(box)

    def cut_axis(self, box: Box, large: set[int]) -> int | None:
        axis = self.between_planes(box, (0, 1))
        return super().cut_axis(box, large) if axis is None and large != {0} else axis

    def _grid_settings(self, pixels: Box) -> dict[str, Any]:
        return {"AFFINE": False, "AFFINE_ALIGNED": False, "whole": (0,) * 3, "corner": (0,) * 3}

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        (like, src), dst = regions[0], regions[-1].box
        rank, pixels = len(dst) - 2, _pixels(dst)
        grid, taps = Planes(like, src, dst, rank, tuning), TAPS[self.rule.mode] ** rank
        settings = _settings(self.rule, self.sources[0].desc.shape, src)
        settings |= self._grid_settings(dst[2:])
        in_line = len(dst[-1]) if settings["AFFINE"] else pixels // len(dst[0])
        in_quads = tuning.reads_quads and like.layout == "planar" and in_line % 4 == 0 and taps <= 8
        settings["IN_QUADS"] = in_quads
        if in_quads:  # An invocation has four pixels, and the taps of them all.
            pixels, taps = pixels // 4, taps * 4
        bound, chunks = {"src": 0, "grid": 1, "dst": 2}, grid.chunks(pixels)
        return [grid.launch("grid_sample", regions, bound, pixels, chunks, taps, settings)]


@dataclass(frozen=True, eq=False)
class AffineSampling(Sampling):
    """Its second source is the matrices. Once it knows them, it reads only what it needs."""

    points: AffinePoints
    theta: Array | None = None
    label = "affine_sample"

    @property
    def steering(self) -> Value | None:
        return self.sources[1]

    def steered(self, values: Array) -> Stage:
        theta = numerics.decode(values, values.dtype).astype(float)
        if not (abs(theta) < 1 << 10).all():
            raise ArgumentError(
                f"affine_grid: theta holds {abs(theta).max()}, for an input that has to be split;"
                " give values below 1024"
            )
        return replace(self, theta=theta)

    def reads(self, box: Box) -> tuple[Box, ...]:
        (plane, _), (matrices,) = super().reads(box), self.points.reads(box)
        if self.theta is None:
            return plane, matrices
        pairs = zip(box[2:], self.results[0].desc.shape[2:], strict=True)
        ends = [base_points(np.array([r[0], r[-1]]), n, self.points.aligned) for r, n in pairs]
        theta = self.theta[box[0].start : box[0].stop]
        corners = theta @ np.array(list(itertools.product(*ends[::-1], [1]))).T
        precision = 2.0 ** (-20 if self.sources[1].desc.dtype == FLOAT32 else -7)
        errors = (abs(theta).sum(2).max(0) + 1) * precision
        bounds = corners.min((0, 2)), corners.max((0, 2)), errors, map(len, plane[:1:-1])
        return (*box[:2], *reversed(list(map(self.rule.span, *bounds)))), matrices

    def cut_axis(self, box: Box, large: set[int]) -> int | None:
        """Towards cubes, which a rotation does not spread out as it does slabs."""
        longest = max(range(2, len(box)), key=lambda axis: len(box[axis]))
        return self.between_planes(box, (0, 1, longest))

    def _grid_settings(self, pixels: Box) -> dict[str, Any]:
        return {"AFFINE": True, **self.points.settings(pixels)}


@dataclass(frozen=True, eq=False)
class GridScattering(Scattering):
    rule: Rule
    label = "grid_scatter"

    def steering_box(self, gradient: Box) -> Box:
        return _points(gradient)

    def scatters(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        (like, src), dst = regions[0], regions[-1].box
        grid, pixels = Planes(like, src, dst, self.rank, tuning), _pixels(src)
        settings = _settings(self.rule, self.results[0].desc.shape, dst) | {"ADDS": self.adds}
        sizes = pixels, grid.chunks(pixels), 4 * TAPS[self.rule.mode] ** self.rank
        return [grid.launch("grid_scatter", regions, self.bound("grid"), *sizes, settings)]


@dataclass(frozen=True, eq=False)
class Slopes(Stage):
    """The grid's gradient, in float32, from the input, the grid and the result's gradient."""

    rule: Rule
    label = "grid_slopes"

    def reads(self, box: Box) -> tuple[Box, ...]:
        _, channels, *plane = self.sources[0].desc.whole
        return (box[0], channels, *plane), box, (box[0], channels, *box[1:-1])

    def covering(self, box: Box) -> Box:
        return *box[:-1], self.results[0].desc.whole[-1]

    def cut_axis(self, box: Box, large: set[int]) -> int | None:
        """Channels come in rounds."""
        return super().cut_axis(box, large) if len(box[0]) > 1 or large - {0, 2} else None

    def rounds(self, box: Box, room: int, extremes: Extremes) -> Iterator[tuple[Box, ...]]:
        input, _, gradient = self.reads(box)
        descs = self.sources[0].desc, self.sources[2].desc

        def cut(part: Box) -> int | None:
            pair = part, (*part[:2], *gradient[2:])
            is_large = any(
                desc.of(held).nbytes > room for desc, held in zip(descs, pair, strict=True)
            )
            return 1 if is_large and len(part[1]) > descs[0].grain(1) else None

        for part in boxes.bisect(descs[0], input, cut):
            yield part, box, (*part[:2], *gradient[2:])

    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        (like, src), dst = regions[0], regions[2].box
        grid, taps = Planes(like, src, dst, len(src) - 2, tuning), TAPS[self.rule.mode]
        bound, found = {"src": 0, "grid": 1, "gradient": 2, "dst": 3}, []
        for block in range(ceil_div(grid.groups, _SUMMED_GROUPS)):
            first = block * _SUMMED_GROUPS
            settings = _settings(self.rule, self.sources[0].desc.shape, src) | {
                "channels": grid.channels,
                "first_group": first,
                "steps": min(grid.groups - first, _SUMMED_GROUPS),
                "resumes": bool(first or src[1].start),
            }
            sizes = _pixels(dst), 1, taps ** (len(src) - 2)
            found.append(grid.launch("grid_slopes", regions, bound, *sizes, settings))
        return found
