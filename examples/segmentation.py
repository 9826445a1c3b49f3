"""Turns coarse class scores into a full-size mask, and never holds the full-size scores.

The scores stand in for a network's: at an eighth of the size, how near a pixel is to each colour.
"""

from __future__ import annotations

import argparse

import numpy as np
import photograph
from PIL import Image

import vkops
from vkops.dtypes import Array

COLOURS = np.array(
    [(20, 20, 35), (95, 130, 195), (215, 140, 105), (240, 235, 230), (170, 40, 45)], np.uint8
)


def class_scores(photo: Array) -> vkops.Tensor:
    coarse = vkops.avg_pool2d(vkops.tensor(photo).astype("float32"), 8, ceil_mode=True)
    gap = coarse - COLOURS[:, :, None, None]
    return -vkops.amax(gap * gap, 1)[None]


@vkops.compile
def labels(scores: vkops.Tensor, size: tuple[int, ...]) -> vkops.Tensor:
    return vkops.argmax(vkops.interpolate(scores, size, mode="bilinear"), 1).astype("uint8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?")
    parser.add_argument("-o", "--output", default="segmentation.png")
    options = parser.parse_args()
    photo = photograph.load(options.image)
    scores, size = class_scores(photo), photo.shape[2:]
    print(vkops.explain(labels, scores, size))
    mask = labels(scores, size).numpy()[0]
    expected = vkops.interpolate(scores.numpy(), size, mode="bilinear").argmax(1)[0]
    np.testing.assert_array_equal(mask, expected)
    blocks = vkops.interpolate(vkops.argmax(scores, 1, keepdim=True), size).numpy()[0, 0]
    panels = photo[0].transpose(1, 2, 0), COLOURS[blocks], COLOURS[mask]
    sheet = Image.fromarray(np.concatenate(panels, axis=1))
    sheet.thumbnail((768, 768))
    sheet.save(options.output)
    print(f"Wrote {options.output}: the photograph, the coarse labels and the mask")


if __name__ == "__main__":
    main()
