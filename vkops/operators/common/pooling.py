"""Chooses the passes of average and max pooling, and adds them to a graph."""

from __future__ import annotations

from typing import cast

from vkops.compiler.axes import Axis
from vkops.compiler.builder import Builder, Values
from vkops.compiler.expressions import Number
from vkops.compiler.passes import Axes, cascade, in_turn, passes, taps_of
from vkops.compiler.plain import PlainMaximum
from vkops.compiler.sliding import SECTION, SlidingAverage, middle_axes
from vkops.compiler.stages import Value
from vkops.compiler.windowed import SMALL_SIDE, SMALL_TAPS, LargePooling, Pooling, is_small
from vkops.compiler.windows import Fixed, identity
from vkops.dtypes import FLOAT32, INT32, DType
from vkops.operators.common.separable import Descs, in_passes
from vkops.schedules.pool_tile import STAGED_POOL_TILE
from vkops.schedules.task import Task

_CASCADE_TAPS = 24  # A cascade costs about this many taps for each input.
_GPU_JOINT_TAPS, _LARGE_TAPS = 16, 32


def _slides_far(axis: Axis) -> bool:
    """Return whether windows overlap so much that a cascade is cheaper than direct pooling."""
    if not isinstance(axis, Fixed) or axis.dilation > 1:
        return False
    return axis.size_out * axis.width > _CASCADE_TAPS * (axis.size_in + axis.padding)


def _is_large(axes: Axes) -> bool:
    """Return whether windows are large and hardly overlap, as in global and adaptive pooling."""
    is_sparse = all(a.step == 1 and a.size_out * a.width <= 2 * a.size_in for a in axes)
    return is_sparse and taps_of(axes) >= _LARGE_TAPS


def _cascades(axes: Axes, first: int) -> list[Axes]:
    """Return passes that go axis by axis, with a cascade of small windows for each wide one."""
    each = in_turn(axes, lambda a: cascade(cast("Fixed", a), first) if _slides_far(a) else [a])
    return [step for one in each for step in passes(one, SMALL_TAPS)]


def add_plain_maxima(
    builder: Builder, axes: Axes, sources: Values, results: Descs, empty: Number, is_masked: bool
) -> Values:
    """Add the passes of a maximum of 8-byte elements, or of one that leaves out cells."""

    def add_pass(sources: Values, descs: Descs, axes: Axes) -> Values:
        return builder.add(PlainMaximum, sources, descs, axes, empty, is_masked)

    if any(axis.width == 0 for axis in axes):
        steps = [axes]
    else:
        steps = _cascades(axes, 4) if any(map(_slides_far, axes)) else passes(axes, SMALL_TAPS)
    return in_passes(steps, sources, results, [results[0].dtype, INT32][: len(results)], add_pass)


def _passes(builder: Builder, whole: Pooling) -> list[Axes]:
    """Return the axes of each pass that a pooling is done in."""
    axes, reducer, is_gpu = whole.axes, whole.reducer, builder.target.is_gpu
    if any(axis.width == 0 for axis in axes):
        return [axes]
    if is_small(axes, reducer):
        # Only a maximum has the same bits in one pass as in several, so only for a maximum may the
        # choice depend on the layout.
        is_wide = is_gpu and reducer == "maximum" and taps_of(axes) > SMALL_TAPS
        if is_wide and not STAGED_POOL_TILE.beats_passes(Task.of(whole, builder.target)):
            return in_turn(axes, lambda axis: [axis])
        return [axes]
    if reducer != "average" and any(map(_slides_far, axes)):
        return _cascades(axes, 4 if is_gpu else SMALL_SIDE)
    return passes(axes, _GPU_JOINT_TAPS if is_gpu else SMALL_TAPS)


def _add_passes(
    builder: Builder, axes: Axes, sources: Values, results: Descs, reducer: str, divisor: int
) -> Values:
    def add_pass(sources: Values, descs: Descs, axes: Axes) -> Values:
        is_large = builder.target.is_gpu and _is_large(axes) and not is_small(axes, reducer)
        kind = LargePooling if is_large else Pooling
        return builder.add(kind, sources, descs, axes, reducer, divisor if descs is results else 1)

    steps = _passes(builder, Pooling(sources, tuple(map(Value, results)), axes, reducer, 1))
    partial_types = [FLOAT32] if reducer == "average" else [results[0].dtype, INT32][: len(results)]
    return in_passes(steps, sources, results, partial_types, add_pass)


def _is_sliding_sum(axis: Axis) -> bool:
    """Return whether an average along this axis is wide enough for `SlidingAverage`."""
    fits = isinstance(axis, Fixed) and axis.size_in + 2 * axis.kernel < 1 << 31
    return fits and _slides_far(axis) and cast("Fixed", axis).kernel >= 2 * SECTION


def _average_along(
    builder: Builder, source: Value, position: int, axis: Axis, dtype: DType, divisor: int = 1
) -> Value:
    """Add the passes of a planar average along one axis, which counts from the end."""
    shape = list(source.desc.shape)
    axes = (axis, *map(identity, shape[len(shape) + position + 1 :]))
    shape[position] = axis.size_out
    desc = source.desc._replace(shape=tuple(shape), dtype=dtype)
    if not _is_sliding_sum(axis):
        return _add_passes(builder, axes, (source,), [desc], "average", divisor)[0]
    middle = source
    for part in middle_axes(cast("Fixed", axis)):
        middle = _average_along(builder, middle, position, part, FLOAT32)
    details = len(shape) + position, axis, divisor
    return builder.add(SlidingAverage, (source, source, middle), [desc], *details)[0]


def add_pooling(
    builder: Builder,
    axes: Axes,
    sources: Values,
    results: Descs,
    reducer: str,
    divisor: int = 1,
) -> Values:
    """Add the stages that pool the sources along these last axes."""
    if reducer != "average" or not any(map(_is_sliding_sum, axes)):
        return _add_passes(builder, axes, sources, results, reducer, divisor)
    value = builder.relayout(sources[0], "planar")
    *earlier, last = (n for n in range(-1, -len(axes) - 1, -1) if not axes[n].is_identity)
    for position in earlier:
        value = _average_along(builder, value, position, axes[position], FLOAT32)
    value = _average_along(builder, value, last, axes[last], results[0].dtype, divisor)
    return (builder.convert(value, results[0]),)
