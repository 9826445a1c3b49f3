"""Whole jobs beside the usual tools: a scan's spline, and a folder's photographs."""

from __future__ import annotations

import compileall
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import vkops
from vkops.diagnostics.bench import measure, timing

_EDGES: dict[str, Any] = {"mode": "nearest", "grid_mode": True}
_ZOOM = 3, 0.7, 0.7
_PILLOW = """
import pathlib, sys
from PIL import Image
for path in pathlib.Path(sys.argv[1]).iterdir():
    small = Image.open(path).resize((224, 224), Image.BICUBIC)
    small.save(f"{sys.argv[2]}/{path.name}", quality=95)
"""


def spline(which: str) -> dict[str, float]:
    """Return SciPy's time over vkops' for a CT, and vkops' time for ten such scans over one.

    The ten lie end to end.
    """
    import scipy.ndimage

    scan, found = np.random.default_rng(0).integers(-1000, 2000, (128, 512, 512), np.int16), {}

    def keep(name: str, zoom: Any, x: Any) -> None:
        found[name] = zoom(x, _ZOOM, **_EDGES)

    calls = {
        "scipy": partial(keep, "scipy", scipy.ndimage.zoom, scan),
        "vkops": partial(keep, "vkops", vkops.ndimage.zoom, scan),
        "ten": partial(keep, "ten", vkops.ndimage.zoom, np.tile(scan, (10, 1, 1))),
    }
    with vkops.Device(which, runtime="vulkan"):
        times = timing.alternate(calls, 1)
    measure.verify("zoom", found["vkops"], found["scipy"], exact=False)
    for copy in np.split(found["ten"], 10):  # Away from where the scans meet.
        measure.verify("ten scans", copy[48:-48:9], found["scipy"][48:-48:9], exact=False)
    return {"over SciPy": times["scipy"] / times["vkops"], "at 10x": times["ten"] / times["vkops"]}


def folder(which: str) -> dict[str, float]:
    """Return the time of `vkops run resize` over a Pillow loop's, as processes on 120 JPEGs."""
    from matplotlib import cbook
    from PIL import Image

    compileall.compile_dir(vkops.__path__[0], quiet=1)  # As pip does.
    photo = Image.open(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
    rng = np.random.default_rng(0)
    ratios = {}
    for name, sides in ("0.25 megapixels", (350, 650)), ("2.5 megapixels", (1200, 2000)):
        with tempfile.TemporaryDirectory() as root:
            source, ours, theirs = folders = [
                Path(root, part) for part in ("in", "vkops", "pillow")
            ]
            for path in folders:
                path.mkdir()
            for n, size in enumerate(rng.integers(*sides, (120, 2)).tolist()):
                photo.resize(size).save(source / f"{n}.jpg", quality=90)
            run = f"-m vkops run resize --size 224 --filter bicubic --overwrite --device {which}"
            commands: dict[str, list[Any]] = {
                "vkops": [*run.split(), "--runtime", "vulkan", source, "-o", ours],
                "pillow": ["-c", _PILLOW, source, theirs],
            }
            start = partial(subprocess.run, check=True, capture_output=True)
            times = timing.alternate(
                {k: partial(start, [sys.executable, *x]) for k, x in commands.items()}, 3
            )
            for path in theirs.iterdir():
                pair = (np.asarray(Image.open(x)) for x in (ours / path.name, path))
                measure.verify(path.name, *pair, exact=True)
        ratios[name] = times["vkops"] / times["pillow"]
    return ratios
