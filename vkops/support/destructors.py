"""Ties the life of a driver's objects to the life of a Python object."""

from __future__ import annotations

import itertools
import weakref
from collections import deque
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class Destructors:
    """The destructors of a driver's objects, which `collect` runs once their owners are gone.

    The garbage collector only takes a note, since it runs on any thread, and in forked children.
    """

    def __init__(self) -> None:
        self._keys = itertools.count()
        self._live: dict[int, tuple[Callable[[], object], object]] = {}
        self._dead: deque[int] = deque()

    def track(self, owner: T, destroy: Callable[[], object]) -> T:
        """Arrange for `destroy` to be called after `owner` is collected, and return `owner`."""
        key, dead = next(self._keys), self._dead
        self._live[key] = destroy, weakref.ref(owner, lambda _: dead.append(key))
        return owner

    def collect(self) -> int:
        """Destroy the objects whose owners are gone, and return how many objects are left."""
        while self._dead:
            self._live.pop(self._dead.popleft())[0]()
        return len(self._live)

    def close(self) -> None:
        """Destroy every object, the newest first."""
        while self._live:
            _, (destroy, _) = self._live.popitem()
            destroy()
        self._dead.clear()
