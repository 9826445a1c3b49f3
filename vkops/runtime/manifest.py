"""The compiled shaders, and what `codegen` recorded about each."""

from __future__ import annotations

import json
import lzma
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from vkops.dtypes import BFLOAT16, DType
from vkops.errors import Error

_FOLDER = Path(__file__).parent.parent / "kernels"
# These are the bits of a kernel's FEATURES: see `shaders/lib/kernel.glsl`.
STORES_NARROW, READS_HALVES, ROUNDS_HALVES, SHUFFLES, SHARES_GROUPS = 1, 2, 4, 8, 16
HAS_DOUBLES = 32


class Variant(NamedTuple):
    """One compiled form of a kernel: how many channels it takes at once, and its storage."""

    lanes: int
    src_image: bool = False
    dst_image_bits: int = 0
    views: bool = False


class Module(NamedTuple):
    span: slice  # This is where its SPIR-V lies in its kernel's archive.
    descriptors: tuple[str, ...]  # Each is "buffer", "views", "texture" or "image".


class Interface(NamedTuple):
    """What a kernel's template declares, as `codegen` recorded it.

    Its push constants are a base for each binding, a range of invocations, and then `fields`.
    """

    bindings: list[str]
    first_written: int  # It writes the bindings from this one on.
    fields: list[str]
    packing: str  # This is the fields' format, for `struct`.
    constants: list[str]  # They are in order of their ids, from WORKGROUP and FEATURES.
    variants: dict[Variant, Module]


class Kernel(NamedTuple):
    """A shader's variant with its specialization constants, which together decide a pipeline."""

    name: str
    variant: Variant
    constants: tuple[int, ...]

    @property
    def descriptors(self) -> tuple[str, ...]:
        return interface(self.name).variants[self.variant].descriptors

    @property
    def first_written(self) -> int:
        return interface(self.name).first_written

    @property
    def features(self) -> int:
        return self.constants[1]

    @property
    def shuffles(self) -> bool:
        return bool(self.features & SHUFFLES) and "CLUSTER" in interface(self.name).constants

    def through_views(self) -> Kernel:
        """Return the variant that reads its buffers as texels, if there is one."""
        variant = self.variant._replace(views=True)
        return self._replace(variant=variant) if variant in interface(self.name).variants else self

    def with_features(self, features: int) -> Kernel:
        return self._replace(constants=(self.constants[0], features, *self.constants[2:]))

    def spirv(self) -> bytes:
        return _archive(self.name)[interface(self.name).variants[self.variant].span]


@lru_cache(4)
def _archive(name: str) -> bytes:
    return lzma.decompress((_FOLDER / f"{name}.xz").read_bytes())


@cache
def _manifest() -> Any:
    try:
        return json.loads((_FOLDER / "manifest.json").read_text())
    except FileNotFoundError:
        raise Error("the shaders are not compiled; run `python -m codegen`") from None


@cache
def interface(name: str) -> Interface:
    found = _manifest()["kernels"][name]
    variants = {
        Variant(**key): Module(slice(*span), tuple(kinds))
        for key, *span, kinds in found["variants"]
    }
    return Interface(**found | {"variants": variants})


def format_of(dtype: DType) -> int:
    """Return the number by which the shaders know a type's format."""
    kind = {"f": "FLOAT", "i": "SIGNED", "b": "BOOLEAN"}.get(dtype.kind, "UNSIGNED")
    return int(_manifest()["formats"].index("BFLOAT" if dtype == BFLOAT16 else kind))


def operation_id(name: str) -> int:
    """Return the number by which the shaders know a pointwise operation."""
    return 1 + int(_manifest()["operations"].index(name))


def program_steps(name: str) -> int:
    """Return how many steps a twin's BEFORE, AFTER or LAST program can hold."""
    return int(_manifest()["programs"][name])
