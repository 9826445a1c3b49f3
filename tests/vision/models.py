"""Seeded inputs for other libraries' processors, and checksums of what those gave.

`tests/models/` compares with the libraries themselves, and records `models.json`.
"""

import json
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

RECORDS = Path(__file__).with_name("models.json")
SHAPES = [(427, 640), (333, 251), (96, 96), (37, 410), (180, 121)]
LETTERBOXED = [(720, 1280), (1300, 651), (333, 500), (64, 64)]


def photos(shapes=SHAPES):
    rng = np.random.default_rng(0)
    return [rng.integers(0, 256, (*shape, 3), "uint8") for shape in shapes]


def pictures():
    """With a grey one, and two that have transparency."""
    *colour, first, second = map(Image.fromarray, photos())
    first.putalpha(first.getchannel(0))
    second = second.convert("P")
    second.info["transparency"] = 0
    return [*colour[1:], colour[0].convert("L"), first, second]


def checksum(array, mean=None, std=None):
    """Floats count as the bytes that they came from, and must be within 2e-5 of those or 0."""
    array = np.asarray(array)
    found = [list(array.shape), str(array.dtype)]
    if array.dtype.kind == "f":
        # SigLIP 2's patches have their channels last.
        planes = array.reshape((-1, 3, 1) if array.ndim == 3 else (len(array), len(mean), -1))
        mean, std = (np.reshape(x, (-1, 1)) for x in (mean, std))
        levels = np.rint((planes * std + mean) * 255)
        is_level = abs((levels / 255 - mean) / std - planes) <= 2e-5
        assert (is_level | (planes == 0)).all()
        array = np.where(is_level, levels, -1).astype("int16")
    return [*found, zlib.crc32(np.ascontiguousarray(array))]


def recorded():
    return json.loads(RECORDS.read_text())
