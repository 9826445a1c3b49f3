"""Compiles the shaders when the wheel is built."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileShaders(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        sys.path.insert(0, self.root)  # Hatch loads this file on its own, outside the package.
        from codegen.build import build

        cache = os.environ.get("VKOPS_MODULE_CACHE")  # The tests keep their modules there.
        build(cache=Path(cache) if cache else None)
