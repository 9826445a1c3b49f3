"""PyTorch's pooling and resampling operators as Vulkan compute shaders."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from vkops import grad, meta, ndimage, reference, vision
from vkops.device import Device, current_device, devices, synchronize
from vkops.errors import (
    ArgumentError,
    ArgumentTypeError,
    DeviceError,
    DeviceLostError,
    Error,
    OutOfMemoryError,
)
from vkops.graph import compile, explain
from vkops.operators.average.adaptive import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
)
from vkops.operators.average.fixed import avg_pool1d, avg_pool2d, avg_pool3d
from vkops.operators.lp_pool import lp_pool1d, lp_pool2d, lp_pool3d
from vkops.operators.maximum.adaptive import (
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
)
from vkops.operators.maximum.fixed import max_pool1d, max_pool2d, max_pool3d
from vkops.operators.maximum.fractional import fractional_max_pool2d, fractional_max_pool3d
from vkops.operators.mode_pool import mode_pool1d, mode_pool2d, mode_pool3d
from vkops.operators.resampling.interpolate import interpolate
from vkops.operators.resampling.upsample import (
    upsample_bicubic2d,
    upsample_bilinear2d,
    upsample_linear1d,
    upsample_nearest1d,
    upsample_nearest2d,
    upsample_nearest3d,
    upsample_trilinear3d,
)
from vkops.operators.sampling.affine_grid import affine_grid
from vkops.operators.sampling.grid_sample import grid_sample
from vkops.operators.sampling.roi_align import roi_align
from vkops.operators.tensor.cat import cat
from vkops.operators.tensor.elementwise import clamp, sigmoid, where
from vkops.operators.tensor.reductions import amax, argmax
from vkops.operators.tensor.shuffle import pixel_shuffle, pixel_unshuffle
from vkops.operators.tensor.topk import topk
from vkops.operators.tensor.views import pad
from vkops.operators.unpool.functions import max_unpool1d, max_unpool2d, max_unpool3d
from vkops.tensors import Tensor, pinned, tensor
from vkops.version import __version__

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "Device",
    "DeviceError",
    "DeviceLostError",
    "Error",
    "OutOfMemoryError",
    "Tensor",
    "__version__",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "affine_grid",
    "amax",
    "argmax",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "cat",
    "clamp",
    "compile",
    "current_device",
    "devices",
    "explain",
    "fractional_max_pool2d",
    "fractional_max_pool3d",
    "grad",
    "grid_sample",
    "interpolate",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
    "meta",
    "mode_pool1d",
    "mode_pool2d",
    "mode_pool3d",
    "ndimage",
    "pad",
    "pinned",
    "pixel_shuffle",
    "pixel_unshuffle",
    "reference",
    "roi_align",
    "sigmoid",
    "synchronize",
    "tensor",
    "topk",
    "upsample_bicubic2d",
    "upsample_bilinear2d",
    "upsample_linear1d",
    "upsample_nearest1d",
    "upsample_nearest2d",
    "upsample_nearest3d",
    "upsample_trilinear3d",
    "vision",
    "where",
]

if TYPE_CHECKING:
    from vkops import dask as dask, torch as torch
else:

    def __getattr__(name):
        if name in ("dask", "torch"):  # These load on first use, since they import those libraries.
            return importlib.import_module(f"vkops.{name}")
        raise AttributeError(f"module 'vkops' has no attribute {name!r}")
