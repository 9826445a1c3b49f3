"""Makes namespaces such as `vkops.meta`, which run the public functions on another interpreter."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from vkops.calls import routing
from vkops.calls.operator import Operator


def lazy_namespace(
    operators: Mapping[str, Operator],
    interpreter: routing.Interpreter,
    module: str,
    *,
    takes_out: bool = True,
    extras: tuple[str, ...] = (),
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return a `__getattr__` and a `__dir__` for a module that offers these operators.

    Each function runs under `interpreter`. It is made on first use and only once, so that pickle
    finds it. `extras` names the module's other public attributes.
    """

    def names() -> list[str]:
        return [*extras, *operators]

    @functools.cache
    def find(name: str) -> Any:
        if name == "__all__":
            return names()
        if name not in operators:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")

        @functools.wraps(operators[name].function)
        def interpreted(*args: Any, **kwargs: Any) -> Any:
            return routing.under(interpreter, operators[name].function, *args, **kwargs)

        parameters = inspect.signature(interpreted).parameters.values()
        kept = [p.replace(annotation=p.empty) for p in parameters if takes_out or p.name != "out"]
        vars(interpreted)["__signature__"], interpreted.__module__ = inspect.Signature(kept), module
        return interpreted

    return find, names
