"""YOLO's SPPF block: three chained max pools, compiled once and run on frames of changing size."""

from __future__ import annotations

import numpy as np

import vkops
from vkops.dtypes import Array


@vkops.compile
def pyramid(x: Array) -> list[Array]:
    levels = [vkops.max_pool2d(x, 5, 1, 2)]
    for _ in range(2):
        levels.append(vkops.max_pool2d(levels[-1], 5, 1, 2))
    return levels


def sppf(x: Array) -> Array:
    return np.concatenate([x, *pyramid(x)], axis=1)


if __name__ == "__main__":
    for size in (20, 20), (12, 20), (15, 9):
        features = np.random.default_rng(0).standard_normal((1, 256, *size), np.float32)
        pooled = sppf(features)
        # The chain stands for the original block's windows of 5, 9 and 13.
        wide = [vkops.reference.max_pool2d(features, k, 1, k // 2) for k in (5, 9, 13)]
        np.testing.assert_array_equal(pooled[:, 256:], np.concatenate(wide, axis=1))
        print(features.shape, "->", pooled.shape)
