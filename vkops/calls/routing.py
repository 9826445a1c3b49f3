"""Sends a public call to whatever interprets it: a device, PyTorch, a trace, NumPy or a shape."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from vkops.calls import arrays, eager
from vkops.calls.device_array import DeviceArray
from vkops.calls.spec import OperatorLike

# An interpreter takes an `Operator`, its operands, its options and `out`. The first is typed `Any`
# because `calls/operator.py` imports this module.
Interpreter: TypeAlias = Callable[[Any, tuple[Any, ...], tuple[Any, ...], Any], Any]

_thread = threading.local()  # `torch.compile` can trace a thread-local, but not a context variable.
# Testing for these types is faster than testing for a torch tensor.
_NEVER_TORCH = DeviceArray, np.ndarray


def current() -> Interpreter | None:
    """Return the interpreter that `under` has set for this thread, if there is one."""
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


def to_torch(operator: Any, operands: tuple[Any, ...], options: tuple[Any, ...], out: Any) -> Any:
    """Make a call on torch tensors, through `vkops.torch`."""
    # This import is late because it loads PyTorch, which this caller has loaded already.
    from vkops.torch import calls

    return calls.call(operator, operands, options, out)


def route(
    operator: OperatorLike, operands: tuple[Any, ...], options: tuple[Any, ...], out: Any = None
) -> Any:
    """Send a call to the current interpreter, or else to PyTorch or straight to a device.

    This is `Operator.__call__`. A call goes to PyTorch if its first operand is a torch tensor.
    """
    if interpreter := current():
        return interpreter(operator, operands, options, out)
    if not isinstance(operands[0], _NEVER_TORCH) and arrays.is_torch(operands[0]):
        return to_torch(operator, operands, options, out)
    return eager.call(operator, operands, options, out)
