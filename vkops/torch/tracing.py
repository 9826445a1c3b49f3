"""Traces a compiled function on stand-ins that are torch tensors.

At the first call that a graph cannot make, the graph so far is run and the stand-ins get their
values. The function then goes on call by call, so it never runs twice.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from vkops.calls import arrays, routing
from vkops.calls.device_array import AnyArray, DeviceArray
from vkops.calls.graphs import Executable
from vkops.calls.operator import Operator, Options
from vkops.device import Device, engine_of
from vkops.errors import ArgumentError
from vkops.support import trees
from vkops.support.lru import Lru
from vkops.torch import fusable
from vkops.torch.tensors import TO_TORCH, from_array
from vkops.tracing import Traced, Tracer


def is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


def run(executable: Executable, device: Device, inputs: Sequence[AnyArray]) -> list[torch.Tensor]:
    with engine_of(device).locked():
        return [*map(from_array, executable.run(device, inputs, inputs, (), DeviceArray, True))]


class StandIn(torch.Tensor):
    tracer: TorchTracer
    traced: Traced
    value: torch.Tensor | None = None
    viewing: tuple[Any, Any] | None = None  # The call that made it, if it shares another's memory.

    def astype(self, dtype: Any) -> Any:
        found = self.tracer.attempt(Traced.astype, (self, dtype), {})
        return self.real_one().astype(dtype) if found is None else found  # type: ignore[attr-defined]

    def real_one(self) -> torch.Tensor:
        self.tracer.give_values()
        if self.value is None:
            assert self.viewing
            self.value = self.viewing[0](*with_values(self.viewing[1]))
        return self.value

    @property
    def is_of_argument(self) -> bool:
        """Whether it is an argument or a view of one, while the trace lasts."""
        return self.viewing[1][0].is_of_argument if self.viewing else self.value is not None

    @classmethod
    def __torch_dispatch__(cls, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        return func(*with_values(args), **with_values(kwargs or {}))

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, fusable.name_of(func)
        stand_ins = trees.split((args, kwargs), _is_stand_in)[0]
        tracer = stand_ins[0].tracer if stand_ins else None
        if tracer and tracer.is_tracing and name in fusable.METADATA:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs)
        own = tracer and args and fusable.equivalent(func, args[0])
        if tracer and own and (found := tracer.attempt(own, args, kwargs)) is not None:
            if (
                name in fusable.VIEWS
                and _is_stand_in(args[0])
                and not any(map(is_tensor, args[1:]))
            ):
                found.viewing = func, args
            return found
        if not stand_ins:  # `__torch_dispatch__` will find them.
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs)
        return func(*with_values(args), **with_values(kwargs))


def _is_stand_in(value: Any) -> bool:
    return isinstance(value, StandIn)


def with_values(tree: Any) -> Any:
    stand_ins, skeleton = trees.split(tree, _is_stand_in)
    return trees.join(skeleton, [x.real_one() for x in stand_ins]) if stand_ins else tree


class Outsiders(TorchFunctionMode):
    """Notes any call on other tensors than stand-ins, which may give another result next time."""

    were_used = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.were_used |= StandIn not in types
        return func(*args, **kwargs or {})


class TorchTracer(Tracer):
    def __init__(self, device: Device, cache: Lru[Any]) -> None:
        super().__init__(device)
        self.is_tracing, self._cache = True, cache
        self._arguments: list[AnyArray] = []
        self.alive: weakref.WeakValueDictionary[int, StandIn] = weakref.WeakValueDictionary()

    def stand_in_for(self, tensor: torch.Tensor) -> StandIn:
        self._arguments.append(arrays.as_array("compile: an argument", tensor))
        made = self._wrapped(self.argument(self._arguments[-1]))
        made.value = tensor
        return made

    def _wrapped(self, traced: Traced) -> StandIn:
        with torch._C.DisableTorchFunction():
            made = torch.Tensor._make_wrapper_subclass(
                StandIn, traced.shape, dtype=TO_TORCH[traced.dtype]
            )
        made.tracer, made.traced, self.alive[id(made)] = self, traced, made
        return made

    def _unwrapped(self, value: Any) -> Any:
        if isinstance(value, StandIn) and value.tracer is self:
            return value.traced
        if is_tensor(value) and fusable.is_plain(value):  # A copy, since it may be written later.
            return self.operand("compile: a tensor", arrays.as_array("a tensor", value).copy())
        if is_tensor(value):
            raise ArgumentError
        return fusable.as_python(value)

    def __call__(
        self, operator: Operator, operands: tuple[Any, ...], options: Options, out: Any
    ) -> Any:
        if not fusable.agrees(operator, operands):
            raise ArgumentError
        return super().__call__(operator, operands, options, out)

    def attempt(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """The stand-ins for a call's results, or None if the graph cannot make it."""
        with suppress(ArgumentError, TypeError, RuntimeError):
            if self.is_tracing:
                leaves, skeleton = trees.split(
                    (args, kwargs), lambda x: is_tensor(x) or np.isscalar(x)
                )
                args, kwargs = trees.join(skeleton, [*map(self._unwrapped, leaves)])
                found = routing.under(self, function, *args, **kwargs)
                if found is not NotImplemented:
                    return (
                        (*map(self._wrapped, found),)
                        if type(found) is tuple
                        else self._wrapped(found)
                    )
        return None

    def operate(
        self, operator: Operator, operands: tuple[Any, ...], options: Options, out: Any
    ) -> Any:
        """A pooling, a resizing or a sampling."""
        found = None if out is not None else self.attempt(operator, (operands, options), {})
        return operator(*with_values((operands, options, out))) if found is None else found

    def finish(
        self, results: Sequence[Traced], recurs: bool
    ) -> tuple[Executable, list[torch.Tensor]]:
        """Ends the trace. The stand-ins that are alive get their values, beside these results."""
        self.is_tracing, kept = False, self._without_values()
        with engine_of(self.device).locked():
            executable = self.planned([*results, *(x.traced for x in kept)], self._cache, recurs)
        values = run(executable, self.device, [*self._arguments, *self.captured])
        for stand_in, value in zip(kept, values[len(results) :], strict=True):
            stand_in.value = value
        return executable, values[: len(results)]

    def _without_values(self) -> list[StandIn]:
        return [x for x in self.alive.values() if x.value is None and not x.viewing]

    def give_values(self) -> None:
        if self.is_tracing and self._without_values():
            self.finish([], True)
        self.is_tracing = False
