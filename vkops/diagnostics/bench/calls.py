"""What a warm call costs the thread that makes it."""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import vkops
from vkops.device import Device
from vkops.diagnostics.bench import measure

_CALLS = 100  # In a turn. The stream holds that many, so none waits for the device.


def thread_seconds(device: Device, call: Callable[[], Any], count: int) -> float:
    """Return this thread's mean time for `count` calls, which start on an idle device."""
    device.synchronize()
    start = time.thread_time()
    for _ in range(count):
        call()
    return (time.thread_time() - start) / count


def _python_calls(call: Callable[[], Any]) -> int:
    events: list[str] = []
    sys.setprofile(lambda _, event, __: events.append(event))
    try:
        call()
    finally:
        sys.setprofile(None)
    return events.count("call") - 1


def _pooled(x: Any) -> Any:
    return vkops.max_pool2d(x, 2)


def costs(device: Device, repeats: int, has_torch: bool) -> list[dict[str, Any]]:
    """Return a row for each kind of warm call, with what it costs the calling thread.

    The unit is PyTorch's own `max_pool2d` of the tiny array, on the CPU.
    """
    rng = np.random.default_rng(0)
    layer, tiny = (rng.random(shape, np.float32) for shape in ((1, 56, 56, 56), (1, 1, 4, 4)))
    resident, compiled = vkops.tensor(layer, device=device), vkops.compile(_pooled)
    calls: dict[str, tuple[Callable[[], Any], Any]] = {
        "On a 700 KB Tensor": (lambda: vkops.max_pool2d(resident, 2), layer),
        "A compiled function on it": (lambda: compiled(resident), layer),
        "A tiny array to an array": (lambda: vkops.max_pool2d(tiny, 2), tiny),
    }
    timed = {name: call for name, (call, _) in calls.items()}
    if has_torch:
        import torch

        small, pool = torch.from_numpy(tiny), torch.nn.functional.max_pool2d
        timed["torch"] = lambda: pool(small, 2)
    with device:
        for name, (call, x) in calls.items():
            measure.verify(name, call(), vkops.reference.max_pool2d(x, 2), exact=True)
        turns = [
            [thread_seconds(device, c, _CALLS) for c in timed.values()] for _ in range(repeats)
        ]
        seconds = dict(zip(timed, map(statistics.median, zip(*turns, strict=True)), strict=True))
        rows = []
        for name, (call, _) in calls.items():
            count = min(_python_calls(call) for _ in range(5))
            row = {"call": name, "Python calls": count, "µs": 1e6 * seconds[name]}
            rows.append(
                row | ({"PyTorch calls": seconds[name] / seconds["torch"]} if has_torch else {})
            )
        device.synchronize()
    return rows
