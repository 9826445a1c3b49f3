"""How fast arrays reach the device and come back."""

from __future__ import annotations

import numpy as np

from vkops.device import Device
from vkops.diagnostics.bench import measure, timing
from vkops.tensors import tensor


def gb_per_s(device: Device, nbytes: int, repeats: int) -> dict[str, float]:
    words = np.arange(nbytes // 4, dtype=np.int32)[None]
    upload = measure.waited(device, lambda: tensor(words, layout="planar", device=device))
    resident = upload()
    measure.verify("a transfer", resident.numpy(), words, exact=True)
    times = timing.alternate({"upload": upload, "download": resident.numpy}, repeats)
    return {direction: nbytes / ms / 1e6 for direction, ms in times.items()}
