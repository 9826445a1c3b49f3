"""A checked fractional max pooling, and its backward pass."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkops.calls.spec import Operand, Spec
from vkops.compiler.axes import Anywhere, Sliding, transposed
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import Box, Region, TensorDesc, as_dhw, corner_of
from vkops.compiler.encoding import type_id
from vkops.compiler.stages import Stage, Value
from vkops.dtypes import FLOAT32, FLOAT64, INT64, Array, DType, Shape, arange
from vkops.errors import ArgumentError
from vkops.operators.common import indices, numerics, planes
from vkops.operators.maximum.gradient import MaxGradient
from vkops.operators.sampling.coordinates import tamed

_LARGEST_WINDOW = 1 << 13  # See the note on loops in `schedules/grid.py`.
_LONGEST_SIDE = 1 << 23  # Windows are placed in float32.


@dataclass(frozen=True, eq=False)
class _Pooling(Stage):
    spec: Fractional
    kind = "fractional"

    def reads(self, box: Box) -> tuple[Box, ...]:
        return self.spec.reads(box)

    def parameters(self, regions: Sequence[Region]) -> dict[str, Any]:
        rank = len(self.spec.window)
        return {
            "TYPE": type_id(self.spec.dtype),
            "INDICES": len(self.results) > 1,
            "plane": as_dhw(self.sources[0].desc.shape[-rank:], 1),
            "origin": corner_of(regions[0].box[-rank:]),
            "whole": as_dhw(self.results[0].desc.shape[-rank:], 1),
            "corner": corner_of(regions[-1].box[-rank:]),
            "window": as_dhw(self.spec.window, 1),
        }


@dataclass(frozen=True)
class _Near(Sliding):
    """An axis whose windows hold each output's real window, whatever the random samples are."""

    kernel: int

    def windows(self, outputs: Array) -> tuple[Array, Array]:
        even = outputs * (self.size_in - self.kernel) // max(self.size_out - 1, 1)
        even = even if self.size_out > 1 else even + self.size_in - self.kernel
        error = 2 + (self.size_in >> 20)
        first = np.maximum(even - error, 0)
        return first, np.minimum(even + self.kernel + error, self.size_in) - first


@dataclass(frozen=True)
class Fractional(Spec):
    input: Shape
    window: Shape
    size: Shape
    dtype: DType
    samples: DType
    returns_indices: bool
    is_exact = True

    @property
    def planes(self) -> Shape:
        return self.input[: -len(self.size)]

    @property
    def shape(self) -> Shape:
        return *self.planes, *self.size

    @property
    def batched(self) -> bool:
        return len(self.planes) == 2

    @property
    def results(self) -> tuple[Operand, ...]:
        return Operand(self.shape, self.dtype), *[Operand(self.shape, INT64)] * self.returns_indices

    @property
    def plane_in(self) -> int:
        return math.prod(self.input[len(self.planes) :])

    def value_ranges(self, *operands: range | None) -> dict[int, range | None]:
        return {1: range(self.plane_in)}

    def check_limits(self) -> None:
        super().check_limits()
        indices.check_plane(self.plane_in * self.returns_indices)
        if (
            math.prod(self.window) > _LARGEST_WINDOW
            or max(self.input[-len(self.size) :]) > _LONGEST_SIDE
        ):
            raise ArgumentError(
                f"kernel_size={self.window} on {self.input} is past the limit of 2**13 cells in a"
                " window and 2**23 on a side",
                fix="pool in two steps",
            )

    def _span(self, axis: int, outputs: range) -> range:
        """Return the inputs along an axis that these outputs may read, whatever the samples are."""
        size, count = self.input[axis], self.size[axis]
        room, steps = size - self.window[axis], max(count - 1, 1)
        error = 2 + (size >> (16 if self.samples.itemsize >= 4 else 5))
        stop = size if outputs.stop == count else outputs[-1] * room // steps + size - room + error
        return range(max(outputs[0] * room // steps - error, 0), min(stop, size))

    def reads(self, box: Box) -> tuple[Box, ...]:
        rank = len(self.window)
        spans = (self._span(axis, box[axis]) for axis in range(-rank, 0))
        return (*box[:-rank], *spans), (range(1), *box[:-rank], range(rank))[-3:]

    def lower(self, builder: Builder, *operands: Value) -> Values:
        """Add one planar stage. Each channel has its own windows, so packing would gain nothing."""
        sources = tuple(planes.planar(builder, value) for value in operands)
        descs = [TensorDesc(*result, "planar", self.batched) for result in self.results]
        results = builder.add(_Pooling, sources, descs, self)
        return tuple(builder.relayout(value, operands[0].desc.layout) for value in results)

    def _starts(self, samples: Array, axis: int, dtype: DType) -> Array:
        """Return where each window starts along an axis, with each step rounded to `dtype`."""

        def rounded(x: Any) -> Array:
            if dtype == FLOAT64:
                return np.atleast_1d(np.asarray(x, dtype))
            exact = np.atleast_1d(np.asarray(x, np.float32))
            return numerics.decode(numerics.encode(exact, dtype), dtype).astype(np.float32)

        room, count = self.input[axis] - self.window[axis], self.size[axis]
        stride, u = rounded(rounded(room) / rounded(max(count - 1, 1))), tamed(samples)
        moved, offset = rounded(rounded(rounded(arange(count)) + u) * stride), rounded(u * stride)
        starts = (tamed(moved).astype(np.int64) - tamed(offset).astype(np.int64)).clip(0, room)
        starts[:, -1] = room
        return starts.reshape(
            len(u), *(n if a == axis else 1 for a, n in enumerate(self.size, -len(self.size)))
        )

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        (x, samples), rank = (
            (numerics.decode(v, v.dtype) for v in operands),
            len(self.size),
        )
        plane, dtype = self.input[-rank:], self.samples
        samples = samples.reshape(-1, rank, 1).astype(np.promote_types(samples.dtype, FLOAT32))[
            :, :: 1 if rank == 3 else -1
        ]
        starts = [self._starts(samples[:, a], a, dtype) for a in range(-rank, 0)]
        x, rows = x.reshape(-1, math.prod(plane)), arange(len(samples)).reshape(-1, *[1] * rank)
        chosen = first = np.ravel_multi_index(tuple(np.broadcast_arrays(*starts)), plane)
        for tap in itertools.product(*map(range, self.window)):
            at = first + np.ravel_multi_index(tap, plane)
            chosen = np.where(
                (x[rows, at] > x[rows, chosen]) | (x[rows, at] != x[rows, at]), at, chosen
            )
        values = numerics.encode(x[rows, chosen].reshape(self.shape), self.dtype)
        return (values, chosen.astype(np.int64).reshape(self.shape))[: len(self.results)]

    def transposed(self, dtype: DType) -> Spec:
        plane = self.input[len(self.planes) :]
        if dtype == FLOAT64:
            return MaxGradient(
                self.planes, transposed(tuple(map(_Near, plane, self.size, self.window))), dtype
            )
        axes = map(Anywhere, self.size, plane)
        return MaxGradient(self.planes, tuple(axes), dtype)
