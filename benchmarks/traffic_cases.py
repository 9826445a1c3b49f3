"""The calls whose traffic is counted: networks' layers, and odd and small planes beside them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from vkops.compiler.descs import Layout
from vkops.diagnostics import probes
from vkops.diagnostics.probes import Probe, Trial, backward, forward
from vkops.dtypes import FLOAT32, UINT8, DType, Shape

GROUPS = POOLING, RESAMPLING, SPLINES, PHOTOS, LAYOUTS = (
    "pooling and nearest",
    "other resampling",
    "splines",
    "photographs",
    "layouts",
)
_ELEMENTS = 1 << 20
_F = probes.FLOATS
_EDGES: dict[str, Any] = {"mode": "nearest", "grid_mode": True}
_MAX_3_2: dict[str, Any] = {"kernel_size": 3, "stride": 2, "padding": 1}


def _max(side: int, stride: int, padding: int = 0, **more: Any) -> Probe:
    return forward("max_pool2d", kernel_size=side, stride=stride, padding=padding, **more)


def _average(side: int, stride: int, padding: int = 0) -> Probe:
    return forward("avg_pool2d", _F, kernel_size=side, stride=stride, padding=padding)


def _antialiased(size: Shape, mode: str) -> Probe:
    return forward("interpolate", _F, size=size, mode=mode, antialias=True)


def _photo(size: Shape, like: str, filter: str) -> Probe:
    return probes.images("preprocess", lambda _: (size,), like=like, filter=filter)


_CALLS: dict[str, dict[str, tuple[Shape, Probe]]] = {
    POOLING: {
        "max 3/2": ((64, 112, 112), _max(3, 2, 1)),
        "max 3/2, odd": ((64, 147, 147), _max(3, 2)),
        "max 3/2 with indices, odd": ((48, 55, 55), _max(3, 2, return_indices=True)),
        "max 2/2": ((64, 112, 112), _max(2, 2)),
        "max 2/2, RGB": ((3, 375, 501), _max(2, 2)),
        "max 5/1": ((256, 20, 20), _max(5, 1, 2)),
        "max 13/1": ((512, 13, 13), _max(13, 1, 6)),
        "max 3/2 backward": ((64, 57, 75), backward("max_pool2d", **_MAX_3_2)),
        "avg 3/1, odd": ((192, 35, 35), _average(3, 1, 1)),
        "avg 2/2": ((512, 14, 14), _average(2, 2)),
        "avg 5/3, odd": ((96, 17, 17), _average(5, 3)),
        "avg 3/2 backward": ((64, 29, 43), backward("avg_pool2d", **_MAX_3_2)),
        "adaptive avg to 6": ((128, 45, 61), forward("adaptive_avg_pool2d", _F, output_size=6)),
        "global avg": ((2048, 7, 7), forward("adaptive_avg_pool2d", _F, output_size=1)),
        "nearest x2": ((256, 40, 40), forward("interpolate", scale_factor=2)),
        "nearest x2, odd": ((256, 19, 19), forward("interpolate", scale_factor=2)),
        "nearest x1.5, odd": ((21, 65, 87), forward("interpolate", scale_factor=1.5)),
        "nearest x2 backward": ((128, 19, 25), backward("interpolate", scale_factor=2)),
    },
    RESAMPLING: {
        "bilinear x2": ((64, 64, 64), forward("interpolate", _F, scale_factor=2, mode="bilinear")),
        "bilinear, odd": ((21, 33, 45), forward("interpolate", _F, size=(65, 89), mode="bilinear")),
        "bilinear down": ((3, 375, 501), forward("interpolate", _F, size=224, mode="bilinear")),
        "bilinear backward": ((32, 31, 31), backward("interpolate", size=61, mode="bilinear")),
        "bicubic, small": ((384, 14, 14), forward("interpolate", _F, size=19, mode="bicubic")),
        "antialias 1/4": ((4, 720, 1280), _antialiased((180, 320), "bicubic")),
        "antialias, odd": ((3, 375, 501), _antialiased((224, 299), "bilinear")),
    },
    SPLINES: {
        "spline, a scan": ((40, 128, 128), probes.splines("zoom", (1, 3, 0.7, 0.7), **_EDGES)),
        "spline, odd": ((67, 75, 101), probes.splines("zoom", (1, 0.8, 1.2, 1.2), **_EDGES)),
        "linear, a scan": (
            (40, 128, 128),
            probes.splines("zoom", (1, 3, 0.7, 0.7), order=1, **_EDGES),
        ),
    },
    PHOTOS: {
        "1080p halved, pillow": ((3, 1080, 1920), _photo((540, 960), "pillow", "bicubic")),
        "1080p halved, opencv": ((3, 1080, 1920), _photo((540, 960), "opencv", "bilinear")),
        "1080p to 224, pillow": ((3, 1080, 1920), _photo((224, 224), "pillow", "bicubic")),
        "small and odd, pillow": ((3, 375, 501), _photo((224, 299), "pillow", "bilinear")),
        "portrait, pillow": ((3, 1001, 333), _photo((224, 224), "pillow", "bicubic")),
    },
    LAYOUTS: {
        "from another": ((64, 112, 112), probes.PROBES["convert"][0]),
        "from another, odd": ((20, 35, 35), probes.PROBES["convert"][0]),
    },
}


def every_case() -> Iterator[tuple[str, str, Callable[[], Trial]]]:
    """Yield each case's group, its name, and a function that makes its trial.

    Cases are planar in each type. They are also channels-last, but for the splines' bare arrays.
    """
    for group, calls in _CALLS.items():
        for name, (shape, probe) in calls.items():
            batch = -(-_ELEMENTS // math.prod(shape))
            ways: list[tuple[Layout, DType]] = [("planar", dtype) for dtype in probe.dtypes]
            if group != SPLINES:
                ways.append(("channels_last", FLOAT32))
            ways = [("planar", FLOAT32), ("channels_last", UINT8)] if group == PHOTOS else ways
            for layout, dtype in ways:
                make = partial(probe.trial, (batch, *shape), dtype, layout)
                yield group, f"{name}, {layout} {dtype}", make
