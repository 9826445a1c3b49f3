"""A kernel's bindings, push constants, specialization constants and variants.

Each template declares its kernels in its `kernels` block. The GLSL declarations and the manifest
that Python reads are both made from that.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple

FORMATS = ("FLOAT", "BFLOAT", "SIGNED", "UNSIGNED", "BOOLEAN")
# These are the operations of lib/pointwise.glsl, which tells them apart by their order: arithmetic
# comes first, and comparisons last.
OPERATIONS = (
    "ADD",
    "SUBTRACT",
    "MULTIPLY",
    "DIVIDE",
    "NEGATE",
    "ABS",
    "SIGMOID",
    "AND",
    "OR",
    "XOR",
    "POWER",
    "CAST",
    "WHERE",
    "EQUAL",
    "NOT_EQUAL",
    "LESS",
    "LESS_EQUAL",
    "MAXIMUM",
    "MINIMUM",
)
# These are the programs of lib/fused.glsl, with the number of steps in each.
PROGRAMS = {"BEFORE": 6, "AFTER": 12, "LAST": 4}
# These are `struct`'s codes.
FIELD_CODES = {"int": "i", "float": "f", "Size": "3i", "Strides": "7i"}
PUSH_LIMIT = 128


class Binding(NamedTuple):
    name: str
    side: str  # It has the sizes of this side, which is "src" or "dst".
    writes: bool = False
    may_be_image: bool = True  # If so, it is an image when its side is a texture.
    is_mapped: bool = False  # It is addressed through lib/maps.glsl.


def reads(name: str, side: str = "src", *, buffer: bool = False) -> Binding:
    return Binding(name, side, False, not buffer)


def writes(name: str, *, buffer: bool = False) -> Binding:
    return Binding(name, "dst", True, not buffer)


TABLE = reads("table", buffer=True)
ALL_FORMS = "direct fused staged staged_fused"
# `index_of` in lib/grid.glsl reads these.
INDEX_FIELDS = "int index_origin index_pitch_d index_pitch_h"


class Variant(NamedTuple):
    lanes: int
    src_image: bool = False
    dst_image_bits: int = 0  # A storage image's format cannot be a specialization constant.
    views: bool = False  # Buffers are read through texel views.

    def is_image(self, binding: Binding) -> bool:
        textured = self.src_image if binding.side == "src" else self.dst_image_bits > 0
        return textured and binding.may_be_image

    def descriptor(self, binding: Binding) -> str:
        if self.is_image(binding):
            return "image" if binding.writes else "texture"
        return "views" if self.views and not binding.writes else "buffer"


def _declared(*groups: str) -> dict[str, str]:
    """Return the type of each name, from groups such as "int first stop"."""
    return {name: group.split()[0] for group in groups for name in group.split()[1:]}


@dataclass(frozen=True)
class Declaration:
    """One kernel, as its template declares it."""

    template: str
    name: str
    own_bindings: Sequence[Binding]  # Those that it writes come last.
    own_fields: Sequence[str] = ()
    own_constants: Sequence[str] = ()
    lanes: Sequence[int] = (1, 4)
    options: dict[str, str] = field(default_factory=dict)  # These are passed to the template.
    is_fused: bool = False
    holds: str = ""  # `lib/staged.glsl` keeps this of each input: its "bits", "key" or "real".
    in_clusters: bool = False

    @property
    def bindings(self) -> Sequence[Binding]:
        """The kernel's bindings.

        A twin has four inputs and a result in place of `src` and `dst`, and always has the table.
        """
        if not self.is_fused:
            return self.own_bindings
        has_images = any(binding.may_be_image for binding in self.own_bindings)
        inputs = [Binding(f"input{n}", "src", False, has_images, True) for n in range(4)]
        others = [b for b in self.own_bindings if b.name not in ("src", "dst", "table")]
        result = Binding("result", "dst", True, has_images, True)
        return sorted([*inputs, TABLE, result, *others], key=lambda binding: binding.writes)

    def _fused_constants(self) -> list[str]:
        groups = [
            "int SRC_BYTES DST_BYTES ROWS REDUCES REDUCED_TYPE NUMBERS",
            "bool CHANNELS_INNER HAS_BOUNDS" + " READS_PLAINLY" * bool(self.holds),
        ]
        for name in (binding.name.upper() for binding in self.bindings if binding.is_mapped):
            groups += [f"int {name}_MAP {name}_VECTOR {name}_READER", f"bool {name}_PACKED"]
        for program, steps in PROGRAMS.items():
            groups += [f"int {program}_{part}" for part in ("RESULT", *range(steps))]
        return groups

    @property
    def fields(self) -> dict[str, str]:
        """The push constants that follow each binding's base and the range of invocations."""
        return _declared(*self.own_fields)

    @property
    def constants(self) -> dict[str, str]:
        widths = " ".join(f"{binding.name.upper()}_BYTES" for binding in self.bindings)
        fused = self._fused_constants() if self.is_fused else []
        return _declared(f"int WORKGROUP FEATURES {widths}", *self.own_constants, *fused)

    def variants(self) -> Iterator[Variant]:
        if self.holds:  # Only a GPU's buffers go through shared memory.
            yield Variant(1)
            return
        yield from (Variant(n, views=views) for n, views in product(self.lanes, (False, True)))
        sides = {binding.side for binding in self.bindings if binding.may_be_image}
        sources = (False, True) if "src" in sides else (False,)
        formats = (0, 8, 16, 32) if "dst" in sides else (0,)
        yield from (Variant(4, *images) for images in product(sources, formats) if any(images))

    def module(self, variant: Variant) -> str:
        """Return the name of a variant's file. Everywhere else, a variant goes by its fields."""
        source = "t" if variant.src_image else "v" if variant.views else "b"
        target = f"t{variant.dst_image_bits}" if variant.dst_image_bits else "b"
        return f"{self.name}_x{variant.lanes}_{source}{target}.spv"


