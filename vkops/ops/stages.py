"""A program is a list of stages. A stage can compute any box of its results."""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from vkops import manifest
from vkops.manifest import Kernel
from vkops.meta.axes import Axis
from vkops.ops.forms import Box, Form, Region
from vkops.ops.tuning import Tuning

TABLE = -1  # In place of an operand's position.


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a program."""

    form: Form


class Launch(NamedTuple):
    kernel: Kernel
    operands: tuple[int, ...]  # For each binding, a position among the stage's sources and results.
    fields: bytes
    invocations: int
    work: int  # Elements that one invocation touches.
    table: bytes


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
    """`settings` holds constants and push fields by name. A binding left out gets the table."""
    interface = manifest.interface(name)
    forms = {binding: regions[position].form for binding, position in bound.items()}
    widths = {f"{binding.upper()}_BYTES": form.dtype.itemsize for binding, form in forms.items()}
    constants = tuple(int(settings.get(key, widths.get(key, 0))) for key in interface.constants)
    source, target = forms[interface.bindings[0]], forms["dst"]
    variant = f"x{lanes}_{'t' if source.layout == 'texture' else 'b'}"
    variant += f"t{target.image_shape.bits}" if target.layout == "texture" else "b"
    values = [settings[field] for field in interface.fields]
    numbers = [n for value in values for n in (value if isinstance(value, tuple) else (value,))]
    operands = tuple(bound.get(binding, TABLE) for binding in interface.bindings)
    fields = struct.pack(interface.packing, *numbers)
    return Launch(Kernel(name, variant, constants), operands, fields, invocations, work, table)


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

    def table_bytes(self, box: Box) -> int:
        return 0


@dataclass(frozen=True, eq=False)
class AxesStage(Stage):
    """A stage in which planes pass through and each spatial axis has windows."""

    axes: tuple[Axis, ...]

    def reads(self, box: Box) -> tuple[Box, ...]:
        rank = len(self.axes)
        spans = (axis.span(outputs) for axis, outputs in zip(self.axes, box[-rank:], strict=True))
        return ((*box[:-rank], *spans),) * len(self.sources)


@dataclass(frozen=True, eq=False)
class Sweep(AxesStage):
    """Any output may read any part of the first source's plane, which can be given in parts."""

    def reads(self, box: Box) -> tuple[Box, ...]:
        planes = box[: -len(self.axes)]
        return ((*planes, *(range(axis.size_in) for axis in self.axes)), box)[: len(self.sources)]


class Program(NamedTuple):
    stages: tuple[Stage, ...]
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
