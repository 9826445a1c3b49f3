"""Traces a compiled function on stand-ins that are torch tensors.

At the first call that a graph cannot make, PyTorch makes the calls so far, so the stand-ins get
its own values, strides and views. The function then goes on call by call, and never runs twice.
"""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from vkops.calls import arrays, routing
from vkops.calls.device_array import AnyArray, DeviceArray
from vkops.calls.graphs import Executable
from vkops.calls.operator import Operator, Options
from vkops.device import Device, engine_of
from vkops.errors import ArgumentError
from vkops.support import trees
from vkops.torch import fusable
from vkops.torch.tensors import TO_TORCH, astype, from_array
from vkops.tracing import Traced, Tracer


def is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


def run(executable: Executable, device: Device, inputs: Sequence[AnyArray]) -> list[torch.Tensor]:
    with engine_of(device).locked():
        return [*map(from_array, executable.run(device, inputs, inputs, (), DeviceArray, True))]


class Slot:
    """A tensor of the trace. The record of calls holds these, and so keeps no stand-in alive."""

    def __init__(self, traced: Traced, value: torch.Tensor | None = None) -> None:
        self.traced, self.value = traced, value


class _Call(NamedTuple):
    function: Callable[..., Any]
    skeleton: Any  # Of its positional and its named arguments.
    operands: list[Slot]
    results: list[Slot]

    def make(self) -> None:
        args, kwargs = trees.join(self.skeleton, [slot.value for slot in self.operands])
        with torch.autocast("cpu", enabled=False):  # The function may have entered it since.
            found = routing.under(routing.to_torch, self.function, *args, **kwargs)
        for slot, value in zip(self.results, trees.split(found, is_tensor)[0], strict=True):
            slot.value = value


class StandIn(torch.Tensor):
    tracer: TorchTracer
    slot: Slot
    is_of_argument = False  # Whether it is an argument, or a view of one.

    def astype(self, dtype: Any) -> Any:
        found = self.tracer.attempt(Traced.astype, astype, (self, dtype), {})
        return astype(self.real_one(), dtype) if found is None else found

    def real_one(self) -> torch.Tensor:
        self.tracer.catch_up()
        assert self.slot.value is not None
        return self.slot.value

    @classmethod
    def __torch_dispatch__(cls, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        return func(*with_values(args), **with_values(kwargs or {}))

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, fusable.name_of(func)
        stand_ins = trees.split((args, kwargs), _is_stand_in)[0]
        # Any that are hidden from that search are found by `__torch_dispatch__`.
        if not stand_ins or (name in fusable.METADATA and stand_ins[0].tracer.is_tracing):
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs)
        ours = fusable.equivalent(func, args[0]) if args else None
        found = stand_ins[0].tracer.attempt(ours, func, args, kwargs) if ours else None
        if found is None:
            return func(*with_values(args), **with_values(kwargs))
        if name in fusable.VIEWS and not any(map(is_tensor, args[1:])):
            found.is_of_argument = args[0].is_of_argument
        return found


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


class _CannotFuse(Exception):
    """The graph would not give PyTorch's result."""


class TorchTracer(Tracer):
    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.is_tracing = True
        self.alive: weakref.WeakValueDictionary[int, StandIn] = weakref.WeakValueDictionary()
        self._arguments: list[AnyArray] = []
        self._calls: deque[_Call] = deque()

    @property
    def inputs(self) -> list[AnyArray]:
        return [*self._arguments, *self.captured]

    def stand_in_for(self, tensor: torch.Tensor) -> StandIn:
        self._arguments.append(arrays.as_array("compile: an argument", tensor))
        made = self._wrapped(Slot(self.argument(self._arguments[-1]), tensor))
        made.is_of_argument = True
        return made

    def _wrapped(self, slot: Slot) -> StandIn:
        with torch._C.DisableTorchFunction():
            made = torch.Tensor._make_wrapper_subclass(
                StandIn, slot.traced.shape, dtype=TO_TORCH[slot.traced.dtype]
            )
        made.tracer, made.slot = self, slot
        self.alive[id(made)] = made
        return made

    def _slot_of(self, tensor: torch.Tensor) -> Slot:
        if isinstance(tensor, StandIn) and tensor.tracer is self:
            return tensor.slot
        if not fusable.is_plain(tensor):
            raise _CannotFuse
        copy = tensor.detach().clone()  # It may be written later.
        return Slot(self.operand("compile: a tensor", arrays.as_array("a tensor", copy)), copy)

    def __call__(
        self, operator: Operator, operands: tuple[Any, ...], options: Options, out: Any
    ) -> Any:
        if not fusable.agrees(operator, operands):
            raise _CannotFuse
        return super().__call__(operator, operands, options, out)

    def attempt(
        self, ours: Callable[..., Any], theirs: Callable[..., Any], args: Any, kwargs: Any
    ) -> Any:
        """The stand-ins for a call's results, or None if the graph cannot make it.

        `ours` makes the call in the graph, and `theirs` on torch tensors.
        """
        if not self.is_tracing:
            return None
        tensors, skeleton = trees.split(fusable.in_python_numbers((args, kwargs)), is_tensor)
        try:
            operands = list(map(self._slot_of, tensors))
            args, kwargs = trees.join(skeleton, [slot.traced for slot in operands])
            found = routing.under(self, ours, *args, **kwargs)
        except (_CannotFuse, ArgumentError, TypeError, RuntimeError):
            return None  # PyTorch may take it, and otherwise raises its own error.
        if found is NotImplemented:
            return None
        traced, nesting = trees.split(found, lambda x: isinstance(x, Traced))
        results = list(map(Slot, traced))
        self._calls.append(_Call(theirs, skeleton, operands, results))
        return trees.join(nesting, list(map(self._wrapped, results)))

    def operate(
        self, operator: Operator, operands: tuple[Any, ...], options: Options, out: Any
    ) -> Any:
        """A pooling, a resizing or a sampling."""
        found = self.attempt(operator, operator, (operands, options, out), {})
        return operator(*with_values((operands, options, out))) if found is None else found

    def as_result(self, slot: Slot) -> Traced:
        """PyTorch has channels-last only for four axes or five."""
        if slot.traced.ndim > 3 or slot.traced.layout == "planar":
            return slot.traced
        return routing.under(super().__call__, slot.traced.numpy)

    def catch_up(self) -> None:
        """Ends the trace, and has PyTorch make its calls."""
        self.is_tracing = False
        while self._calls:
            self._calls[0].make()
            self._calls.popleft()
