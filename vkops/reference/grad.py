"""Every backward pass in portable NumPy, with the signatures of `vkops.grad`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from vkops.meta import publish
from vkops.meta.operators import OPERATORS
from vkops.reference import engine

globals().update(
    (name, publish.backward(operator, engine.call, __name__))
    for name, operator in OPERATORS.items()
)
__all__ = list(OPERATORS)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Callable[..., Any]: ...
