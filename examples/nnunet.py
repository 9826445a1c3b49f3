"""nnU-Net's round trip: a scan and its labels go to one spacing, and logits come back as labels.

Each step is checked against what nnU-Net itself calls, which is scikit-image and PyTorch.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import skimage.transform
import torch

import vkops

SPACING, TARGET_SPACING = (3.0, 0.8, 0.8), (1.5, 1.2, 1.2)  # In millimetres.


def phantom() -> tuple[Any, Any]:
    """Return a noisy CT of two nested organs, and its labels."""
    z, y, x = np.ogrid[-1:1:40j, -1:1:150j, -1:1:150j]
    labels = (z**2 + y**2 + x**2 < 0.7).astype("uint8")
    labels[z**2 + (y - 0.2) ** 2 + 2 * x**2 < 0.15] = 2
    noise = np.random.default_rng(0).normal(0, 20, labels.shape)
    return (np.array([-1000, 50, 400])[labels] + noise).astype("float32"), labels


@vkops.compile
def to_labels(logits: Any, shape: tuple[int, ...]) -> Any:
    """These two steps run as one, so the logits are never stored at full size."""
    return vkops.argmax(vkops.interpolate(logits, shape, mode="trilinear"), 1).astype("uint8")[0]


def main() -> None:
    scan, labels = phantom()
    shape = tuple(np.round(np.multiply(scan.shape, SPACING) / TARGET_SPACING).astype(int).tolist())

    resampled = vkops.ndimage.resize(scan, shape, order=3, anti_aliasing=False)
    wanted = skimage.transform.resize(scan, shape, 3, "edge", anti_aliasing=False)
    np.testing.assert_allclose(resampled, wanted, atol=0.01)
    print(f"The scan goes from {scan.shape} to {shape}, within 0.01 HU of scikit-image")

    resampled_labels = vkops.ndimage.resize(labels, shape, labels=True)
    masks = (np.equal(labels, label).astype(float) for label in range(3))
    weights = [skimage.transform.resize(x, shape, 1, "edge", anti_aliasing=False) for x in masks]
    np.testing.assert_array_equal(resampled_labels, np.round(weights, 9).argmax(0))
    print("Its labels are those with the most weight in scikit-image's resized masks")

    # A voxel's distance from each organ's usual value stands for a network's logits.
    logits = np.stack([-abs(resampled - value) for value in (-1000, 50, 400)])[None]
    predicted = to_labels(logits, scan.shape)
    enlarged = torch.nn.functional.interpolate(
        torch.from_numpy(logits), scan.shape, mode="trilinear"
    )
    agreement = (predicted == enlarged.argmax(1)[0].numpy()).mean()
    np.testing.assert_allclose(agreement, 1, atol=1e-5)  # Two logits may differ in their last bits.
    print(f"Back on the first grid, {agreement:.2%} of the labels are PyTorch's")


if __name__ == "__main__":
    main()
