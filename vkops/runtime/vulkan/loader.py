"""Imports the `vulkan` package, which opens the Vulkan loader."""

from __future__ import annotations

import importlib
import os
import sys
from pathlib import Path
from typing import Any

from vkops.errors import DeviceError
from vkops.runtime.hints import install_hint

_PREFIXES = ("/usr/local", "/opt/homebrew")  # These are where the SDK and Homebrew install.


def _macos_loaders() -> list[Path]:
    """Return the Vulkan loaders that are in macOS's usual folders.

    macOS searches none of these folders for the bare name that the package asks for.
    """
    named = [os.environ[name] for name in ("VULKAN_SDK", "HOMEBREW_PREFIX") if name in os.environ]
    sdks = sorted(Path(os.path.expanduser("~")).glob("VulkanSDK/*/macOS"), reverse=True)
    paths = (
        Path(prefix, "lib", "libvulkan.1.dylib") for prefix in (*named, *_PREFIXES, *map(str, sdks))
    )
    return [path for path in paths if path.exists()]


class _Redirected:
    """A wrapper of the package's `ffi` that opens one path, whatever name it is given."""

    def __init__(self, ffi: Any, path: Path) -> None:
        self._ffi, self._path = ffi, path

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ffi, name)

    def dlopen(self, _: str) -> Any:
        return self._ffi.dlopen(str(self._path))


def _import_with(path: Path, declarations: Any) -> Any:
    """Import the `vulkan` package so that it opens the loader at this path."""
    ffi = declarations.ffi
    declarations.ffi = _Redirected(ffi, path)
    try:
        package = importlib.import_module("vulkan")
    finally:
        declarations.ffi = ffi
    vars(package)["ffi"] = vars(sys.modules["vulkan._vulkan"])["ffi"] = ffi
    return package


def import_vulkan() -> Any:
    if sys.maxsize < 1 << 32:  # Handles are not pointers there, and the package takes them to be.
        raise DeviceError("this Python is 32-bit, which vkops cannot use; install a 64-bit Python")
    try:
        return importlib.import_module("vulkan")
    except (ImportError, OSError) as error:
        failure = error
    # The failed import leaves the package's declarations behind.
    if declarations := sys.modules.get("vulkan._vulkancache"):
        for path in _macos_loaders():
            try:
                return _import_with(path, declarations)
            except OSError as error:  # It may be built for the other processor.
                failure = error
    raise DeviceError(f"no Vulkan loader was found; {install_hint()}") from failure
