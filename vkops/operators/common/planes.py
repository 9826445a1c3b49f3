"""The host's half of `shaders/lib/planes.glsl`, for operators whose data says where they read."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vkops import dtypes
from vkops.calls.spec import Operand
from vkops.compiler.builder import Builder
from vkops.compiler.descs import Box, Region, TensorDesc, as_dhw, ceil_div
from vkops.compiler.stages import Launch, Stage, Value, launch
from vkops.compiler.tuning import Tuning
from vkops.dtypes import FLOAT32, FLOAT64, DType, Shape
from vkops.errors import ArgumentError
from vkops.operators.tensor.elementwise import CAST

_GROUPS = 16  # For one invocation, at most.


def sizes_of(box: Box) -> Shape:
    return as_dhw(tuple(map(len, box)), 1)


def corner_of(box: Box) -> Shape:
    return as_dhw(tuple(positions.start for positions in box), 0)


class Planes:
    """The boxes of `src` and `dst`, which have the same channels, held in one layout."""

    def __init__(self, like: TensorDesc, src: Box, dst: Box, rank: int, tuning: Tuning) -> None:
        self.channels = like.shape[-rank - 1]
        is_last = like.layout == "channels_last"
        self.lanes = 4 if like.is_packed or (is_last and self.channels % 4 == 0) else 1
        self.groups, self._tuning = ceil_div(self.channels, self.lanes), tuning
        self._settings: dict[str, Any] = {
            "WORKGROUP": tuning.tiles[f"table/{self.lanes}"].workgroup,
            "INTERLEAVED": is_last,
            "DEEP": rank == 3,
            "EXACT_DIVISION": tuning.exact_division,
            "groups": self.groups,
            "src_size": sizes_of(src[-rank:]),
            "dst_size": sizes_of(dst[-rank:]),
        }

    def chunks(self, pixels: int) -> int:
        """As few as keep the device busy."""
        wanted = max(ceil_div(self._tuning.saturation, pixels), ceil_div(self.groups, _GROUPS))
        return min(wanted, self.groups)

    def launch(
        self,
        name: str,
        regions: Sequence[Region],
        bound: Mapping[str, int],
        pixels: int,
        chunks: int,
        taps: int,
        settings: Mapping[str, Any],
    ) -> Launch:
        frame = {**self._settings, "chunks": chunks, "steps": ceil_div(self.groups, chunks)}
        frame |= settings
        work = frame["steps"] * self.lanes * taps
        return launch(name, self.lanes, regions, bound, frame, pixels * chunks, work)


def by_element(
    name: str,
    regions: Sequence[Region],
    over: Region,
    rank: int,
    tuning: Tuning,
    bound: Mapping[str, int],
    taps: int,
    settings: Mapping[str, Any],
) -> Launch:
    """An invocation for each element of `over`, which is planar."""
    grid = Planes(over.desc, regions[0].box, regions[-1].box, rank, tuning)
    pixels = math.prod(over.desc.shape) // grid.groups
    return grid.launch(name, regions, bound, pixels, grid.groups, taps, settings)


@dataclass(frozen=True, eq=False)
class PlaneStage(Stage):
    """Its results are cut between planes first."""

    def between_planes(self, box: Box, axes: Sequence[int]) -> int | None:
        return next((a for a in axes if len(box[a]) > self.results[0].desc.grain(a)), None)


def computed_as(dtype: DType) -> DType:
    return FLOAT32 if dtype == FLOAT64 else dtype


def arranged(builder: Builder, value: Value, like: TensorDesc) -> Value:
    """In another's layout, and narrowed if it is float64."""
    shape, dtype = value.desc.shape, computed_as(value.desc.dtype)
    return builder.convert(value, like._replace(shape=shape, dtype=dtype))


def planar(builder: Builder, value: Value) -> Value:
    return arranged(builder, value, value.desc._replace(layout="planar"))


def cast(builder: Builder, value: Value, dtype: DType) -> Value:
    if value.desc.dtype == dtype:
        return value
    return CAST.describe(Operand(*value.desc[:2]), dtype).lower(builder, value)[0]


def check_plane(shape: Shape, dtype: DType, limit: int, fix: str = "work on it in parts") -> None:
    if (nbytes := math.prod(shape) * computed_as(dtype).itemsize) > limit:
        raise ArgumentError(
            f"a plane of {dtypes.name_of(dtype)}{list(shape)} has {nbytes} bytes, past the device's"
            f" binding_bytes of {limit}; {fix}"
        )


def bindable(desc: TensorDesc, limit: int) -> TensorDesc:
    """Planar, if a plane of four packed channels would not fit a binding."""
    nbytes = 4 * math.prod(desc.shape[2:]) * computed_as(desc.dtype).itemsize
    return desc._replace(layout="planar") if desc.is_packed and nbytes > limit else desc
