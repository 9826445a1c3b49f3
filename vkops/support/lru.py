"""The bounded cache behind every table of reusable things."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Lru(Generic[T]):
    """A cache that drops its least recently used entries once their weights pass `capacity`.

    It always keeps the newest entry.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._weight = 0
        self._entries: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()

    def get(self, key: Hashable) -> T | None:
        """Return the entry, if there is one. This needs no lock, even while a thread writes."""
        if (entry := self._entries.get(key)) is None:
            return None
        try:  # noqa: SIM105  # A context manager would cost every call more.
            self._entries.move_to_end(key)
        except KeyError:
            pass
        return entry[0]

    def put(self, key: Hashable, value: T, weight: int = 1) -> T:
        self._weight += weight - self._entries.pop(key, (value, 0))[1]
        self._entries[key] = value, weight
        while self._weight > self._capacity and len(self._entries) > 1:
            self._weight -= self._entries.popitem(last=False)[1][1]
        return value

    def discard_if(self, is_stale: Callable[[Any], bool]) -> None:
        for key in list(filter(is_stale, self._entries)):
            self._weight -= self._entries.pop(key)[1]

    def clear(self) -> None:
        self._entries.clear()
        self._weight = 0
