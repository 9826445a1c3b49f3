"""A program is a list of stages. A stage can compute any box of its results."""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from vkops import dtypes
from vkops.compiler import boxes
from vkops.compiler.axes import Axis
from vkops.compiler.descs import Box, Region, TensorDesc
from vkops.compiler.tuning import Tuning
from vkops.runtime import manifest
from vkops.runtime.manifest import Kernel, Variant

TABLE = -1  # In place of an operand's position.
RESULTS = -2  # Likewise.


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a program."""

    desc: TensorDesc


Extremes = Callable[[Value, Box], range]  # From the least to the greatest integer in a box.


class Launch(NamedTuple):
    kernel: Kernel
    operands: tuple[int, ...]  # For each binding, a position among the stage's sources and results.
    fields: bytes
    invocations: int
    work: int  # Elements that one invocation touches.
    table: bytes
    settings: dict[str, Any]  # Every constant and field.
    joins: bool = False  # It writes another part of what the launch before it wrote.


def format_of(dtype: dtypes.DType) -> int:
    kind = {"f": "FLOAT", "i": "SIGNED", "b": "BOOLEAN"}.get(dtype.kind, "UNSIGNED")
    return manifest.format_id("BFLOAT" if dtype == dtypes.BFLOAT16 else kind)


def launch(
    name: str,
    lanes: int,
    regions: Sequence[Region],
    bound: Mapping[str, int],
    settings: Mapping[str, Any],
    invocations: int,
    work: int,
    table: bytes = b"",
) -> Launch:
    """`settings` holds every constant and push field by name, but for the bindings' types.

    A binding that is not `bound` gets the table.
    """
    interface = manifest.interface(name)
    descs = {binding: regions[position].desc for binding, position in bound.items()}
    known = {"FEATURES": 0, **settings}  # The engine knows those.
    for binding in interface.bindings:
        dtype = descs[binding].dtype if binding in descs else dtypes.INT32
        known.setdefault(f"{binding.upper()}_BYTES", dtype.itemsize)
        known.setdefault(f"{binding.upper()}_FORMAT", format_of(dtype))
    declared = {*interface.constants, *interface.fields}
    if faults := sorted((declared - known.keys()) | (settings.keys() - declared)):
        raise KeyError(f"the kernel {name} and its launch disagree on {', '.join(faults)}")
    constants = tuple(int(known[key]) for key in interface.constants)
    target = descs[interface.bindings[interface.first_written]]
    source = descs.get(interface.bindings[0], target.in_buffer())
    image_bits = target.image_shape.bits if target.layout == "texture" else 0
    variant = Variant(lanes, source.layout == "texture", image_bits)
    values = [settings[field] for field in interface.fields]
    numbers = [n for value in values for n in (value if isinstance(value, tuple) else (value,))]
    operands = tuple(bound.get(binding, TABLE) for binding in interface.bindings)
    fields = struct.pack(interface.packing, *numbers)
    return Launch(
        Kernel(name, variant, constants),
        operands,
        fields,
        invocations,
        work,
        table,
        {key: known[key] for key in declared},
    )


@dataclass(frozen=True, eq=False)
class Stage(ABC):
    sources: tuple[Value, ...]
    results: tuple[Value, ...]

    @abstractmethod
    def reads(self, box: Box) -> tuple[Box, ...]:
        """The box of each source that this box of the results needs."""

    @abstractmethod
    def launches(self, regions: Sequence[Region], tuning: Tuning) -> list[Launch]:
        """Given where the sources and then the results are held."""

    @property
    def is_divisible(self) -> bool:
        """If not, its operator has seen to it that it fits the device whole."""
        return True

    @property
    def label(self) -> str:
        return type(self).__name__.strip("_").lower()

    def table_bytes(self, box: Box) -> int:
        return 0

    # How it is split

    @property
    def is_elementwise(self) -> bool:
        """If so, it is best cut as its first source's stage is."""
        return False

    def covering(self, box: Box) -> Box:
        """The least box around this one that it can compute."""
        return box

    def cut_axis(self, box: Box, large: set[int]) -> int | None:
        """Where to halve a box for which these sources, `RESULTS` or `TABLE` are too large."""
        return boxes.slowest_axis(self.results[0].desc, box)

    def rounds(self, box: Box, room: int, extremes: Extremes) -> Iterator[tuple[Box, ...]]:
        """The sources' boxes for each run in turn, if one that is too large can come in parts."""
        yield self.reads(box)

    def resumed(self) -> Stage:
        """Itself, for the rounds after the first."""
        return self

    @property
    def steering(self) -> Value | None:
        """A small source whose values would narrow `reads`."""
        return None

    def steered(self, values: dtypes.Array) -> Stage:
        return self


@dataclass(frozen=True, eq=False)
class AxesStage(Stage):
    """A stage in which planes pass through and each spatial axis has windows."""

    axes: tuple[Axis, ...]

    @property
    def fuses(self) -> bool:
        """Whether it is one launch of a kernel that has a fused twin."""
        return False

    def reads(self, box: Box) -> tuple[Box, ...]:
        rank = len(self.axes)
        spans = (axis.span(outputs) for axis, outputs in zip(self.axes, box[-rank:], strict=True))
        return ((*box[:-rank], *spans),) * len(self.sources)

    def cut_axis(self, box: Box, large: set[int]) -> int | None:
        """Parting planes would make no table shorter."""
        longest = max(range(len(box) - len(self.axes), len(box)), key=lambda a: len(box[a]))
        is_long = TABLE in large and len(box[longest]) > 1
        return longest if is_long else super().cut_axis(box, large)


@dataclass(frozen=True, eq=False)
class IndexedStage(AxesStage):
    """Any output may read any part of the first source's plane, which can be given in parts."""

    resumes: bool = field(default=False, kw_only=True)

    def resumed(self) -> Stage:
        return replace(self, resumes=True)

    def reads(self, box: Box) -> tuple[Box, ...]:
        planes = box[: -len(self.axes)]
        return ((*planes, *(range(axis.size_in) for axis in self.axes)), box)[: len(self.sources)]

    def cut_axis(self, box: Box, large: set[int]) -> int | None:
        is_one_image = self.results[0].desc.is_one_image(box, len(self.axes))
        return None if large == {0} and is_one_image else super().cut_axis(box, large)

    @abstractmethod
    def may_meet(self, part: Box, box: Box, extremes: Extremes) -> bool:
        """Whether any index joins this part of the first source to this box of the result."""

    def rounds(self, box: Box, room: int, extremes: Extremes) -> Iterator[tuple[Box, ...]]:
        plane, *others = self.reads(box)
        parts = list(boxes.tiles(self.sources[0].desc, plane, room, len(box) - len(self.axes)))
        met = [part for part in parts if len(parts) == 1 or self.may_meet(part, box, extremes)]
        return ((part, *others) for part in met or parts[:1])  # One has to start the result.


class Program(NamedTuple):
    stages: tuple[Stage, ...]
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]

    def pruned(self) -> Program:
        """With only the stages that the outputs need."""
        needed, kept = set(self.outputs), []
        for stage in reversed(self.stages):
            if needed.intersection(stage.results):
                needed.update(stage.sources)
                kept.append(stage)
        return self._replace(stages=tuple(reversed(kept)))
