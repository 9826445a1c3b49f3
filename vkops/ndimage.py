"""Resampling and smoothing of bare arrays, with the arguments and answers of `scipy.ndimage`."""

from vkops.operators.ndimage.affine import affine_transform, rotate, shift
from vkops.operators.ndimage.coordinates import map_coordinates
from vkops.operators.ndimage.gaussian import gaussian_filter
from vkops.operators.ndimage.resize import resize
from vkops.operators.ndimage.zoom import zoom

__all__ = [
    "affine_transform",
    "gaussian_filter",
    "map_coordinates",
    "resize",
    "rotate",
    "shift",
    "zoom",
]
