"""Finds the peaks of noisy heat maps of changing size, as a keypoint detector does."""

from __future__ import annotations

import numpy as np

import vkops
from vkops.dtypes import Array


@vkops.compile
def smooth_and_surround(heatmap: Array) -> tuple[Array, Array]:
    smooth = vkops.avg_pool2d(heatmap, 3, 1, 1)
    return smooth, vkops.max_pool2d(smooth, 5, 1, 2)


def find_peaks(heatmap: Array, threshold: float = 0.5) -> list[list[int]]:
    smooth, surround = smooth_and_surround(heatmap[None])
    peaks: list[list[int]] = np.argwhere(
        (smooth[0] == surround[0]) & (smooth[0] > threshold)
    ).tolist()
    return peaks


if __name__ == "__main__":
    for height, width in (96, 128), (64, 48), (75, 101):
        planted = [[height // 4, width // 3], [height - 9, width - 12]]
        rows, columns = np.ogrid[:height, :width]
        blobs = sum(np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / 8) for y, x in planted)
        noisy = blobs + np.random.default_rng(0).normal(0, 0.02, (height, width))
        found = find_peaks(noisy.astype(np.float32))
        assert found == planted, found
        print(f"{height} x {width}: peaks at {found}")
