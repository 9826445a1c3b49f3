"""Writing files whole or not at all, and the cache folder."""

from __future__ import annotations

import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def scratch(beside: Path) -> Iterator[Path]:
    """Yield a hidden path for a file or a folder, and remove whatever is there afterwards."""
    path = beside.with_name(f".vkops-{os.urandom(8).hex()}.partial")
    try:
        yield path
    finally:
        _remove(path)


def leftovers(folder: Path) -> list[Path]:
    """Return the scratch paths of processes that were killed, or are still running."""
    return sorted((*folder.glob(".vkops-*.partial"), *folder.glob(".vkops-*.old")))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, whose file or folder replaces `path` if the `with` ends well."""
    with scratch(path) as partial:
        old = partial.with_suffix(".old")
        try:
            yield partial
            if partial.is_dir() and path.exists():  # A folder cannot replace anything in one step.
                path.rename(old)
            partial.replace(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)
            _remove(old)


class CacheFile:
    """A file in the cache folder, whose header holds its format's version and its checksum."""

    def __init__(self, name: str, version: int) -> None:
        base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        self.path = Path(os.environ.get("VKOPS_CACHE_DIR") or Path(base, "vkops"), name)
        self._version = version

    def _header(self, payload: bytes) -> bytes:
        return f"vkops {self._version} {len(payload)} {zlib.crc32(payload):08x}".encode()

    def read(self) -> bytes:
        """Return the payload, or no bytes if the file is missing, stale or damaged."""
        try:
            header, _, payload = self.path.read_bytes().partition(b"\n")
        except OSError:
            return b""
        return payload if header == self._header(payload) else b""

    def write(self, payload: bytes) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self.path) as partial:
            partial.write_bytes(self._header(payload) + b"\n" + payload)
