"""The public operators. Their parameters and docstrings are those of their meta functions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from vkops.meta import publish
from vkops.meta.operators import OPERATORS
from vkops.routing import route

if TYPE_CHECKING:
    from vkops.functional import signatures


def _public(name: str) -> Any:
    return publish.forward(OPERATORS[name], route, "vkops")


avg_pool1d: signatures.AvgPool1d = _public("avg_pool1d")
avg_pool2d: signatures.AvgPool = _public("avg_pool2d")
avg_pool3d: signatures.AvgPool = _public("avg_pool3d")
max_pool1d: signatures.MaxPool = _public("max_pool1d")
max_pool2d: signatures.MaxPool = _public("max_pool2d")
max_pool3d: signatures.MaxPool = _public("max_pool3d")
adaptive_avg_pool1d: signatures.AdaptiveAvgPool = _public("adaptive_avg_pool1d")
adaptive_avg_pool2d: signatures.AdaptiveAvgPool = _public("adaptive_avg_pool2d")
adaptive_avg_pool3d: signatures.AdaptiveAvgPool = _public("adaptive_avg_pool3d")
adaptive_max_pool1d: signatures.AdaptiveMaxPool = _public("adaptive_max_pool1d")
adaptive_max_pool2d: signatures.AdaptiveMaxPool = _public("adaptive_max_pool2d")
adaptive_max_pool3d: signatures.AdaptiveMaxPool = _public("adaptive_max_pool3d")
max_unpool1d: signatures.MaxUnpool = _public("max_unpool1d")
max_unpool2d: signatures.MaxUnpool = _public("max_unpool2d")
max_unpool3d: signatures.MaxUnpool = _public("max_unpool3d")
upsample_nearest1d: signatures.UpsampleNearest = _public("upsample_nearest1d")
upsample_nearest2d: signatures.UpsampleNearest = _public("upsample_nearest2d")
upsample_nearest3d: signatures.UpsampleNearest = _public("upsample_nearest3d")
upsample_linear1d: signatures.Upsample = _public("upsample_linear1d")
upsample_bilinear2d: signatures.Upsample = _public("upsample_bilinear2d")
upsample_bicubic2d: signatures.Upsample = _public("upsample_bicubic2d")
upsample_trilinear3d: signatures.Upsample = _public("upsample_trilinear3d")
interpolate: signatures.Interpolate = _public("interpolate")
