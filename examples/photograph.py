"""A public-domain photograph for the examples, from those that Matplotlib ships."""

from __future__ import annotations

import importlib.util
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from vkops.dtypes import Array


def load(path: str | None = None) -> Array:
    """As uint8 (1, 3, H, W). The default is the US Navy's portrait of Grace Hopper."""
    if not path:
        matplotlib = importlib.util.find_spec("matplotlib")
        if not matplotlib or not matplotlib.origin:
            raise FileNotFoundError("no image was given; give one, or `pip install matplotlib`")
        path = str(Path(matplotlib.origin).parent / "mpl-data/sample_data/grace_hopper.jpg")
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB")).transpose(2, 0, 1)[None]
