"""Every operator in portable NumPy, with the same signature. Backward passes are in `.grad`.

These are for checking a device and for reading. vkops never falls back on them.
"""

from collections.abc import Callable
from typing import Any

from vkops.calls.namespaces import lazy_namespace
from vkops.operators import OPERATORS
from vkops.reference import grad as grad, interpreter, ndimage as ndimage, vision as vision

_find, __dir__ = lazy_namespace(
    OPERATORS, interpreter.call, __name__, extras=("grad", "ndimage", "vision")
)


def __getattr__(name: str) -> Callable[..., Any]:
    return _find(name)
