"""One record for each operator. Every argument in a record changes the result."""

from dataclasses import dataclass

import numpy as np

import vkops
from vkops.diagnostics.check.cases import Case
from vkops.diagnostics.check.generate import values

FLOATS = ("float32", "float16")
IMAGES = (*FLOATS, "uint8")
ORDERED = (*IMAGES, "int8", "int16", "uint16", "int32", "bool")
ANY = (*ORDERED, "int64", "float64")
SIZES = {1: (23,), 2: (9, 11), 3: (5, 6, 7)}


@dataclass(frozen=True)
class Record:
    operator: str
    rank: int
    types: tuple
    kwargs: dict

    def __str__(self):
        variety = "-".join(
            str(self.kwargs[key]) for key in ("mode", "antialias") if key in self.kwargs
        )
        return f"{self.operator}-{variety}" if variety else self.operator

    def case(self, dtype="float32", planes=(2, 5), sizes=None, special=False):
        sizes = sizes or SIZES[self.rank]
        x = values(np.random.default_rng(0), (*planes, *sizes), np.dtype(dtype), special=special)
        if "unpool" not in self.operator:
            return Case(self.operator, (x,), self.kwargs)
        pool = getattr(vkops.reference, f"max_pool{self.rank}d")
        pooled = pool(x, **self.kwargs, return_indices=True)
        return Case(self.operator, pooled, self.kwargs | {"output_size": sizes})


def _ranks(stem, types, **kwargs):
    return [Record(f"{stem}{rank}d", rank, types, kwargs) for rank in (1, 2, 3)]


WINDOW = {"kernel_size": 3, "stride": 2, "padding": 1}
RECORDS = [
    *_ranks("avg_pool", FLOATS, **WINDOW | {"stride": 3}, ceil_mode=True, count_include_pad=False),
    *_ranks("max_pool", ORDERED, **WINDOW, dilation=2, return_indices=True),
    *_ranks("adaptive_avg_pool", FLOATS, output_size=4),
    *_ranks("adaptive_max_pool", ORDERED, output_size=3),
    *_ranks("max_unpool", ORDERED, **WINDOW),
    *_ranks("upsample_nearest", ANY, scale_factors=1.7),
    Record("upsample_linear1d", 1, IMAGES, {"output_size": 40, "align_corners": True}),
    Record("upsample_bilinear2d", 2, IMAGES, {"scale_factors": (2.3, 0.6)}),
    Record("upsample_bicubic2d", 2, IMAGES, {"output_size": (14, 7), "align_corners": True}),
    Record("upsample_trilinear3d", 3, IMAGES, {"scale_factors": 1.5}),
    Record("interpolate", 2, ANY, {"size": (4, 17), "mode": "nearest-exact"}),
    Record("interpolate", 2, IMAGES, {"scale_factor": 0.6, "mode": "area"}),
    Record("interpolate", 2, IMAGES, {"size": (3, 4), "mode": "bicubic", "antialias": True}),
    Record("interpolate", 2, IMAGES, {"size": (5, 3), "mode": "bilinear", "antialias": True}),
    Record("interpolate", 2, IMAGES, {"size": (13, 5), "mode": "lanczos", "antialias": True}),
    Record(
        "interpolate",
        1,
        IMAGES,
        {"scale_factor": 1.3, "mode": "linear", "recompute_scale_factor": True},
    ),
]

# Calls that large tensors run on kernels of their own.
SPECIALISED = [
    Record("avg_pool2d", 2, FLOATS, WINDOW | {"ceil_mode": True}),
    Record("avg_pool3d", 3, FLOATS[:1], {"kernel_size": 2, "divisor_override": -3}),
    Record("max_pool1d", 1, FLOATS[:1], {"kernel_size": 5, "stride": 1, "padding": 2}),
    Record("max_pool2d", 2, ORDERED, {"kernel_size": 2}),
    Record("max_pool2d", 2, IMAGES, WINDOW | {"return_indices": True}),
    Record("max_pool3d", 3, FLOATS[:1], {"kernel_size": 2, "stride": 1, "return_indices": True}),
    Record(
        "upsample_nearest2d", 2, ("float32", "float16", "bool", "int64"), {"scale_factors": (2, 3)}
    ),
    Record("upsample_bilinear2d", 2, IMAGES, {"scale_factors": (2.3, 2)}),
    Record("upsample_bicubic2d", 2, FLOATS[:1], {"output_size": (14, 7), "align_corners": True}),
    Record("upsample_trilinear3d", 3, FLOATS[:1], {"scale_factors": 2}),
]
