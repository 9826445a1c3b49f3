"""Makes a module out of the public functions, run by another interpreter."""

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
    """The module's `__getattr__` and `__dir__`. Each function is made once, so pickle finds it."""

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
