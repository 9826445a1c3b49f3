"""Makes a chunked stack's voxels cubic, on a Dask cluster. Each worker opens its own device."""

from __future__ import annotations

from typing import Any

import dask.array as da
import numpy as np
from dask.distributed import Client

import vkops

OPTIONS: dict[str, Any] = {"scale_factor": (3.3, 1, 1), "mode": "trilinear"}

if __name__ == "__main__":
    stack = np.random.default_rng(0).integers(0, 4096, (1, 1, 32, 250, 330), np.uint16)
    with Client(n_workers=2, threads_per_worker=2, dashboard_address=None):
        cubic = vkops.dask.interpolate(da.from_array(stack, (1, 1, 8, 128, 128)), **OPTIONS)
        result = cubic.compute()
    assert np.array_equal(result, vkops.interpolate(stack, **OPTIONS))
    print(stack.shape, "->", result.shape, "in", cubic.npartitions, "chunks, with no seams")
