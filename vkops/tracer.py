"""Runs a function on placeholders for its arrays, and records its vkops calls as one graph.

The device's cache holds each step under the step before it. So a function that repeats its calls
finds their results' shapes, and at the end its plan, with one look-up for each.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from vkops.calls import arrays, eager, hosts, routing, snapshots
from vkops.calls.device_array import AnyArray, DeviceArray, accept, signature_of, storage_of
from vkops.calls.executable import Executable
from vkops.calls.graph_builder import GraphBuilder, Symbol
from vkops.calls.operator import Operator, Options
from vkops.calls.spec import Operand, Spec
from vkops.compiler.descs import Layout, TensorDesc
from vkops.device import Device, common_device, current_if_open, engine_of
from vkops.dtypes import Array, DType, Shape
from vkops.errors import Argument, ArgumentError, ArgumentTypeError
from vkops.operators.move import MOVE, check_layout
from vkops.operators.tensor.methods import Methods
from vkops.operators.tensor.reshape import RESHAPE
from vkops.operators.tensor.views import INDEX, PERMUTE

_STEP_WEIGHT = 2048  # This is about how many bytes a step takes in the cache.
_RESULT_LABELS = itertools.repeat("compile: a result")
_VIEWS = {INDEX, PERMUTE, RESHAPE}  # On an array, these give a view of the same memory.
# Such a function adds a step to a graph. It takes all the symbols so far, and returns the new ones.
_Addition = Callable[[GraphBuilder, list[Symbol]], list[Symbol]]


class _NoValues(ArgumentTypeError, AttributeError):
    """A refusal to read a placeholder. It is an `AttributeError` too, so that `hasattr` works."""


def _in_place(operation: Callable[[Any, Any], Any]) -> Callable[[Traced, Any], Any]:
    """Return an in-place method, such as `+=`, for placeholders.

    As outside `compile`, it changes a host array under all its names, and never changes a Tensor.
    """

    def method(target: Traced, other: Any) -> Any:
        result = operation(target, other)
        if result is NotImplemented or not target.on_host or result.shape != target.shape:
            return result
        if not np.can_cast(result.dtype, target.dtype, "same_kind"):
            return result
        if target.is_argument or any(x() is not None and x() is not target for x in target.views):
            raise ArgumentError(
                "an argument, or an array that has views, cannot be written inside vkops.compile",
                fix="write x = x + y in place of x += y",
            )
        result = result if result.dtype == target.dtype else result.astype(target.dtype)
        result = result if result.on_host else result.numpy()
        target.number, target.desc = result.number, result.desc
        return target

    return method


class Traced(Methods):
    """A placeholder, which has an array's shape and type and no values."""

    is_argument = False
    # Outside `compile`, these placeholders would be views that share this one's memory.
    views: Sequence[weakref.ref[Traced]] = ()

    def __init__(self, tracer: Tracer, number: int, desc: TensorDesc, on_host: bool) -> None:
        self.tracer, self.number, self.desc, self.on_host = tracer, number, desc, on_host

    @property
    def shape(self) -> Shape:
        return self.desc.shape

    @property
    def dtype(self) -> DType:
        return self.desc.dtype

    @property
    def layout(self) -> Layout:
        return self.desc.layout

    @property
    def device(self) -> Device:
        return self.tracer.device

    def to(self, layout: Layout) -> Traced:
        check_layout(layout, self.device)
        return MOVE((self,), (layout, None))

    def numpy(self) -> Traced:
        return MOVE((self,), ("planar", True))

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise _NoValues(
            "an array has no values inside vkops.compile, only a shape and a type",
            fix="use vkops' operators there, and move NumPy and tests of values out of the"
            " function. To index a table by it, make the table a Tensor with vkops.tensor",
        )

    __getattr__ = __array__ = __bool__ = __pow__ = __reduce__ = _refuse
    __iadd__, __isub__ = _in_place(Methods.__add__), _in_place(Methods.__sub__)
    __imul__, __itruediv__ = _in_place(Methods.__mul__), _in_place(Methods.__truediv__)
    __iand__, __ior__ = _in_place(Methods.__and__), _in_place(Methods.__or__)
    __ixor__ = _in_place(Methods.__xor__)


def as_tensor(traced: Traced, layout: Layout | None, device: Device | None) -> Any:
    """Return the placeholder that `vkops.tensor` gives for a placeholder inside `compile`."""
    common_device("compile", device, traced.device)
    layout = traced.desc.fastest_layout if layout is None else layout
    check_layout(layout, traced.device)
    return MOVE((traced,), (layout, False))


class _Step:
    """One input or one checked call of a trace, with the descriptions of its results."""

    __slots__ = ("add", "results")

    def __init__(self, add: _Addition, symbols: list[Symbol]) -> None:
        self.add, self.results = add, [(x.value.desc, x.on_host) for x in symbols]


def _input_like(held: AnyArray) -> _Addition:
    """Return a function that adds an input like this array to a graph, and keeps no array."""
    if isinstance(held, DeviceArray):
        desc, on_host = storage_of(held).desc, False
    else:
        desc, on_host = hosts.upload_desc("compile: an array", held), True
    return lambda graph, _: [graph.input(desc, on_host)]


def _add_call(
    operator: Operator, spec: Spec, numbers: list[int], graph: GraphBuilder, symbols: list[Symbol]
) -> list[Symbol]:
    return graph.apply(operator, spec, [symbols[n] for n in numbers])


