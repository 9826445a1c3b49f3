"""Sends a public call to whatever interprets it: a device, PyTorch, a trace, NumPy or a shape."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from vkops.calls import arrays, eager

if TYPE_CHECKING:
    from vkops.calls.operator import Operator

# Takes the operator, its operands, its options and `out`.
Interpreter: TypeAlias = Callable[["Operator", tuple[Any, ...], tuple[Any, ...], Any], Any]

_thread = threading.local()  # `torch.compile` can follow this, and not a context variable.


def current() -> Interpreter | None:
    return getattr(_thread, "interpreter", None)


def under(
    interpreter: Interpreter, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """Run a function, with every operator call that it makes sent to the interpreter."""
    outer, _thread.interpreter = current(), interpreter
    try:
        return function(*args, **kwargs)
    finally:
        _thread.interpreter = outer


def to_torch(
    operator: Operator, operands: tuple[Any, ...], options: tuple[Any, ...], out: Any
) -> Any:
    from vkops.torch import calls  # This imports torch, which the caller already has.

    return calls.call(operator, operands, options, out)


def route(operator: Operator, operands: tuple[Any, ...], options: tuple[Any, ...], out: Any) -> Any:
    interpreter = current() or (to_torch if arrays.is_torch(operands[0]) else eager.call)
    return interpreter(operator, operands, options, out)
