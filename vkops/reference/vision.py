"""`vkops.vision`'s functions in NumPy."""

from __future__ import annotations

import functools

from vkops import vision
from vkops.calls import routing
from vkops.reference import interpreter

resize = functools.partial(routing.under, interpreter.call, vision.resize)
preprocess = functools.partial(routing.under, interpreter.call, vision.preprocess)
warp = functools.partial(routing.under, interpreter.call, vision.warp)
