"""How fast arrays reach the device and come back."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

import vkops
from vkops.device import Device
from vkops.diagnostics.bench import calls, measure, timing
from vkops.dtypes import Array


def _there_and_back(x: Array, out: Array) -> Any:
    """Do the least work that reads all of one array and writes half as much."""
    return vkops.max_pool2d(x, (2, 1), out=out)


def rates(device: Device, mib: int, repeats: int) -> dict[str, Any]:
    """Return the rate of each kind of transfer, in GB/s.

    The last entry is the calling thread's time with both ends pinned, over that of one copy.
    """
    words = np.arange(mib << 18, dtype=np.int32).reshape(1, 16, -1, 256)
    with device:
        plain = words, np.empty_like(words[:, :, ::2])
        pinned = vkops.pinned(words.shape, words.dtype), vkops.pinned(plain[1].shape, words.dtype)
        pinned[0][...], spare, resident = words, words.copy(), vkops.tensor(words, layout="planar")
        timed: dict[str, Callable[[], Any]] = {
            "upload": measure.waited(device, lambda: vkops.tensor(words, layout="planar")),
            "pinned upload": measure.waited(
                device, lambda: vkops.tensor(pinned[0], layout="planar")
            ),
            "download": resident.numpy,
            "array to array": lambda: _there_and_back(*plain),
            "pinned to pinned": lambda: _there_and_back(*pinned),
        }
        for name, call in [*timed.items()] * 2:  # The second run is in chunks.
            measure.verify(name, call(), words[:, :, 1::2] if " to " in name else words, exact=True)
        times = timing.alternate(timed, repeats)
        both = timed["pinned to pinned"], lambda: np.copyto(spare, words)
        turns = [[calls.thread_seconds(device, call, 1) for call in both] for _ in range(repeats)]
    found = {f"{name} GB/s": words.nbytes / ms / 1e6 for name, ms in times.items()}
    own, copy = map(statistics.median, zip(*turns, strict=True))
    return {"MiB": mib} | found | {"pinned: thread over a copy": own / copy if copy else None}
