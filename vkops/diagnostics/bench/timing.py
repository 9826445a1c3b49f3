"""Two clocks: the wall's and the device's."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

from vkops.device import Device, engine_of

_SETTLE_SECONDS = 0.02
_LONG_SECONDS = 2  # A call that takes so long is timed once.


def alternate(calls: Mapping[str, Callable[[], Any]], repeats: int) -> dict[str, float]:
    """Return each call's median milliseconds. They take turns, so that noise falls on all alike.

    A turn starts with untimed calls, which outlast the last library's spinning OpenMP threads. A
    pause would not do: threads that wake after one often share a core.
    """
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(repeats):
        for name, call in calls.items():
            if samples[name] and samples[name][-1] > _LONG_SECONDS:
                continue
            settled = time.perf_counter() + _SETTLE_SECONDS
            while (start := time.perf_counter()) < settled:
                call()
            if start - settled > _LONG_SECONDS:
                start = settled - _SETTLE_SECONDS
            else:
                call()
            samples[name].append(time.perf_counter() - start)
    return {name: 1e3 * statistics.median(seconds) for name, seconds in samples.items()}


def stopwatch(device: Device, call: Callable[[], Any]) -> Callable[[], float]:
    """Return a function that runs a call's commands again, and gives milliseconds by timestamps.

    The commands write to the call's scratch memory, which a later call may have been lent since.
    """
    engine = engine_of(device)
    with engine.captured() as commands:
        results = call()

    def run(_alive: object = results) -> float:
        return 1e3 * engine.guarded(lambda executor: executor.runtime.time(commands))

    return run


def device_time(device: Device, call: Callable[[], Any], repeats: int) -> float:
    run = stopwatch(device, call)
    return statistics.median(run() for _ in range(repeats))
