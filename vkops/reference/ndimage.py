"""`vkops.ndimage`'s functions in NumPy."""

from __future__ import annotations

import functools

from vkops import ndimage
from vkops.calls import routing
from vkops.reference import interpreter

zoom = functools.partial(routing.under, interpreter.call, ndimage.zoom)
affine_transform = functools.partial(routing.under, interpreter.call, ndimage.affine_transform)
