"""The queue: gathers commands into numbered batches, and knows which have finished."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import NamedTuple

from vkops.runtime.protocol import Command, Resource, Runtime
from vkops.support.interrupts import Uninterrupted
from vkops.support.lru import Lru

_BATCH_COMMANDS = 128
_BATCH_WORK = 1 << 18  # Enough to hide the cost of a submission.
_IN_FLIGHT = 16
_RECORDED_COMMANDS = 512
_POLL_SECONDS = 0.05  # Between chances for Ctrl-C.


class _Batch(NamedTuple):
    serial: int
    ticket: object
    recording: Resource


class Stream:
    def __init__(self, runtime: Runtime, most_work: int) -> None:
        self._runtime, self._most_work = runtime, most_work
        self.serial = 1  # Of the batch being gathered.
        self.finished = self.submitted_commands = 0
        self.pending: list[Command] = []
        self._work = 0
        self._in_flight: deque[_Batch] = deque()
        self._recordings: Lru[Resource] = Lru(_RECORDED_COMMANDS)
        self._captured: list[Command] | None = None

    def make_room(self, work: int) -> int:
        """The serial of the batch that the next command, of this much work, joins."""
        if self._work + work > self._most_work:
            self.flush()
        self._work += work
        return self.serial

    def flush_if_due(self) -> None:
        if self._work >= _BATCH_WORK or len(self.pending) >= _BATCH_COMMANDS:
            self.flush()

    def flush(self) -> None:
        if not self.pending:
            return
        self.poll()
        if len(self._in_flight) >= _IN_FLIGHT:
            self.wait(self._in_flight[0].serial)
        commands = tuple(sorted(self.pending, key=attrgetter("level")))
        if self._captured is not None:
            lowest = self._captured[-1].level + 1 if self._captured else 0
            self._captured += [c._replace(level=lowest + c.level) for c in commands]
        recording = self._recordings.get(commands) or self._record(commands)
        with Uninterrupted():
            self._in_flight.append(_Batch(self.serial, self._runtime.submit(recording), recording))
            self.submitted_commands += len(commands)
            self.pending.clear()
            self.serial, self._work = self.serial + 1, 0
        self._runtime.collect()

    def _record(self, commands: tuple[Command, ...]) -> Resource:
        recording = self._runtime.record(commands)
        if any(r.borrowed is not None for command in commands for r in command.resources):
            return recording
        return self._recordings.put(commands, recording, max(len(commands), 8))

    def _retire(self, seconds: float) -> bool:
        oldest = self._in_flight[0]
        if done := self._runtime.wait(oldest.ticket, seconds):
            self.finished = oldest.serial
            self._in_flight.popleft()
        return done

    def poll(self) -> None:
        while self._in_flight and self._retire(0):
            pass

    def wait(self, serial: int) -> None:
        if serial == self.serial:
            self.flush()
        while self._in_flight and self.finished < serial:
            self._retire(_POLL_SECONDS)
        if serial == self.serial:  # The batch was empty.
            self.serial += 1
            self.finished = serial

    def drain(self) -> None:
        self.wait(self.serial)

    def abandon(self, serial: int, count: int) -> None:
        """Drop what is still unsubmitted of all that came after `count` commands of a batch."""
        del self.pending[count if serial == self.serial else 0 :]

    @contextmanager
    def captured(self) -> Iterator[list[Command]]:
        """The commands that a block runs, for timing them."""
        self.drain()
        self._captured = []
        try:
            yield self._captured
            self.drain()
        finally:
            self._captured = None

    def forget_recordings(self) -> None:
        self._recordings.clear()
