"""Errors that say whether the input, the output or the installation is at fault."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from vkops.errors import Error

_EXTRAS = {"zarr": "volumes", "nibabel": "volumes", "distributed": "dask"}


class ReadError(Error):
    """The input cannot be read. Reads are interleaved with writes, so each has its own error."""


class WriteError(Error):
    """The output cannot be written. The message names it."""


class MissingExtraError(Error):
    """An optional library is not installed."""


def cause_of(error: Exception) -> str:
    """Return an error's words without its path, which may be a hidden one."""
    return getattr(error, "strerror", None) or str(error)


@contextmanager
def needing_extras() -> Iterator[None]:
    """Turn a failed import into an error that names the extra to install."""
    try:
        yield
    except ImportError as error:
        package = (error.name or "").partition(".")[0]
        fix = f"run `pip install 'vkops[{_EXTRAS.get(package, 'image')}]'`"
        if package == "zarr" and sys.version_info < (3, 11):
            fix += " on Python 3.11 or later"
        raise MissingExtraError(f"this needs {package}", fix=fix) from error


@contextmanager
def _blaming(failure: type[Error], prefix: str = "") -> Iterator[None]:
    """Raise `failure` in place of any error that is not vkops' own."""
    try:
        with needing_extras():
            yield
    except Error:
        raise
    except Exception as error:
        raise failure(prefix + cause_of(error)) from error


def reading() -> AbstractContextManager[None]:
    """Turn whatever a decoder raises on a damaged file into a `ReadError`."""
    return _blaming(ReadError)


def writing(target: Path) -> AbstractContextManager[None]:
    """Blame the output for any failure that is not the input's."""
    return _blaming(WriteError, f"cannot write {target}: ")
