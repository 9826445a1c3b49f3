"""Calls whose cost shows a weak algorithm, each over the time that it should be near."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import vkops
from vkops.diagnostics.bench import measure, timing
from vkops.diagnostics.bench.copies import copier
from vkops.diagnostics.check.compare import as_arrays
from vkops.dtypes import Array

REPEATS = 15
_RNG = np.random.default_rng(0)
# The most that each ratio should be.
TARGETS = {
    "topk of 40 x 2000: k of 250 over 25": 10,
    "An average at stride 1: a window of 1,001 over 21": 4,
    "cat of 1,000 small arrays, over NumPy": 20,
    "argmax of 4 million, over a copy shader": 3,
    "Reflect pad of bytes, over a copy shader": 3,
    "NV12 at full size, over a copy shader": 3,
}
_IN_FLOAT64: dict[str, Callable[..., Any]] = {
    "max_pool2d": lambda ops, x: ops.max_pool2d(x, 3, 2, 1),
    "avg_pool2d": lambda ops, x: ops.avg_pool2d(x, 3, 2, 1),
    "zoom at order 1": lambda ops, x: ops.ndimage.zoom(x, 1.3, order=1),
    "zoom at order 3": lambda ops, x: ops.ndimage.zoom(x, 1.3),
}
TARGETS |= {f"{name}, float64 over float32": 4 for name in _IN_FLOAT64}


def _checked(call: Callable[..., Any], *operands: Any, exact: bool = True) -> Callable[[], Any]:
    """Check a call, and return it ready to time.

    `call` takes vkops or its reference, and then the operands.
    """
    measure.verify(str(call), call(vkops, *operands), call(vkops.reference, *operands), exact=exact)
    return partial(call, vkops, *operands)


def _ratio(ours: Callable[[], Any], other: Callable[[], Any]) -> float:
    times = timing.alternate({"ours": ours, "other": other}, REPEATS)
    return times["ours"] / times["other"]


def _over_a_copy(device: vkops.Device, call: Callable[..., Any], *arrays: Array) -> float:
    """Compare by the device's clock, with a copy that moves as many bytes."""
    tensors, wanted = (
        [vkops.tensor(x, layout="planar") for x in arrays],
        call(vkops.reference, *arrays),
    )
    measure.verify(str(call), call(vkops, *tensors), wanted, exact=True)
    copy, _ = copier(device, sum(x.nbytes for x in (*arrays, *as_arrays(wanted))))
    ours, theirs = (
        timing.device_time(device, x, REPEATS) for x in (partial(call, vkops, *tensors), copy)
    )
    return ours / theirs


def _nv12(ops: Any, luma: Any, chroma: Any) -> Any:
    return ops.vision.resize(vkops.vision.YUV(luma, chroma), luma.shape)


def _float64_costs(which: str, *, doubles: bool) -> list[float]:
    """Return each call's time in float64 over its time in float32."""
    wide = _RNG.random((1000, 1000))
    with vkops.Device(which, runtime="vulkan", limits={} if doubles else {"doubles": False}):
        return [
            _ratio(*(_checked(call, x, exact=False) for x in (wide, wide.astype(np.float32))))
            for call in _IN_FLOAT64.values()
        ]


def ratios(which: str) -> dict[str, float]:
    scores, signal = _RNG.random((40, 2000), np.float32), _RNG.random((1, 4, 250_000), np.float32)
    pieces, long = list(_RNG.random((1000, 4, 16), np.float32)), _RNG.random(4_000_000, np.float32)
    image, luma, chroma = (
        _RNG.integers(0, 256, shape, np.uint8)
        for shape in ((1, 3, 1080, 1920), (1080, 1920), (540, 960, 2))
    )
    with vkops.Device(which, runtime="vulkan") as device:
        best = (_checked(lambda ops, x, k=k: ops.topk(x, k), scores) for k in (250, 25))
        means = (
            _checked(lambda ops, x, k=k: ops.avg_pool1d(x, k, 1, k // 2), signal, exact=False)
            for k in (1001, 21)
        )
        found = [
            _ratio(*best),
            _ratio(*means),
            _ratio(_checked(lambda ops, x: ops.cat(x), pieces), partial(np.concatenate, pieces)),
            _over_a_copy(device, lambda ops, x: ops.argmax(x, 0), long),
            _over_a_copy(device, lambda ops, x: ops.pad(x, (5, 6, 7, 8), "reflect"), image),
            _over_a_copy(device, _nv12, luma, chroma),
        ]
    found += _float64_costs(which, doubles=True) + _float64_costs(which, doubles=False)
    emulated = [f"{name}, emulated float64 over float32" for name in _IN_FLOAT64]
    return dict(zip([*TARGETS, *emulated], found, strict=True))
