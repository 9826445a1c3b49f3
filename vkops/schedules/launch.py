"""One dispatch: as a schedule describes it, and as the engine takes it."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from vkops.compiler.descs import Region
from vkops.compiler.stages import TABLE
from vkops.compiler.target import Tile
from vkops.dtypes import INT32, DType
from vkops.runtime import manifest
from vkops.runtime.manifest import Kernel, Variant

Settings = dict[str, Any]  # Constants and push fields, by their names in the shader.


class Config(NamedTuple):
    name: str  # Of the kernel.
    lanes: int
    bound: Mapping[str, int]  # Positions among the regions. Any other binding gets the table.
    settings: Settings  # All but the bindings' types.
    invocations: int
    work: int  # Elements that one invocation touches.
    table: bytes = b""
    joins: bool = False  # It writes another part of what the launch before it wrote.


class Launch(NamedTuple):
    kernel: Kernel
    operands: tuple[int, ...]  # For each binding, a position among the stage's sources and results.
    fields: bytes
    invocations: int
    work: int
    table: bytes
    joins: bool
    schedule: str
    tile: Tile  # As it was fitted to the shape.


def element_type(binding: str, dtype: DType) -> Settings:
    prefix = binding.upper()
    return {f"{prefix}_BYTES": dtype.itemsize, f"{prefix}_FORMAT": manifest.format_of(dtype)}


def as_bits(itemsize: int) -> Settings:
    """For a kernel that only moves its elements."""
    return {"SRC_BYTES": itemsize, "DST_BYTES": itemsize, "SRC_FORMAT": 0, "DST_FORMAT": 0}


def _tile(settings: Settings) -> Tile:
    rows = settings.get("STRIP") or settings.get("rows", 1)
    columns = settings.get("COLUMNS") or (settings.get("columns", 1) if "rows" in settings else 1)
    return Tile(settings["WORKGROUP"], rows, columns, -(-settings.get("SHARED_WORDS", 0) // 256))


def launch(config: Config, regions: Sequence[Region], schedule: str) -> Launch:
    interface, settings = manifest.interface(config.name), config.settings
    descs = {binding: regions[position].desc for binding, position in config.bound.items()}
    known: Settings = {"FEATURES": 0}  # The engine knows those.
    for binding in interface.bindings:
        known |= element_type(binding, descs[binding].dtype if binding in descs else INT32)
    known |= settings
    declared = {*interface.constants, *interface.fields}
    if faults := sorted((declared - known.keys()) | (settings.keys() - declared)):
        raise KeyError(f"the kernel {config.name} and its launch disagree on {', '.join(faults)}")
    target = descs[interface.bindings[interface.first_written]]
    source = descs.get(interface.bindings[0], target.in_buffer())
    image_bits = target.image_shape.bits if target.layout == "texture" else 0
    variant = Variant(config.lanes, source.layout == "texture", image_bits)
    values = [settings[field] for field in interface.fields]
    numbers = [n for value in values for n in (value if isinstance(value, tuple) else (value,))]
    return Launch(
        Kernel(config.name, variant, tuple(int(known[key]) for key in interface.constants)),
        tuple(config.bound.get(binding, TABLE) for binding in interface.bindings),
        struct.pack(interface.packing, *numbers),
        config.invocations,
        config.work,
        config.table,
        config.joins,
        schedule,
        _tile(settings),
    )