def on_grid(
    template: str,
    name: str,
    bindings: Sequence[Binding],
    fields: Sequence[str] = (),
    constants: Sequence[str] = (),
    forms: str = "direct",
    holds: str = "real",
    in_clusters: bool = False,
    lanes: Sequence[int] = (1, 4),
    **options: str,
) -> list[Declaration]:
    """Declare a kernel built on `lib/grid.glsl`, and on `lib/table.glsl` if it binds a table.

    `forms` lists those to build: "direct" is NAME, and "fused", "staged" and "staged_fused" are
    suffixes. A fused form must read and store through `lib/runs.glsl` alone.
    """
    if TABLE in bindings:
        fields = ["Size taps step", *fields]
        constants = ["bool TABLE_D TABLE_H TABLE_W", *constants]
    formats = " ".join(f"{binding.name.upper()}_FORMAT" for binding in bindings)
    flags = "bool INTERLEAVED DEEP DST_QUADS EXACT_DIVISION"
    constants = [flags, f"int COLUMNS {formats}" + " CLUSTER" * in_clusters, *constants]
    sizes = "Size grid src_size dst_size"
    direct = Declaration(
        template,
        name,
        bindings,
        ["int inner rows height" + " items" * in_clusters, sizes, *fields],
        constants,
        lanes,
        options,
        in_clusters=in_clusters,
    )
    staged = replace(
        direct,
        name=f"{name}_staged",
        own_fields=["int inner outers planes", f"{sizes} block", *fields],
        own_constants=["int STRIP SHARED_WORDS", "bool ONE_RUN", *constants],
        holds=holds,
    )
    built = {
        "direct": direct,
        "fused": replace(direct, name=f"{name}_fused", is_fused=True),
        "staged": staged,
        "staged_fused": replace(staged, name=f"{name}_staged_fused", is_fused=True),
    }
    return [built[form] for form in forms.split()]


def on_planes(
    template: str,
    name: str,
    bindings: Sequence[Binding],
    fields: Sequence[str] = (),
    constants: Sequence[str] = (),
    lanes: Sequence[int] = (1, 4),
    **options: str,
) -> list[Declaration]:
    """Declare a kernel built on `lib/planes.glsl`."""
    formats = " ".join(f"{binding.name.upper()}_FORMAT" for binding in bindings)
    fields = ["int groups chunks steps", "Size src_size dst_size", *fields]
    constants = ["bool INTERLEAVED DEEP EXACT_DIVISION", f"int {formats}", *constants]
    return [Declaration(template, name, bindings, fields, constants, lanes, options)]


def kernel_of(*given: Any, **named: Any) -> list[Declaration]:
    """Declare a kernel that lays out its own invocations."""
    return [Declaration(*given, **named)]
