"""Errors that say whether the input, the output or the installation is at fault."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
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
        raise MissingExtraError(f"this needs {package}", fix=fix) from error


@contextmanager
def reading() -> Iterator[None]:
    """Turn whatever a decoder raises on a damaged file into a `ReadError`."""
    try:
        with needing_extras():
            yield
    except Error:
        raise
    except Exception as error:
        raise ReadError(cause_of(error)) from error


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """Blame the output for any failure that is not the input's."""
    try:
        with needing_extras():
            yield
    except Error:
        raise
    except Exception as error:
        raise WriteError(f"cannot write {target}: {cause_of(error)}") from error
