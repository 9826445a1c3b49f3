"""The stages of `grid_sample` and of its two gradients."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vkops.compiler import boxes
from vkops.compiler.descs import Box, Region, as_dhw, corner_of
from vkops.compiler.scattering import Scattering
from vkops.compiler.stages import Extremes, PlaneStage, Stage, Value
from vkops.dtypes import FLOAT32, Array, Shape
from vkops.errors import Argument, ArgumentError
from vkops.operators.common import numerics
from vkops.operators.sampling.affine_grid import AffinePoints, base_points
from vkops.operators.sampling.coordinates import SamplingRule


def _settings(rule: SamplingRule, whole: Shape, held: Box) -> dict[str, Any]:
    return rule.settings | {"plane": as_dhw(whole[2:], 1), "origin": corner_of(held[2:])}


def _points(box: Box) -> Box:
    """Return the box of the grid that a box of the result reads."""
    return box[0], *box[2:], range(len(box) - 2)


@dataclass(frozen=True, eq=False)
class Sampling(PlaneStage):
    """The stage of `grid_sample`. Its sources are the input and the grid."""

    rule: SamplingRule
    kind = "grid_sample"

    def reads(self, box: Box) -> tuple[Box, ...]:
        return (*box[:2], *self.sources[0].desc.whole[2:]), _points(box)

    def cut_axis(self, box: Box, large: set[int]) -> int | None:
        axis = self.between_planes(box, (0, 1))
        return super().cut_axis(box, large) if axis is None and large != {0} else axis

    def _grid_settings(self, pixels: Box) -> dict[str, Any]:
        return {"AFFINE": False, "AFFINE_ALIGNED": False, "whole": (0,) * 3, "corner": (0,) * 3}

    def parameters(self, regions: Sequence[Region]) -> dict[str, Any]:
        settings = _settings(self.rule, self.sources[0].desc.shape, regions[0].box)
        return settings | self._grid_settings(regions[-1].box[2:])


@dataclass(frozen=True, eq=False)
class AffineSampling(Sampling):
    """A sampling stage whose second source holds matrices in place of a grid.

    Once it knows their values, it reads only the part of the input that it needs.
    """

    points: AffinePoints
    theta: Array | None = None
    label = "affine_sample"

    @property
    def index_source(self) -> Value | None:
        return self.sources[1]

    def with_indices(self, values: Array) -> Stage:
        theta = numerics.decode(values, values.dtype).astype(float)
        if not (abs(theta) < 1 << 10).all():
            raise ArgumentError(
                Argument("affine_grid: theta"),
                f" holds {abs(theta).max()}, for an input that has to be split",
                fix="give values below 1024",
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
        """Return the axis to cut.

        Parts tend to cubes, which a rotation spreads less than slices.
        """
        longest = max(range(2, len(box)), key=lambda axis: len(box[axis]))
        return self.between_planes(box, (0, 1, longest))

    def _grid_settings(self, pixels: Box) -> dict[str, Any]:
        return {"AFFINE": True, **self.points.settings(pixels)}


@dataclass(frozen=True, eq=False)
class GridScattering(Scattering):
    """The stage that computes the gradient of `grid_sample`'s input."""

    rule: SamplingRule
    kind = "grid_scatter"

    def steering_box(self, gradient: Box) -> Box:
        return _points(gradient)

    def parameters(self, regions: Sequence[Region]) -> dict[str, Any]:
        return _settings(self.rule, self.results[0].desc.shape, regions[-1].box)


@dataclass(frozen=True, eq=False)
class Slopes(Stage):
    """The stage that computes the grid's gradient, in float32.

    Its sources are the input, the grid and the result's gradient.
    """

    rule: SamplingRule
    kind = "grid_slopes"

    def reads(self, box: Box) -> tuple[Box, ...]:
        _, channels, *plane = self.sources[0].desc.whole
        return (box[0], channels, *plane), box, (box[0], channels, *box[1:-1])

    def covering(self, box: Box) -> Box:
        return *box[:-1], self.results[0].desc.whole[-1]

    def cut_axis(self, box: Box, large: set[int]) -> int | None:
        """Return the axis to cut, or None if taking the channels in rounds is enough."""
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

    def parameters(self, regions: Sequence[Region]) -> dict[str, Any]:
        return _settings(self.rule, self.sources[0].desc.shape, regions[0].box)