class Tracer:
    """An interpreter that records calls. It builds a graph only for steps that are new."""

    _graph: GraphBuilder | None = None

    def __init__(self, device: Device) -> None:
        self.device, self._engine = device, engine_of(device)
        # The arguments come first, and then the arrays that the function found elsewhere.
        self.inputs: list[AnyArray] = []
        self.argument_count = self._symbol_count = 0
        self._steps: list[_Step | None] = [None]
        self._outside: dict[int, tuple[object, AnyArray, int, TensorDesc]] = {}
        self._watched: list[tuple[Array, bytes]] = []

    def __call__(
        self, operator: Operator, operands: tuple[Any, ...], options: Options, out: Any
    ) -> Any:
        if type(operands[0]) is not Traced and arrays.is_torch(operands[0]):
            return routing.under(routing.to_torch, operator, operands, options, out)
        if out is not None:
            raise ArgumentError(
                Argument(f"{operator.name}: out"),
                " has no use inside vkops.compile",
                fix="return the result",
            )
        inputs, numbers = self._numbered(operator.labels, operands)
        key = self._steps[-1], operator, eager.fingerprint(options), *numbers
        if not (step := self._engine.plans.get(key)):
            spec = operator.check([Operand(x.shape, x.dtype) for x in inputs], options)
            step = self._new_step(key, partial(_add_call, operator, spec, numbers))
        results = self._take(step)
        if operator in _VIEWS:
            results[0].views = inputs[0].views = views = inputs[0].views or [weakref.ref(inputs[0])]
            views.append(weakref.ref(results[0]))  # type: ignore[attr-defined]
        return results[0] if len(results) == 1 else tuple(results)

    def run(self, fn: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Call a function, and record the calls that it makes."""
        if self.device is current_if_open():
            return routing.under(self, fn, *args, **kwargs)
        with self.device:
            return routing.under(self, fn, *args, **kwargs)

    def argument(self, held: AnyArray) -> Traced:
        """Return the placeholder for the function's next argument."""
        if type(held) is np.ndarray:
            self._watched.append((held, snapshots.sample(held)))
        self.argument_count += 1
        traced = self._input(held)
        traced.is_argument = True
        return traced

    def operand(self, name: str, value: Any) -> Traced:
        """Return a placeholder for any operand.

        An array that is not an argument is taken with the values that it has at this moment.
        """
        if isinstance(value, Traced):
            if value.tracer is not self:
                raise ArgumentError(
                    Argument(name),
                    " is left over from another call of a compiled function",
                    fix="return it from that call, and pass it to this one",
                )
            return value
        held = accept(name, value)
        copy = snapshots.snapshot(held)
        if id(value) in self._outside:
            _, earlier, number, desc = self._outside[id(value)]
            if snapshots.are_equal(copy, earlier):
                return Traced(self, number, desc, not isinstance(held, DeviceArray))
        if copy is held and isinstance(held, np.ndarray):
            self._watched.append((held, snapshots.sample(held)))
        traced = self._input(copy)
        self._outside[id(value)] = value, copy, traced.number, traced.desc
        return traced

    def check_unchanged(self) -> None:
        """Refuse to go on if the function has written to an array that was not copied."""
        for array, sample in self._watched:
            if snapshots.sample(array) != sample:
                raise ArgumentError(
                    f"compile: an array of shape {array.shape} was written before the graph could"
                    " read it",
                    fix="give the function a copy, or write to it after the call",
                )

    def planned(self, results: Sequence[Traced]) -> Executable:
        """Return the planned graph of all the steps so far, with these results."""
        if self._watched:
            self.check_unchanged()
        _, numbers = self._numbered(_RESULT_LABELS, results)
        key = self._steps[-1], *numbers
        if not (executable := self._engine.plans.get(key)):
            graph, symbols = self.graph()
            with self._engine.locked():
                executable = graph.finish([symbols[n] for n in numbers])
                self._engine.guarded(lambda executor: executor.reserve_tables())
                self._engine.plans.put(key, executable, executable.plan.weight)
        return executable

    def graph(self) -> tuple[GraphBuilder, list[Symbol]]:
        """Return the graph of all the steps so far, and the symbol for each number."""
        if self._graph is None:
            self._graph, self._symbols, self._added = GraphBuilder(self.device), list[Symbol](), 1
        for step in filter(None, self._steps[self._added :]):
            self._symbols += step.add(self._graph, self._symbols)
            self._added += 1
        return self._graph, self._symbols

    def _numbered(
        self, labels: Iterable[str], values: Sequence[Any]
    ) -> tuple[list[Traced], list[int]]:
        """Return the placeholders for these operands, and their numbers. Every call runs this."""
        placeholders, numbers = [], []
        for label, value in zip(labels, values, strict=False):
            if type(value) is not Traced or value.tracer is not self:
                value = self.operand(label, value)
            placeholders.append(value)
            numbers.append(value.number)
        return placeholders, numbers

    def _input(self, held: AnyArray) -> Traced:
        """Record an input of the graph, and return its placeholder."""
        if isinstance(held, DeviceArray) and held.device is not self.device:
            common_device("compile", self.device, held.device)
        key = self._steps[-1], signature_of(held)
        if not (step := self._engine.plans.get(key)):
            step = self._new_step(key, _input_like(held))
        self.inputs.append(held)
        return self._take(step)[0]

    def _new_step(self, key: Hashable, add: _Addition) -> _Step:
        """Add a step that the cache lacks to the graph, then cache it and return it."""
        graph, symbols = self.graph()
        made = add(graph, symbols)
        symbols += made
        self._added += 1
        with self._engine.locked():
            return self._engine.plans.put(key, _Step(add, made), _STEP_WEIGHT)

    def _take(self, step: _Step) -> list[Traced]:
        """Append a step to this trace, and return placeholders for its results."""
        self._steps.append(step)
        results = []
        for desc, on_host in step.results:
            results.append(Traced(self, self._symbol_count, desc, on_host))
            self._symbol_count += 1
        return results
