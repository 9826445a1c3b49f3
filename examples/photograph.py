"""A public-domain photograph for the examples, from those that Matplotlib ships."""

from __future__ import annotations

import importlib.util
from pathlib import Path
from typing import Any

import numpy as np
import PIL
from PIL import Image, ImageOps

from vkops.dtypes import Array

IMAGENET: dict[str, Any] = {
    "filter": "bicubic",
    "like": "pillow" if int(PIL.__version__.split(".")[0]) > 12 else "pillow12",
    "fit": "crop",
    "short_side": 256,
    "mean": (0.485, 0.456, 0.406),
    "std": (0.229, 0.224, 0.225),
}


def samples() -> Path:
    matplotlib = importlib.util.find_spec("matplotlib")
    if not matplotlib or not matplotlib.origin:
        raise FileNotFoundError("no image was given; give one, or `pip install matplotlib`")
    return Path(matplotlib.origin).parent / "mpl-data/sample_data"


def load(path: str | None = None) -> Array:
    """As uint8 (1, 3, H, W). The default is the US Navy's portrait of Grace Hopper."""
    with Image.open(path or samples() / "grace_hopper.jpg") as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB")).transpose(2, 0, 1)[None]


def with_pillow(photo: Image.Image) -> Array:
    """What torchvision's Resize(256), CenterCrop(224), ToTensor and Normalize do."""
    width, height = (256 * side // min(photo.size) for side in photo.size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    resized = photo.convert("RGB").resize((width, height), Image.Resampling.BICUBIC)
    pixels = np.asarray(resized.crop((left, top, left + 224, top + 224)), np.float32)
    mean, deviation = np.array([IMAGENET["mean"], IMAGENET["std"]], np.float32)
    return ((pixels / 255 - mean) / deviation).transpose(2, 0, 1)
