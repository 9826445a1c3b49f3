"""The copy shader as a yardstick."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from vkops.calls.device_array import storage_of
from vkops.compiler.copying import Copy
from vkops.compiler.stages import Value
from vkops.device import Device, engine_of
from vkops.diagnostics.bench import timing
from vkops.dtypes import Array
from vkops.errors import DeviceError
from vkops.tensors import Tensor, tensor


def copier(device: Device, moved_bytes: int) -> tuple[Callable[..., Tensor], Array]:
    """Return a call that reads and writes this many bytes in all, and its right result."""
    words = min(moved_bytes // 2, device.limits.binding_bytes) // 4
    expected = np.arange(words, dtype=np.int32)[None]
    source, engine = tensor(expected, layout="planar", device=device), engine_of(device)
    ends = (Value(storage_of(source).desc),)
    stage = Copy(ends, ends)

    def call(out: Any = None) -> Tensor:
        with engine.locked():
            executor, held = engine.executor, storage_of(source)
            view = executor.allocate(held.desc) if out is None else storage_of(out)
            executor.run(stage, held, view)
        return Tensor(device, view)

    return call, expected


def copy_gb_per_s(device: Device, moved_bytes: int, repeats: int) -> float:
    call, expected = copier(device, moved_bytes)
    if not np.array_equal(call(), expected):
        raise DeviceError("the copy shader gave a wrong result; run `vkops check` and report it")
    return 2 * expected.nbytes / timing.device_time(device, call, repeats) / 1e6
