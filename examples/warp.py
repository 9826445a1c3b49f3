"""Turns a photograph, puts it in perspective, ripples it and crops it, and draws the results."""

from __future__ import annotations

import argparse

import numpy as np
import photograph
from demo import side_by_side

import vkops
from vkops.dtypes import Array


def ripples(side: int) -> Array:
    """A grid that moves each row sideways, and the lower ones more."""
    grid = vkops.affine_grid(np.eye(2, 3, dtype="float32")[None], (1, 1, side, side))
    grid[..., 0] += 0.06 * grid[..., 1].clip(0) * np.sin(40 * grid[..., 1])
    return grid


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", default="warp.png")
    pixels = photograph.load()[..., :512, :]
    photo, x = pixels[0].transpose(1, 2, 0), pixels.astype("float32") / 255
    rotation, perspective = (
        [[0.4, 0.2, -4], [-0.2, 0.4, 98]],
        [[0.9, 0, 20], [0, 0.55, 10], [0.0015, 0, 1]],
    )
    panels = {
        "vision.warp, reflected": vkops.vision.warp(photo, rotation, 300, edges="reflect"),
        "vision.warp, perspective": vkops.vision.warp(photo, perspective, 300, filter="bicubic"),
        "grid_sample": vkops.grid_sample(x, ripples(300), padding_mode="border"),
        "roi_align": vkops.roi_align(x, [[0, 150.5, 100.5, 380, 330]], 28, aligned=True),
    }
    side_by_side(panels).save(parser.parse_args().output)
