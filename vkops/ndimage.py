"""Resampling by splines, on bare arrays, with the arguments and answers of `scipy.ndimage`."""

from vkops.operators.ndimage.affine import affine_transform
from vkops.operators.ndimage.zoom import zoom

__all__ = ["affine_transform", "zoom"]
