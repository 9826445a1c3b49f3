"""`vkops.ndimage`'s functions in NumPy."""

from __future__ import annotations

import functools

from vkops import ndimage
from vkops.calls import routing
from vkops.reference import interpreter

_in_numpy = functools.partial(functools.partial, routing.under, interpreter.call)

affine_transform = _in_numpy(ndimage.affine_transform)
gaussian_filter = _in_numpy(ndimage.gaussian_filter)
map_coordinates = _in_numpy(ndimage.map_coordinates)
resize = _in_numpy(ndimage.resize)
rotate = _in_numpy(ndimage.rotate)
shift = _in_numpy(ndimage.shift)
zoom = _in_numpy(ndimage.zoom)
