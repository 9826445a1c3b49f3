"""Every operator in portable NumPy, with the same signature; backward passes are in `.grad`.

These are for checking a device and for reading. vkops never falls back on them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from vkops.meta import publish
from vkops.meta.operators import OPERATORS
from vkops.reference import engine, grad

globals().update(
    (name, publish.forward(operator, engine.call, __name__)) for name, operator in OPERATORS.items()
)
__all__ = ["grad"]
__all__ += list(OPERATORS)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Callable[..., Any]: ...
