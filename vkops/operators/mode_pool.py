"""Pooling of labels by majority: `mode_pool1d`, `mode_pool2d` and `mode_pool3d`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from vkops import dtypes
from vkops.calls.operator import Sample
from vkops.calls.spec import Operand, Spec
from vkops.compiler.builder import Builder, Values
from vkops.compiler.passes import taps_of
from vkops.compiler.stages import AxesStage
from vkops.dtypes import LABELS, Array, Shape, arange
from vkops.errors import Argument, ArgumentError
from vkops.operators.common import arguments as check, draws, windows
from vkops.operators.common.separable import Descs, Separable
from vkops.operators.common.spatial import Spatial
from vkops.operators.common.types import HostArray, Padding, Sizes, T

_MOST_CELLS = 512  # See the note on loops in `schedules/grid.py`.


@dataclass(frozen=True, eq=False)
class _Voting(AxesStage):
    kind = "mode"


@dataclass(frozen=True)
class _Mode(Separable):
    is_exact = True

    def check_limits(self) -> None:
        super().check_limits()
        if (cells := taps_of(self.axes)) > _MOST_CELLS:
            raise ArgumentError(
                Argument("kernel_size"),
                f" makes a window of {cells} cells, past the limit of {_MOST_CELLS}",
                fix="pool in two steps",
            )

    def stages(self, builder: Builder, sources: Values, results: Descs) -> Values:
        return builder.add(_Voting, sources, results, self.axes)

    def compute(self, values: Array, /, *_: Array) -> tuple[Array, ...]:
        spans = [axis.windows(arange(axis.size_out)) for axis in self.axes]
        taps = []
        for offsets in np.ndindex(*(axis.width for axis in self.axes)):
            at = [
                a.clamp(first + k)
                for a, (first, _), k in zip(self.axes, spans, offsets, strict=True)
            ]
            real = np.meshgrid(
                *(k < n for (_, n), k in zip(spans, offsets, strict=True)), indexing="ij"
            )
            cells: tuple[Any, ...] = (..., *np.ix_(*at))
            taps.append((values[cells], np.all(real, axis=0)))
        best, most = taps[0][0], np.zeros((), int)
        for cell, _is_real in taps:
            count = sum((cell == other) & is_real for other, is_real in taps)
            wins = count + (cell < best) > most
            best, most = np.where(wins, cell, best), np.where(wins, count, most)
        return (best,)


class _ModePool(Spatial):
    rank: int

    def describe(
        self,
        input: Operand,
        kernel_size: Sizes,
        stride: Sizes | None,
        padding: Padding,
        ceil_mode: bool,
    ) -> Spec:
        planes, sizes = check.split_shape(input.shape, self.rank)
        axes = windows.fixed_axes(sizes, kernel_size, stride, padding, 1, ceil_mode)
        return _Mode(planes, axes, dtypes.result_type(input.dtype, LABELS))

    def samples(self) -> list[Sample]:
        return [Sample(self.rank, LABELS, windows.WINDOW | {"ceil_mode": True})]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        return windows.draw_window(rng, tuple(min(n, 7) for n in sizes)) | draws.flags(
            rng, "ceil_mode"
        )

    def call_on(
        self, x: Array, options: dict[str, Any]
    ) -> tuple[tuple[Array, ...], dict[str, Any]]:
        """Return an input with only a few distinct labels, so that they repeat."""
        labels = x if x.dtype in LABELS else (1000 * x).astype(np.int32)
        drawn = np.random.default_rng(0).choice(labels.flat[:5], x.size)
        return (drawn.reshape(x.shape),), options

    def forward(
        self,
        input: T | HostArray,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        *,
        channel_axis: int | None = None,
        out: T | None = None,
    ) -> T:
        """Return the commonest label in each window, and of equally common ones the least.

        `input` is (N, C, H, W), (C, H, W) or (H, W). If its channels are elsewhere, as a
        photograph's are, `channel_axis` says where. It holds integers or bools, and the result has
        the same axes and type. A window may have up to 512 cells.

        `padding` is a number for both sides, a `(before, after)` pair for each axis, or "same",
        which gives `ceil(size / stride)` cells as Keras and ONNX do. Padding has no vote.
        `stride` defaults to `kernel_size`.

        >>> vkops.mode_pool2d(np.full((2, 2), 7), 2).item()
        7
        """
        return self.call((input,), (kernel_size, stride, padding, ceil_mode), out, channel_axis)


MODE_POOL = {rank: _ModePool(f"mode_pool{rank}d", rank) for rank in (1, 2, 3)}
mode_pool1d = MODE_POOL[1].public(MODE_POOL[1].forward)
mode_pool2d = MODE_POOL[2].public(MODE_POOL[2].forward)
mode_pool3d = MODE_POOL[3].public(MODE_POOL[3].forward)
