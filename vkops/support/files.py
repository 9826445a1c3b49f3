"""Writing files whole or not at all, and the cache folder."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` if the block ends well."""
    partial = path.with_name(f".vkops-{os.urandom(8).hex()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class CacheFile:
    """Bytes under a header that holds their format's version and their checksum."""

    def __init__(self, name: str, version: int) -> None:
        base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        self.path = Path(os.environ.get("VKOPS_CACHE_DIR") or Path(base, "vkops"), name)
        self._version = version

    def _header(self, payload: bytes) -> bytes:
        return f"vkops {self._version} {len(payload)} {zlib.crc32(payload):08x}".encode()

    def read(self) -> bytes:
        """Empty if the file is missing, stale or damaged."""
        try:
            header, _, payload = self.path.read_bytes().partition(b"\n")
        except OSError:
            return b""
        return payload if header == self._header(payload) else b""

    def write(self, payload: bytes) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self.path) as partial:
            partial.write_bytes(self._header(payload) + b"\n" + payload)
