"""A thread that submits work which was queued while the device was busy."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

_FIRST_DELAY = 0.0005  # It is in seconds. Calls that come sooner share a submission.
_LONGEST_DELAY = 0.004


class Flusher:
    def __init__(self, flush: Callable[[], bool]) -> None:
        """Take the function that submits work, which returns whether to call it again."""
        self._flush = flush
        self._alarms: SimpleQueue[bool] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self.is_set = False

    def set(self) -> None:
        """Have `flush` called soon."""
        if self._thread is None:
            thread = threading.Thread(target=self._run, name="vkops-flusher", daemon=True)
            with suppress(RuntimeError):  # Python is exiting. Any wait still submits the work.
                thread.start()
            self._thread = thread
        self._alarms.put(True)
        self.is_set = True

    def stop(self) -> None:
        self._alarms.put(False)

    def _run(self) -> None:
        while self._alarms.get():
            time.sleep(delay := _FIRST_DELAY)
            while self._flush():
                time.sleep(delay := min(2 * delay, _LONGEST_DELAY))
