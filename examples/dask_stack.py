"""Resizes a chunked stack of images on a Dask cluster. Each worker opens a device of its own."""

from __future__ import annotations

from typing import Any

import dask.array as da
import numpy as np
from dask.distributed import Client

import vkops

OPTIONS: dict[str, Any] = {"scale_factor": 0.25, "mode": "bilinear", "antialias": True}


def resize(stack: Any) -> Any:
    """The stack is (N, C, H, W), and is chunked along N and C alone."""
    *_, height, width = vkops.meta.interpolate(stack.shape, **OPTIONS)
    chunks = (*stack.chunks[:2], (height,), (width,))
    return stack.map_blocks(vkops.interpolate, **OPTIONS, chunks=chunks, meta=stack._meta)


if __name__ == "__main__":
    images = np.random.default_rng(0).random((10, 3, 250, 330), np.float32)
    with Client(n_workers=2, threads_per_worker=2, dashboard_address=None):
        small = resize(da.from_array(images, chunks=(4, 3, -1, -1)))
        result = small.compute()
    np.testing.assert_allclose(result, vkops.reference.interpolate(images, **OPTIONS), atol=1e-5)
    assert result.shape == small.shape
    print(images.shape, "->", result.shape, "in", small.npartitions, "chunks")
