"""A scan's jobs beside SciPy, scikit-image and volresample. Every result is checked."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import vkops
from vkops import ndimage
from vkops.diagnostics.bench import timing
from vkops.dtypes import Array

Call = Callable[[], Any]
_RNG = np.random.default_rng(0)
_SIZE = 150, 180, 180


def _speedup(name: str, ours: Call, theirs: Call, error: float = 1e-5) -> tuple[str, float]:
    found, wanted = np.asarray(ours()), np.asarray(theirs())
    np.testing.assert_allclose(
        found, wanted, 0, 1 if found.dtype.kind == "i" else error, err_msg=name
    )
    times = timing.alternate({"ours": ours, "theirs": theirs}, 3)
    return name, times["theirs"] / times["ours"]


def _over_scipy(name: str, function: str, *given: Any, **options: Any) -> tuple[str, float]:
    import scipy.ndimage

    calls = (partial(getattr(ops, function), *given, **options) for ops in (ndimage, scipy.ndimage))
    ours, theirs = calls
    return _speedup(f"{name}, over SciPy", ours, theirs)


def _resizes(scan: Array) -> Iterator[tuple[str, float]]:
    import skimage.transform
    import volresample

    for order, mode in (1, "linear"), (3, "cubic"):
        plain: dict[str, Any] = {"mode": "edge", "anti_aliasing": False}
        ours = partial(ndimage.resize, scan, _SIZE, order, **plain)
        theirs = partial(skimage.transform.resize, scan, _SIZE, order, **plain)
        yield _speedup(f"resize at order {order}, over scikit-image", ours, theirs)
        # volresample reflects at the edges, does not clip, and has positions in float32.
        ours = partial(ours, mode="symmetric", clip=False)
        theirs = partial(volresample.resample, scan, _SIZE, mode)
        yield _speedup(f"resize at order {order}, over volresample", ours, theirs, 1e-4)


def _patches(volume: Array) -> tuple[str, float]:
    """Time small patches beside SciPy. Each has a matrix that no call has seen."""
    import scipy.ndimage

    def cut(ops: Any, rng: np.random.Generator) -> list[Array]:
        matrices, offsets = (
            np.eye(3) + rng.normal(0, 0.15, (100, 3, 3)),
            rng.uniform(5, 80, (100, 3)),
        )
        pairs = zip(matrices, offsets, strict=True)
        return [ops.affine_transform(volume, *pair, (16, 16, 16), order=1) for pair in pairs]

    ours, theirs = (partial(cut, ops, np.random.default_rng(1)) for ops in (ndimage, scipy.ndimage))
    return _speedup("16³ patches, over SciPy", ours, theirs)


def speedups(which: str) -> dict[str, float]:
    image, volume = _RNG.random((1500, 1500), np.float32), _RNG.random((100, 160, 160), np.float32)
    points = np.indices(volume.shape) + _RNG.normal(0, 0.5, (3, *volume.shape))
    tilt = np.eye(3) + _RNG.normal(0, 0.1, (3, 3))
    with vkops.Device(which, runtime="vulkan"):
        found = [*_resizes(_RNG.random((60, 256, 256), np.float32))]
        for order in 1, 3:
            compare = partial(_over_scipy, order=order)
            found += [
                compare(f"rotate at order {order}: an image", "rotate", image, 20),
                compare(f"rotate at order {order}: a volume", "rotate", volume, 20),
                compare(f"map_coordinates at order {order}", "map_coordinates", volume, points),
                compare(f"affine_transform at order {order}", "affine_transform", volume, tilt),
            ]
        found.append(_over_scipy("gaussian_filter", "gaussian_filter", volume, 2))
        found.append(_patches(_RNG.integers(-1000, 2000, (300, 200, 200), np.int16)))
    return dict(found)


def growth(which: str) -> dict[str, float]:
    """Return the times of calls that should cost as much as their results, over a smaller one's."""
    signals = [_RNG.random(length, np.float32) for length in (5_000_000, 500_000)]
    volumes = [np.ones((200, 200, 200), dtype) for dtype in ("int64", "int16")]
    pairs = {
        "A cubic zoom of ten times the signal": [partial(ndimage.zoom, x, 1.5) for x in signals],
        "A thumbnail in int64, over int16": [
            partial(ndimage.zoom, x, 0.05, order=0) for x in volumes
        ],
    }
    with vkops.Device(which, runtime="vulkan"):
        times = {
            name: timing.alternate(dict(zip("ab", calls, strict=True)), 5)
            for name, calls in pairs.items()
        }
    return {name: each["a"] / each["b"] for name, each in times.items()}
