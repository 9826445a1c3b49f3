"""Finds the peaks of noisy heat maps of changing size, as a keypoint detector does."""

from __future__ import annotations

import numpy as np

import vkops


@vkops.compile
def peak_mask(heatmap: vkops.Tensor, threshold: float = 0.5) -> vkops.Tensor:
    """Two dispatches, and only a byte for each pixel has to come back."""
    smooth = vkops.avg_pool2d(heatmap[None], 3, 1, 1)
    is_peak = vkops.max_pool2d(smooth, 5, 1, 2) == smooth
    return vkops.where(smooth > threshold, is_peak, False)[0]


if __name__ == "__main__":
    for height, width in (96, 128), (64, 48), (75, 101):
        planted = [[height // 4, width // 3], [height - 9, width - 12]]
        rows, columns = np.ogrid[:height, :width]
        blobs = sum(np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / 8) for y, x in planted)
        noisy = blobs + np.random.default_rng(0).normal(0, 0.02, (height, width))
        found = np.argwhere(peak_mask(vkops.tensor(noisy.astype(np.float32))).numpy()).tolist()
        assert found == planted, found
        print(f"{height} x {width}: peaks at {found}")
