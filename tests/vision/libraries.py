"""The libraries' own resizing, and seeded random sizes."""

from functools import partial

import cv2
import numpy as np
import torch
from PIL import Image

OPENCV = {
    "nearest": cv2.INTER_NEAREST,
    "bilinear": cv2.INTER_LINEAR,
    "area": cv2.INTER_AREA,
    "bicubic": cv2.INTER_CUBIC,
}


def pillow(image, size, name):
    """A channel at a time, or it would weight colours by alpha."""
    method, planes = Image.Resampling[name.upper()], np.atleast_3d(image).transpose(2, 0, 1)
    resized = [np.asarray(Image.fromarray(plane).resize(size[::-1], method)) for plane in planes]
    return np.stack(resized, 2).reshape(*size, *image.shape[2:])


def pytorch(image, size, name):
    x = torch.tensor(np.atleast_3d(image).copy()).permute(2, 0, 1)[None].contiguous()
    resize = partial(torch.nn.functional.interpolate, mode=name, antialias=name != "nearest")
    if size[1] == 1:  # PyTorch is wrong at a width of 1, so give it two equal rows or columns.
        x = resize(x.mT.repeat_interleave(2, 3), (1, 2 * x.shape[2]))[..., ::2].mT
        y = resize(x.repeat_interleave(2, 3), (size[0], 2))[..., :1]
    else:
        y = resize(x, size)
    return y[0].permute(1, 2, 0).numpy().reshape(*size, *image.shape[2:])


def opencv(image, size, name):
    resized = cv2.resize(np.ascontiguousarray(image), size[::-1], interpolation=OPENCV[name])
    return resized.reshape(*size, *image.shape[2:])


RESIZERS = {"pillow": pillow, "torch": pytorch, "opencv": opencv}
EDGES = [
    ((1, 1), (5, 3)),
    ((1, 90), (7, 1)),
    ((3000, 2), (3, 9)),
    ((5, 4000), (40, 2)),
    ((20, 24), (10, 12)),
    ((9, 9), (9, 30)),
    ((31, 8), (4, 8)),
]


def cases(count):
    """Images and the sizes to make them, which may shrink on one axis and grow on the other."""
    rng = np.random.default_rng(0)
    drawn = [
        tuple(map(tuple, rng.integers(1, rng.choice([12, 150]), (2, 2)).tolist()))
        for _ in range(count)
    ]
    for turn, (shape, size) in enumerate(EDGES + drawn):
        channels = [(3,), (), (3,), (4,), (3,), (2,)][turn % 6]
        image = rng.integers(0, 256, (*shape, *channels), "uint8")
        yield (image if turn % 4 else (image > 127).astype("uint8") * 255), size
