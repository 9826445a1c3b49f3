"""The queue: gathers recordings into numbered submissions, and knows which have finished."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from vkops.runtime.protocol import Command, Resource, Runtime
from vkops.support.interrupts import Uninterrupted
from vkops.support.lru import Lru

_MOST_PENDING = 128
_IN_FLIGHT = 16
_RECORDED_COMMANDS, _FIRST_COMMANDS = 4096, 256
_LEAST_WEIGHT = 8  # A recording counts for at least this many commands in its cache.
_POLL_SECONDS = 0.05  # Ctrl-C gets a chance this often during a wait.


class Recorded(NamedTuple):
    recording: Resource
    work: int
    commands: tuple[Command, ...]  # A transfer has none.


class Recordings:
    """A cache of recordings, by their keys.

    The first for any commands goes to a small cache of its own. So shapes that never recur push
    out no others, and the driver can reuse their command buffers.
    """

    def __init__(self) -> None:
        self._first: Lru[Sequence[Recorded]] = Lru(_FIRST_COMMANDS)
        self._later: Lru[Sequence[Recorded]] = Lru(_RECORDED_COMMANDS)

    def get(self, key: Hashable) -> Sequence[Recorded] | None:
        return self._later.get(key) or self._first.get(key)

    def put(self, key: Hashable, batches: Sequence[Recorded], weight: int, is_first: bool) -> None:
        (self._first if is_first else self._later).put(key, batches, max(weight, _LEAST_WEIGHT))

    def clear(self) -> None:
        self._first.clear()
        self._later.clear()


class _Submission(NamedTuple):
    serial: int
    ticket: object
    recordings: list[Resource]


class Stream:
    def __init__(self, runtime: Runtime, most_work: int) -> None:
        self._runtime, self._most_work = runtime, most_work
        self.serial = 1  # This is the number of the submission that is being gathered.
        self.finished = self._work = 0
        self._dispatches = self._transfers = 0
        self.pending: list[Recorded] = []
        self.recordings = Recordings()
        self._in_flight: deque[_Submission] = deque()
        self._captured: list[Command] | None = None

    @property
    def is_captured(self) -> bool:
        return self._captured is not None

    def counters(self) -> dict[str, int]:
        return {"dispatches": self._dispatches, "transfers": self._transfers}

    def enqueue(self, batches: Sequence[Recorded], views: Iterable[Any]) -> None:
        """Add recordings to the pending submission. `views` are all the memory that they touch."""
        for recorded in batches:
            if self._work + recorded.work > self._most_work:
                self.flush()
            for view in views:
                view.allocation.last_use = self.serial
            self._work += recorded.work
            self._dispatches += len(recorded.commands)
            self._transfers += not recorded.commands
            self.pending.append(recorded)

    def flush_if_idle(self) -> None:
        """Submit if the device is idle or much is pending. While it is busy, work gathers."""
        in_flight = self._in_flight
        is_full = len(self.pending) >= _MOST_PENDING
        if is_full or not in_flight or self._runtime.is_done(in_flight[-1].ticket):
            self.flush()

    def flush_if_running_out(self) -> None:
        """Submit if at most one submission is still in flight."""
        self.poll()
        if len(self._in_flight) < 2:
            self.flush()

    def flush(self) -> None:
        if not self.pending:
            return
        self.poll()
        while len(self._in_flight) >= _IN_FLIGHT:
            self._retire(_POLL_SECONDS)
        recordings = [recorded.recording for recorded in self.pending]
        with Uninterrupted():
            ticket = self._runtime.submit(recordings)
            self._in_flight.append(_Submission(self.serial, ticket, recordings))
            if self._captured is not None:
                self._capture(self._captured)
            self.pending.clear()
            self.serial, self._work = self.serial + 1, 0
        self._runtime.collect()

    def _capture(self, captured: list[Command]) -> None:
        for recorded in self.pending:
            lowest = captured[-1].level + 1 if captured else 0
            captured += [c._replace(level=lowest + c.level) for c in recorded.commands]

    def _retire(self, seconds: float) -> bool:
        oldest = self._in_flight[0]
        if done := self._runtime.wait(oldest.ticket, seconds):
            self.finished = oldest.serial
            self._in_flight.popleft()
        return done

    def poll(self) -> None:
        """Note which submissions have finished, without waiting."""
        while self._in_flight and self._retire(0):
            pass

    def wait(self, serial: int) -> None:
        """Wait until this submission has finished, and submit it first if it is still pending."""
        if serial == self.serial:
            self.flush()
        while self._in_flight and self.finished < serial:
            self._retire(_POLL_SECONDS)
        if serial == self.serial:  # Nothing was pending.
            self.serial += 1
            self.finished = serial

    def drain(self) -> None:
        self.wait(self.serial)

    def abandon(self, serial: int, count: int) -> None:
        """Drop the pending work that came after the first `count` recordings of `serial`."""
        del self.pending[count if serial == self.serial else 0 :]

    def close(self) -> None:
        for holder in (self.pending, self._in_flight, self.recordings):
            holder.clear()

    @contextmanager
    def captured(self) -> Iterator[list[Command]]:
        """Yield a list that gathers the dispatches which run within a `with`, for timing them."""
        self.drain()
        self._captured = []
        try:
            yield self._captured
            self.drain()
        finally:
            self._captured = None
