"""The host's half of `shaders/lib/maps.glsl` and `fused.glsl`: their constants and their table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vkops.compiler.descs import Box, Region, as_ncdhw, ceil_div
from vkops.compiler.expressions import (
    Apply,
    AxisMap,
    Expression,
    IndexMap,
    Inside,
    Number,
    Previous,
    Read,
    terms,
)
from vkops.dtypes import INT32, DType
from vkops.runtime import manifest

INPUTS, NUMBERS = 4, 8
CHANNELS, COLUMNS = 1, 4  # These are their places among N, C, D, H and W.
_ORIGINS_AT, _NUMBERS_AT, _BOUNDS_AT, _AXES_AT, _QUADS = 1, 3, 7, 13, 63
_PADS = {"replicate": 1, "reflect": 2, "circular": 3}
_INSIDE_REGISTER, _FIRST_STEP = 1 + INPUTS, 2 + INPUTS + NUMBERS
_FAR = 1 << 30


def type_id(dtype: DType) -> int:
    """Return the number by which `lib/pointwise.glsl` knows a type."""
    return manifest.format_of(dtype) | dtype.itemsize.bit_length() - 1 << 3


def _is_wide_cast(step: Apply) -> bool:
    """Return whether a step is a cast to or from a float, of values that float32 cannot hold."""
    types = step.arguments[0].dtype, step.dtype
    is_wide = 8 in (dtype.itemsize for dtype in types) or step.dtype == INT32 or "uint32" in types
    return step.operation == "CAST" and is_wide and any(t.kind not in "iub" for t in types)


class Lanes(NamedTuple):
    """The axis along which a kernel takes four elements together."""

    axis: int
    aligned: bool  # If so, each group of four starts at a multiple of four.


class Encoder:
    """A builder of the constants and the table for one launch of a twin.

    Positions in a shader count from the corner of the box that it computes.
    """

    def __init__(self, rank: int, batched: bool) -> None:
        self._domain_axes = as_ncdhw(tuple[int | None, ...](range(rank)), batched, None)
        self._table = np.zeros((_QUADS, 4), np.int64)
        self._numbers: list[Number] = []
        self.constants: dict[str, int] = {"NUMBERS": 0, "HAS_BOUNDS": False}
        for name in (*(f"INPUT{slot}" for slot in range(INPUTS)), "RESULT"):
            self.constants |= {f"{name}_{key}": 0 for key in ("MAP", "VECTOR", "READER", "PACKED")}

    def table(self, domain: Sequence[int]) -> bytes:
        self._table[0] = domain
        return self._table.astype(np.uint32).tobytes()

    def _followed(self, axis: AxisMap) -> int | None:
        """Return which of N, C, D, H and W of the domain a map follows along this axis, if any."""
        return None if axis.axis is None else self._domain_axes.index(axis.axis)

    def map(self, slot: int, index_map: IndexMap, box: Box, region: Region, lanes: Lanes) -> None:
        """Encode the map of an input, or of the result if `slot` is `INPUTS`.

        `box` is a box of the domain, and `region` is the part of the tensor that is bound.
        """
        desc, name = region.desc, "RESULT" if slot == INPUTS else f"INPUT{slot}"
        is_image = desc.layout == "texture"
        n, group, lane, *spatial = desc.strides(desc.batched)
        strides = [n, group if desc.is_packed else lane, *spatial]
        if is_image:  # These two strides then count the image's layers.
            _, channels, depth, _, _ = as_ncdhw(desc.shape, desc.batched, 1)
            strides[:2] = ceil_div(channels, 4) * depth, depth
        axes = as_ncdhw(index_map, desc.batched, AxisMap(None))
        held = as_ncdhw(region.box, desc.batched, range(1))
        origin, code, vector, others = 0, 0, 0, []
        for j, (axis, stride) in enumerate(zip(axes, strides, strict=True)):
            xs, followed, row = axis.along(box), self._followed(axis), _AXES_AT + slot * 10 + j * 2
            start, step = axis.start + axis.step * xs.start, axis.step if len(xs) > 1 else 1
            in_lanes = desc.is_packed and j == CHANNELS
            if axis.pad:
                self._table[row + 1, :3] = (
                    axis.pad.start - held[j].start,
                    axis.pad.step,
                    axis.pad.size,
                )
            else:
                start -= held[j].start
            if not (axis.pad or is_image or in_lanes):
                origin, stride, start, step = origin + start * stride, stride * step, 0, 1
            if followed == lanes.axis and not axis.pad and step == 1:
                if start % 4 == 0 if in_lanes else stride == 1 and not desc.is_packed:
                    is_last = in_lanes and start + len(xs) == len(held[j])  # The rest is padding.
                    vector = 1 if len(xs) % 4 == 0 or is_last else 2
            elif not desc.is_packed and (len(xs) > 1 or axis.pad):
                others.append(stride)
            self._table[row, :3] = start, step, stride
            pad, moves = _PADS[axis.pad.mode] if axis.pad else 0, (start, step) != (0, 1)
            code |= ((0 if followed is None else followed + 1) | pad << 3 | moves << 5) << j * 6
        self._table[_ORIGINS_AT + slot // 4, slot % 4] = origin
        is_aligned = lanes.aligned and not any(offset % 4 for offset in (origin, *others))
        vector = (vector if slot == INPUTS else min(vector, 1)) * is_aligned
        self.constants |= {
            f"{name}_MAP": code,
            f"{name}_VECTOR": vector,
            f"{name}_PACKED": desc.is_packed,
        }

    def _bounds(self, row: int, inside: Inside, box: Box) -> None:
        """Write the part of `box` where `inside` holds into three quads of the table."""
        self.constants["HAS_BOUNDS"] = True
        low, high = [0] * 5, [_FAR] * 5
        for axis, size in zip(inside.map, inside.shape, strict=True):
            start, step = axis.start + axis.step * axis.along(box).start, axis.step
            if step < 0:
                start, step = size - 1 - start, -step
            ends = (min(max(ceil_div(end - start, step), 0), _FAR) for end in (0, size))
            first, stop = ends
            if (followed := self._followed(axis)) is not None:
                low[followed], high[followed] = first, stop
            elif not first <= 0 < stop:
                low[0] = _FAR
                break
        channels = low.pop(CHANNELS), high.pop(CHANNELS)
        self._table[row : row + 3] = (
            low,
            high,
            (channels[0], max(channels[1] - channels[0], 0), 0, 0),
        )

    def _number(self, number: Number) -> int:
        """Return a number's register, and add the number to the table if it is new."""
        if number not in self._numbers:
            at = _NUMBERS_AT * 4 + 2 * len(self._numbers)
            self._table.flat[at : at + 2] = number.bits & 0xFFFFFFFF, number.bits >> 32
            self._numbers.append(number)
            self.constants["NUMBERS"] += 1
        return _INSIDE_REGISTER + 1 + self._numbers.index(number)

    def program(
        self, name: str, whole: Expression | None, slots: dict[Read, int], box: Box
    ) -> None:
        """Encode an expression as the steps of the program BEFORE, AFTER or LAST."""
        registers: dict[Expression, int] = {}
        steps: list[int] = []
        for term in terms(whole):
            match term:
                case Previous():
                    registers[term] = 0
                case Read():
                    registers[term] = 1 + slots[term]
                    self.constants[f"INPUT{slots[term]}_READER"] = 1 if name == "BEFORE" else 2
                case Inside():
                    self._bounds(_BOUNDS_AT + 3 * (name != "BEFORE"), term, box)
                    registers[term] = _INSIDE_REGISTER
                case Number():
                    registers[term] = self._number(term)
                case Apply(operation, dtype, arguments):
                    code = manifest.operation_id(operation) | type_id(arguments[0].dtype) << 5
                    operands = sum(registers[x] << 5 * n for n, x in enumerate(arguments))
                    registers[term] = _FIRST_STEP + len(steps)
                    steps.append(
                        code | type_id(dtype) << 10 | operands << 15 | _is_wide_cast(term) << 30
                    )
        steps += [0] * (manifest.program_steps(name) - len(steps))
        self.constants |= {f"{name}_{n}": step for n, step in enumerate(steps)}
        self.constants[f"{name}_RESULT"] = registers[whole] if whole else 0
