"""The compiled shaders, and what `codegen` recorded about each."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from vkops.errors import Error

_FOLDER = Path(__file__).parent / "kernels"


class Interface(NamedTuple):
    """A kernel's push block is a base for each binding, a range of invocations, then `fields`."""

    bindings: list[str]
    first_written: int  # It writes the bindings from this one on.
    fields: list[str]
    packing: str  # Of the fields, for `struct`.
    constants: list[str]  # In order of their ids. The first is the workgroup's size.
    descriptors: dict[str, list[str]]  # By variant: "buffer", "views", "texture" or "image".


class Kernel(NamedTuple):
    """All that decides a pipeline."""

    name: str
    variant: str
    constants: tuple[int, ...]

    @property
    def descriptors(self) -> tuple[str, ...]:
        return tuple(interface(self.name).descriptors[self.variant])

    @property
    def first_written(self) -> int:
        return interface(self.name).first_written

    def through_views(self) -> Kernel:
        """The variant that reads its buffers as texels, if there is one."""
        return self._replace(variant=self.variant.replace("_bb", "_vb"))

    def spirv(self) -> bytes:
        return (_FOLDER / f"{self.name}_{self.variant}.spv").read_bytes()


@cache
def _manifest() -> Any:
    try:
        return json.loads((_FOLDER / "manifest.json").read_text())
    except FileNotFoundError:
        raise Error("the shaders are not compiled; run `python -m codegen`") from None


@cache
def interface(name: str) -> Interface:
    return Interface(**_manifest()["kernels"][name])


def format_id(name: str) -> int:
    return int(_manifest()["formats"].index(name))
