"""Average and max pooling: which passes."""

from __future__ import annotations

from typing import cast

from vkops.compiler.axes import Axis
from vkops.compiler.builder import Builder, Values
from vkops.compiler.passes import Axes, cascade, in_turn, passes, taps_of
from vkops.compiler.windows import Fixed
from vkops.dtypes import FLOAT32, INT32
from vkops.operators.common.pooling import (
    TEAM,
    TILED_SIDE,
    TILED_TAPS,
    Pooling,
    TeamPooling,
    can_tile,
)
from vkops.operators.common.separable import Descs, Separable

_CASCADE_TAPS = 24  # About what a cascade costs for each input.
_TEAM_TAPS = 2048


def _slides_far(axis: Axis) -> bool:
    if not isinstance(axis, Fixed) or axis.dilation > 1:
        return False
    return axis.size_out * axis.width > _CASCADE_TAPS * (axis.size_in + axis.padding)


def _suits_teams(axes: Axes) -> bool:
    """Large windows that hardly overlap, as global and adaptive pooling have."""
    is_sparse = all(a.step == 1 and a.size_out * a.width <= 2 * a.size_in for a in axes)
    return is_sparse and taps_of(axes) >= TEAM


def add_pooling(
    builder: Builder,
    spec: Separable,
    sources: Values,
    results: Descs,
    reducer: str,
    divisor: int = 1,
) -> Values:
    axes, is_gpu = spec.axes, builder.limits.kind != "software"
    kind: type[Pooling] = Pooling
    if any(axis.width == 0 for axis in axes) or can_tile(axes, reducer, is_gpu):
        steps = [axes]
    elif reducer != "average" and any(map(_slides_far, axes)):
        first = 4 if is_gpu else TILED_SIDE
        each = in_turn(axes, lambda a: cascade(cast("Fixed", a), first) if _slides_far(a) else [a])
        steps = [step for one in each for step in passes(one, TILED_TAPS)]
    elif is_gpu and _suits_teams(axes):
        kind, steps = TeamPooling, passes(axes, _TEAM_TAPS, most=_TEAM_TAPS)
    else:
        steps = passes(axes, 16 if is_gpu else TILED_TAPS)

    def add_pass(sources: Values, descs: Descs, axes: Axes) -> Values:
        return builder.add(
            kind, sources, descs, axes, reducer, divisor if descs is results else 1, is_gpu
        )

    partial_types = [FLOAT32] if reducer == "average" else [spec.dtype, INT32][: len(results)]
    return spec.in_passes(steps, sources, results, partial_types, add_pass)
