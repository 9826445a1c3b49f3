"""Every kernel's bindings, push constants, specialization constants and variants.

The GLSL declarations and the manifest that Python reads are both made from these.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

FORMATS = ("FLOAT", "BFLOAT", "SIGNED", "UNSIGNED")
FIELD_CODES = {"int": "i", "float": "f", "Size": "3i", "Strides": "7i"}  # For `struct`.
PUSH_LIMIT = 128


class Binding(NamedTuple):
    name: str
    side: str  # "src" or "dst": whose sizes it has.
    writes: bool = False
    may_be_image: bool = True  # It is one when its side is a texture.


class Variant(NamedTuple):
    lanes: int
    src_image: bool = False
    dst_image_bits: int = 0  # A storage image's format cannot be a specialization constant.
    views: bool = False  # Buffers are read through texel views.

    @property
    def suffix(self) -> str:
        source = "t" if self.src_image else "v" if self.views else "b"
        return f"x{self.lanes}_{source}" + (
            f"t{self.dst_image_bits}" if self.dst_image_bits else "b"
        )

    def is_image(self, binding: Binding) -> bool:
        textured = self.src_image if binding.side == "src" else self.dst_image_bits > 0
        return textured and binding.may_be_image

    def descriptor(self, binding: Binding) -> str:
        if self.is_image(binding):
            return "image" if binding.writes else "texture"
        return "views" if self.views and not binding.writes else "buffer"


def _declared(*groups: str) -> dict[str, str]:
    """Names and types from groups such as "int first stop"."""
    return {name: group.split()[0] for group in groups for name in group.split()[1:]}


@dataclass(frozen=True)
class Kernel:
    name: str
    template: str
    bindings: tuple[Binding, ...]  # Those that it writes come last.
    own_fields: tuple[str, ...] = ()
    own_constants: tuple[str, ...] = ()
    options: dict[str, str] = field(default_factory=dict)
    lanes: tuple[int, ...] = (1, 4)

    @property
    def fields(self) -> dict[str, str]:
        """The push constants that follow each binding's base and the range of invocations."""
        return _declared(*self.own_fields)

    @property
    def constants(self) -> dict[str, str]:
        widths = " ".join(f"{binding.name.upper()}_BYTES" for binding in self.bindings)
        return _declared(f"int WORKGROUP {widths}", *self.own_constants)

    def variants(self) -> Iterator[Variant]:
        yield from (Variant(n, views=views) for n, views in product(self.lanes, (False, True)))
        sides = {binding.side for binding in self.bindings if binding.may_be_image}
        sources = (False, True) if "src" in sides else (False,)
        formats = (0, 8, 16, 32) if "dst" in sides else (0,)
        yield from (Variant(4, *images) for images in product(sources, formats) if any(images))


SRC, DST = Binding("src", "src"), Binding("dst", "dst", writes=True)
SRC_BUFFER, DST_BUFFER = SRC._replace(may_be_image=False), DST._replace(may_be_image=False)
SRC_INDEX, DST_INDEX = SRC._replace(name="src_index"), DST._replace(name="dst_index")
TABLE = SRC_BUFFER._replace(name="table")

SITE_FIELDS = ("int inner rows height", "Size grid src_size dst_size")
SITE_CONSTANTS = (
    "bool INTERLEAVED DEEP DST_QUADS EXACT_DIVISION",
    "int COLUMNS SRC_FORMAT DST_FORMAT",
)
TABLE_FIELDS = ("Size taps step",)
TABLE_CONSTANTS = ("bool TABLE_D TABLE_H TABLE_W",)
INDEX_FIELDS = ("int index_origin index_pitch_d index_pitch_h",)


def _on_sites(
    name: str,
    bindings: tuple[Binding, ...],
    fields: tuple[str, ...] = (),
    constants: tuple[str, ...] = (),
    template: str = "",
    **options: str,
) -> Kernel:
    """A kernel built on `lib/site.glsl`, and on `lib/table.glsl` if it binds a table."""
    if TABLE in bindings:
        fields, constants = TABLE_FIELDS + fields, TABLE_CONSTANTS + constants
    fields, constants = SITE_FIELDS + fields, SITE_CONSTANTS + constants
    return Kernel(name, template or name, bindings, fields, constants, options)


def _pools(reducer: str) -> list[Kernel]:
    results = (DST, DST_INDEX) if reducer == "argmax" else (DST,)
    carried = (SRC_INDEX._replace(may_be_image=False),) if reducer == "argmax" else ()
    fields = {"average": ("float divisor",), "maximum": (), "argmax": INDEX_FIELDS}[reducer]
    counted = ("Size counted_from counted_to",) if reducer == "average" else ()
    return [
        _on_sites(
            reducer,
            (SRC, *carried, TABLE, *results),
            fields,
            ("bool CARRIES MISSES",),
            template="pool",
            reducer=reducer,
        ),
        _on_sites(
            f"{reducer}_tile",
            (SRC, *results),
            (*fields, *counted, "Size start"),
            ("int KERNEL_D KERNEL_H KERNEL_W STRIDE_D STRIDE_H STRIDE_W", "bool SRC_QUADS COUNTS"),
            template="pool_tile",
            reducer=reducer,
        ),
    ]


KERNELS = (
    *_pools("average"),
    *_pools("maximum"),
    *_pools("argmax"),
    _on_sites("filter", (SRC, TABLE, DST), ("float divisor",)),
    _on_sites("filter_sweep", (SRC, TABLE, DST), constants=("int TAPS_D TAPS_H TAPS_W",)),
    _on_sites("gather", (SRC, TABLE, DST)),
    _on_sites("repeat", (SRC, DST), constants=("int FACTOR_D FACTOR_H FACTOR_W",)),
    _on_sites("max_backward", (SRC, SRC_INDEX, TABLE, DST), INDEX_FIELDS),
    _on_sites("claim", (SRC_INDEX, DST_BUFFER), (*INDEX_FIELDS, "Size plane origin")),
    _on_sites(
        "take",
        (SRC, Binding("picks", "dst", may_be_image=False), DST),
        ("Size plane origin",),
        ("bool RESUMES",),
    ),
    Kernel(
        "convert",
        "convert",
        (SRC, DST),
        ("int channels first_channel", "Size size", "Strides src_strides dst_strides"),
        ("bool SRC_PACKED DST_PACKED",),
        lanes=(4,),
    ),
    Kernel("copy", "copy", (SRC_BUFFER, DST_BUFFER), ("int quads",), ("int COLUMNS",), lanes=(4,)),
    Kernel("fill", "fill", (DST_BUFFER,), ("int quads byte",), lanes=(4,)),
)
