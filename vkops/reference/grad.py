"""Every backward pass in portable NumPy, with the signatures of `vkops.grad`."""

from collections.abc import Callable
from typing import Any

from vkops.calls.namespaces import lazy_namespace
from vkops.operators import BACKWARDS
from vkops.reference import interpreter

_find, __dir__ = lazy_namespace(BACKWARDS, interpreter.call, __name__)


def __getattr__(name: str) -> Callable[..., Any]:
    return _find(name)
