"""Holds Ctrl-C back over the few lines where it would lose queued work."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal`'s wrappers cost more than a small call.
from typing import Any


class Uninterrupted:
    """A context manager that delays Ctrl-C until it exits."""

    __slots__ = ("_caught", "_handler")

    def __enter__(self) -> None:
        self._caught: tuple[Any, ...] = ()
        self._handler = _signal.getsignal(_signal.SIGINT)
        try:
            if callable(self._handler):
                _signal.signal(_signal.SIGINT, self._catch)
        except ValueError:  # Only the main thread is ever interrupted.
            self._handler = None

    def _catch(self, *signal: Any) -> None:
        self._caught = signal

    def __exit__(self, *_: object) -> None:
        if callable(self._handler):
            _signal.signal(_signal.SIGINT, self._handler)
            if self._caught:
                self._handler(*self._caught)
