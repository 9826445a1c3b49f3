"""Each operator's backward pass, which returns the gradient with respect to its input.

    grad_input = vkops.grad.avg_pool2d(grad_output, x, 3, stride=2)

After `grad_output` come the forward call's arguments. Where only the input's shape is needed, it
may be given in its place; max pooling then needs the forward call's `indices=` too.
"""

from vkops.operators.average.adaptive import (
    adaptive_avg_pool1d_backward as adaptive_avg_pool1d,
    adaptive_avg_pool2d_backward as adaptive_avg_pool2d,
    adaptive_avg_pool3d_backward as adaptive_avg_pool3d,
)
from vkops.operators.average.fixed import (
    avg_pool1d_backward as avg_pool1d,
    avg_pool2d_backward as avg_pool2d,
    avg_pool3d_backward as avg_pool3d,
)
from vkops.operators.lp_pool import (
    lp_pool1d_backward as lp_pool1d,
    lp_pool2d_backward as lp_pool2d,
    lp_pool3d_backward as lp_pool3d,
)
from vkops.operators.maximum.adaptive import (
    adaptive_max_pool1d_backward as adaptive_max_pool1d,
    adaptive_max_pool2d_backward as adaptive_max_pool2d,
    adaptive_max_pool3d_backward as adaptive_max_pool3d,
)
from vkops.operators.maximum.fixed import (
    max_pool1d_backward as max_pool1d,
    max_pool2d_backward as max_pool2d,
    max_pool3d_backward as max_pool3d,
)
from vkops.operators.maximum.fractional import (
    fractional_max_pool2d_backward as fractional_max_pool2d,
    fractional_max_pool3d_backward as fractional_max_pool3d,
)
from vkops.operators.resampling.interpolate import interpolate_backward as interpolate
from vkops.operators.resampling.upsample import (
    upsample_bicubic2d_backward as upsample_bicubic2d,
    upsample_bilinear2d_backward as upsample_bilinear2d,
    upsample_linear1d_backward as upsample_linear1d,
    upsample_nearest1d_backward as upsample_nearest1d,
    upsample_nearest2d_backward as upsample_nearest2d,
    upsample_nearest3d_backward as upsample_nearest3d,
    upsample_trilinear3d_backward as upsample_trilinear3d,
)
from vkops.operators.sampling.affine_grid import affine_grid_backward as affine_grid
from vkops.operators.sampling.grid_sample import grid_sample_backward as grid_sample
from vkops.operators.sampling.roi_align import roi_align_backward as roi_align
from vkops.operators.unpool.functions import (
    max_unpool1d_backward as max_unpool1d,
    max_unpool2d_backward as max_unpool2d,
    max_unpool3d_backward as max_unpool3d,
)

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "affine_grid",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "fractional_max_pool2d",
    "fractional_max_pool3d",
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
    "roi_align",
    "upsample_bicubic2d",
    "upsample_bilinear2d",
    "upsample_linear1d",
    "upsample_nearest1d",
    "upsample_nearest2d",
    "upsample_nearest3d",
    "upsample_trilinear3d",
]
