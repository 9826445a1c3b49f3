"""Runs a command's calls on a few threads, or on a Dask cluster."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from vkops.cli.pipeline import WORKERS
from vkops.device import current_device
from vkops.errors import ArgumentError


@contextmanager
def started(scheduler: str | None) -> Iterator[tuple[Callable[..., Any], int]]:
    """Yield what starts a call and gives its future, and how many calls to start at once."""
    if scheduler:
        from distributed import Client

        try:
            client = Client(scheduler)
        except (OSError, ValueError) as error:
            raise ArgumentError(
                f"cannot reach --scheduler {scheduler}: {error}", fix="check its address"
            ) from error
        with client:
            yield client.submit, 4 * max(sum(client.nthreads().values()), 1)
        return
    device = current_device()

    def on_device(function: Callable[..., Any], *arguments: Any) -> None:
        with device:
            function(*arguments)

    with ThreadPoolExecutor(WORKERS) as pool:
        yield lambda *call: pool.submit(on_device, *call), WORKERS


def in_turn(calls: Iterable[Any], most: int) -> Generator[None, None, None]:
    """Take futures so that up to `most` are going, and yield as each is done."""
    going: deque[Any] = deque()
    try:
        for future in calls:
            going.append(future)
            if len(going) == most:
                yield going[0].result()
                going.popleft()
        for future in going:
            yield future.result()
    finally:  # Nothing may write to the folder once it has been removed.
        for future in going:
            future.exception()
