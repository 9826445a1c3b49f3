"""Each operator's backward pass: the gradient by its input.

    grad_input = vkops.grad.avg_pool2d(grad_output, x, 3, stride=2)

After `grad_output` come the forward call's arguments. Only the input's shape is needed, and may be
given in its place; max pooling then needs the forward call's `indices=` too.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from vkops.meta import publish
from vkops.meta.operators import OPERATORS
from vkops.routing import route

globals().update((name, publish.backward(op, route, __name__)) for name, op in OPERATORS.items())
__all__ = list(OPERATORS)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Callable[..., Any]: ...
