"""Turns an operator and a way of running it into a function with the operator's signature."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from inspect import Parameter, Signature
from typing import Any, TypeAlias

from vkops.dtypes import Shape
from vkops.errors import ArgumentError, ArgumentTypeError
from vkops.meta import arguments as check
from vkops.meta.operators import Operator

# Takes the operator, its operands, its other arguments by position and by name, and `out`.
Engine: TypeAlias = Callable[[Operator, tuple[Any, ...], tuple[Any, ...], dict[str, Any], Any], Any]

_OUT = Parameter("out", Parameter.KEYWORD_ONLY, default=None)


def shape_of(name: str, value: Any) -> Shape:
    """The shape of an array, or a shape itself."""
    shape = getattr(value, "shape", value)
    if not isinstance(shape, (tuple, list)):
        raise ArgumentTypeError(f"{name} is a {type(value).__name__}; give an array or its shape")
    return tuple(check.integer(f"{name}'s shape", size, 0, most=1 << 62) for size in shape)


def _label(
    function: Any, module: str, operator: Operator, doc: str, parameters: Iterable[Parameter]
) -> Any:
    """Give the function the name under which pickle finds it, and the signature that help shows."""
    function.__module__, function.__doc__ = module, doc
    function.__name__ = function.__qualname__ = operator.name
    function.__signature__ = Signature([p.replace(annotation=p.empty) for p in parameters])
    return function


def forward(operator: Operator, engine: Engine, module: str, *, takes_out: bool = True) -> Any:
    count = len(operator.operands)

    def function(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        if len(args) >= count:
            return engine(operator, args[:count], args[count:], kwargs, out)
        named = operator.bind(args, kwargs)
        return engine(operator, tuple(map(named.pop, operator.operands)), (), named, out)

    parameters = [*operator.signature.parameters.values(), *[_OUT] * takes_out]
    return _label(function, module, operator, operator.doc, parameters)


def backward(operator: Operator, engine: Engine, module: str) -> Any:
    def function(grad_output: Any, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        indices = kwargs.pop("indices", None) if operator.is_max_pool else None
        named = operator.bind(args, kwargs)
        input = named.pop("input")
        shape = shape_of("input", input)
        if operator.is_max_pool and indices is None:
            if not hasattr(input, "shape"):
                raise ArgumentError(
                    f"grad.{operator.name}: input={input!r} is only a shape;"
                    " give the input itself, or indices="
                )
            _, indices = engine(operator, (input,), (), named | {"return_indices": True}, None)
        operands = (grad_output, named.pop("indices", indices))[: len(operator.backward.operands)]
        return engine(operator.backward, operands, (shape,), named, out)

    doc = (
        f"The gradient of `{operator.name}` by its input.\n\n"
        "After `grad_output` come the forward call's arguments. `input` may be just its shape"
    )
    parameters = [
        Parameter("grad_output", Parameter.POSITIONAL_OR_KEYWORD),
        *operator.signature.parameters.values(),
    ]
    if operator.is_max_pool:
        doc += " if the forward call's `indices` are given"
        parameters.append(_OUT.replace(name="indices"))
    return _label(function, module, operator, doc + ".", [*parameters, _OUT])
