"""Each operator as a function that checks its arguments and returns its result's shape.

    >>> vkops.meta.max_pool2d((1, 64, 112, 112), 3, stride=2, padding=1)
    (1, 64, 56, 56)

No device is needed. In place of an array, a function here takes anything with a `.shape`, or the
shape itself. Indices have the shape of their values.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from vkops import dtypes, ndimage as _ndimage, vision as _vision
from vkops.calls import routing
from vkops.calls.namespaces import lazy_namespace
from vkops.operators import OPERATORS
from vkops.operators.common import arguments, shapes


def _blank(images: Any) -> Any:
    """Return the images with each shape among them replaced by an array that takes no memory."""
    if not isinstance(images, (list, tuple)):
        return images
    if images and np.isscalar(images[0]):
        return np.broadcast_to(np.uint8(0), arguments.shape_of("images", images))
    return list(map(_blank, images))


def _of_blank(function: Callable[..., Any], images: Any, *args: Any, **kwargs: Any) -> Any:
    """Return the shape that a `vision` or `ndimage` function gives for these images or shapes."""
    return routing.under(shapes.call, function, _blank(images), *args, **kwargs)


vision = SimpleNamespace(
    **{
        name: partial(_of_blank, getattr(_vision, name))
        for name in ("resize", "preprocess", "warp")
    }
)
ndimage = SimpleNamespace(
    **{name: partial(_of_blank, getattr(_ndimage, name)) for name in _ndimage.__all__}
)
_find, __dir__ = lazy_namespace(
    OPERATORS, shapes.call, __name__, takes_out=False, extras=("ndimage", "vision")
)


if TYPE_CHECKING:  # An editor completes these names. Each is made when it is first used.
    _Shape = Callable[..., dtypes.Shape]
    adaptive_avg_pool1d: _Shape
    adaptive_avg_pool2d: _Shape
    adaptive_avg_pool3d: _Shape
    adaptive_max_pool1d: _Shape
    adaptive_max_pool2d: _Shape
    adaptive_max_pool3d: _Shape
    affine_grid: _Shape
    amax: _Shape
    argmax: _Shape
    avg_pool1d: _Shape
    avg_pool2d: _Shape
    avg_pool3d: _Shape
    cat: _Shape
    clamp: _Shape
    fractional_max_pool2d: _Shape
    fractional_max_pool3d: _Shape
    grid_sample: _Shape
    interpolate: _Shape
    lp_pool1d: _Shape
    lp_pool2d: _Shape
    lp_pool3d: _Shape
    max_pool1d: _Shape
    max_pool2d: _Shape
    max_pool3d: _Shape
    max_unpool1d: _Shape
    max_unpool2d: _Shape
    max_unpool3d: _Shape
    mode_pool1d: _Shape
    mode_pool2d: _Shape
    mode_pool3d: _Shape
    pad: _Shape
    pixel_shuffle: _Shape
    pixel_unshuffle: _Shape
    roi_align: _Shape
    sigmoid: _Shape
    topk: _Shape
    upsample_bicubic2d: _Shape
    upsample_bilinear2d: _Shape
    upsample_linear1d: _Shape
    upsample_nearest1d: _Shape
    upsample_nearest2d: _Shape
    upsample_nearest3d: _Shape
    upsample_trilinear3d: _Shape
    where: _Shape
else:
    __getattr__ = _find
