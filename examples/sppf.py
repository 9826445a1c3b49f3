"""YOLO's SPPF block: three chained max pools, compiled once and run on frames of changing size."""

from __future__ import annotations

import numpy as np

import vkops


@vkops.compile
def sppf(x: vkops.Tensor) -> vkops.Tensor:
    """Each pool writes straight into its part of the result, and the next reads it from there."""
    levels = [x]
    for _ in range(3):
        levels.append(vkops.max_pool2d(levels[-1], 5, 1, 2))
    return vkops.cat(levels, 1)


if __name__ == "__main__":
    for size in (20, 20), (12, 20), (15, 9):
        features = np.random.default_rng(0).standard_normal((1, 256, *size), np.float32)
        pooled = sppf(on_device := vkops.tensor(features))
        # The chain stands for the original block's windows of 5, 9 and 13.
        wide = [vkops.reference.max_pool2d(features, k, 1, k // 2) for k in (5, 9, 13)]
        np.testing.assert_array_equal(pooled, np.concatenate([features, *wide], axis=1))
        print(features.shape, "->", pooled.shape)
    print(vkops.explain(sppf, on_device))
