"""One dispatch: as a schedule describes it, and as the engine takes it."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from vkops.compiler.descs import Region
from vkops.compiler.stages import TABLE
from vkops.compiler.target import Tile
from vkops.dtypes import INT32, DType
from vkops.runtime import manifest
from vkops.runtime.manifest import Kernel, Variant

Settings = dict[str, Any]  # These are constants and push fields, by their names in the shader.


class Config(NamedTuple):
    """A launch as a schedule describes it, with its settings by name."""

    name: str  # This is the kernel's name.
    lanes: int
    # `bound` gives bindings their positions among the regions. Any other binding gets the table.
    bound: Mapping[str, int]
    settings: Settings  # They need not include the bindings' types.
    invocations: int
    work: int  # One invocation touches this many elements.
    table: bytes = b""
    joins: bool = False  # It writes another part of what the launch before it wrote.


class Launch(NamedTuple):
    """A launch as the engine takes it, with its constants and fields packed."""

    kernel: Kernel
    # For each binding, this has a position among the stage's sources and results.
    operands: tuple[int, ...]
    fields: bytes
    invocations: int
    work: int
    table: bytes
    joins: bool
    schedule: str
    tile: Tile  # This is the tile after it was fitted to the shape.


def element_type(binding: str, dtype: DType) -> Settings:
    prefix = binding.upper()
    return {f"{prefix}_BYTES": dtype.itemsize, f"{prefix}_FORMAT": manifest.format_of(dtype)}


def as_bits(itemsize: int) -> Settings:
    """Return the types of `src` and `dst` for a kernel that only moves its elements."""
    return {"SRC_BYTES": itemsize, "DST_BYTES": itemsize, "SRC_FORMAT": 0, "DST_FORMAT": 0}


def in_words(name: str, bits: int) -> Settings:
    """Return up to 64 bits as the two signed fields NAME_low and NAME_high."""
    low, high = struct.unpack("<2i", bits.to_bytes(8, "little"))
    return {f"{name}_low": low, f"{name}_high": high}


def _tile(settings: Settings) -> Tile:
    rows = settings.get("STRIP") or settings.get("rows", 1)
    columns = settings.get("COLUMNS") or (settings.get("columns", 1) if "rows" in settings else 1)
    return Tile(settings["WORKGROUP"], rows, columns, -(-settings.get("SHARED_WORDS", 0) // 256))


class _Form(NamedTuple):
    """The parts of a launch that do not depend on its settings' values."""

    types: Settings
    constants: Callable[[Settings], Any]
    fields: list[str]
    packing: struct.Struct
    variant: Variant
    operands: tuple[int, ...]


@lru_cache(512)
def _form(
    name: str,
    lanes: int,
    bound: tuple[tuple[str, int], ...],
    kinds: tuple[tuple[DType, bool], ...],
    settings: tuple[str, ...],
) -> _Form:
    """Return a launch's form, or raise an error if its settings are not the kernel's.

    `kinds` has each region's type, and whether it is a texture.
    """
    interface, places = manifest.interface(name), dict(bound)
    types: Settings = {"FEATURES": 0}  # The engine fills in the features.
    for binding in interface.bindings:
        types |= element_type(binding, kinds[places[binding]][0] if binding in places else INT32)
    declared, given = {*interface.constants, *interface.fields}, {*settings}
    if faults := sorted((declared - given - types.keys()) | (given - declared)):
        raise KeyError(f"the kernel {name} and its launch disagree on {', '.join(faults)}")
    dtype, writes_image = kinds[places[interface.bindings[interface.first_written]]]
    reads_image = interface.bindings[0] in places and kinds[places[interface.bindings[0]]][1]
    return _Form(
        types,
        itemgetter(*interface.constants),
        interface.fields,
        struct.Struct(interface.packing),
        Variant(lanes, reads_image, min(8 * dtype.itemsize, 32) if writes_image else 0),
        tuple(places.get(binding, TABLE) for binding in interface.bindings),
    )


def launch(config: Config, regions: Sequence[Region], schedule: str) -> Launch:
    """Pack a schedule's config into the launch that the engine takes."""
    name, lanes, bound, settings, invocations, work, table, joins = config
    kinds = tuple([(desc.dtype, desc.layout == "texture") for desc, _ in regions])
    form = _form(name, lanes, tuple(bound.items()), kinds, tuple(settings))
    numbers: list[Any] = []
    for value in map(settings.__getitem__, form.fields):
        numbers += value if type(value) is tuple else (value,)
    kernel = Kernel(name, form.variant, tuple(map(int, form.constants(form.types | settings))))
    fields, tile = form.packing.pack(*numbers), _tile(settings)
    return Launch(kernel, form.operands, fields, invocations, work, table, joins, schedule, tile)
