"""`compile`: a function of vkops calls as one submission."""

from __future__ import annotations

import contextlib
import functools
import math
import sys
import types
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar, cast
from weakref import WeakKeyDictionary

from vkops import arrays, calls, hosts, tracing, trees
from vkops.calls import Held
from vkops.device import Device, common_device, current_device
from vkops.dispatch.plan import CACHE_BYTES
from vkops.errors import ArgumentTypeError
from vkops.lru import Lru
from vkops.tensors import Tensor
from vkops.tracing import Graph, Traced, Tracer

Function = TypeVar("Function", bound=Callable[..., Any])


class _Trace(NamedTuple):
    graph: Graph
    skeleton: Any  # Of the results.
    captured_signatures: list[Hashable]

    @property
    def is_current(self) -> bool:
        """A captured Tensor may have been resized as some call's `out`."""
        return self.captured_signatures == list(map(calls.signature_of, self.graph.captured))

    @property
    def weight(self) -> int:
        """It keeps what it captured alive."""
        held = sum(math.prod(x.shape) * x.dtype.itemsize for x in self.graph.captured)
        return self.graph.plan.weight + held


def _key_of(value: Any, depth: int = 3) -> Any:
    """Changes when an argument does, or one of its attributes, as far as `depth` objects down."""
    if isinstance(value, (tuple, list, dict)):
        items = value.items() if isinstance(value, dict) else value
        return type(value), *(_key_of(item, depth) for item in items)
    if _is_array(value):
        return id(value), getattr(value, "shape", None)
    opaque = isinstance(value, (type, types.ModuleType, types.FunctionType, Device, Compiled))
    if depth and not opaque and (state := trees.attributes(value)):
        return type(value), _key_of(state, depth - 1)
    return (type(value), value) if isinstance(value, Hashable) else calls.fingerprint(value)


def _outer_arrays(fn: Any) -> Hashable:
    """Changes when a name that the function takes from outside is bound to another array."""
    if not isinstance(fn, types.FunctionType):
        return ()
    values = list(map(fn.__globals__.get, fn.__code__.co_names))
    for cell in fn.__closure__ or ():
        with contextlib.suppress(ValueError):  # It is not bound yet.
            values.append(cell.cell_contents)
    return tuple(_key_of(value) for value in values if value is not None and _is_array(value))


def _hides_arrays(value: Any) -> bool:
    held = trees.attributes(value) if not trees.is_record(value) else {}
    return bool(held) and bool(trees.split(dict(held), lambda leaf: isinstance(leaf, Traced))[0])


def _is_array(leaf: Any) -> bool:
    """Sizes and scales may come as arrays too, but have fewer axes than any operand."""
    return arrays.is_array_like(leaf) and getattr(leaf, "ndim", 2) >= 2


class Compiled:
    def __init__(self, fn: Callable[..., Any]) -> None:
        functools.update_wrapper(self, fn, updated=())
        self._fn = fn
        self._traces: WeakKeyDictionary[Device, Lru[_Trace]] = WeakKeyDictionary()

    def __get__(self, instance: object, _: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    @functools.cached_property
    def _findable(self) -> Callable[..., Any]:
        """A copy of the function that pickle can find, since this object has taken its name."""
        fn = cast("types.FunctionType", self._fn)
        copy = types.FunctionType(
            fn.__code__, fn.__globals__, None, fn.__defaults__, fn.__closure__
        )
        copy.__kwdefaults__, copy.__qualname__ = fn.__kwdefaults__, f"{fn.__qualname__}._findable"
        copy.__module__ = fn.__module__
        return copy

    def __reduce__(self) -> tuple[type[Compiled], tuple[Callable[..., Any]]]:
        named: Any = sys.modules.get(self.__module__)
        for part in getattr(self._fn, "__qualname__", "").split("."):
            named = getattr(named, part, None)
        return Compiled, (self._findable if named is self else self._fn,)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if any(map(arrays.is_torch, args)) or tracing.active.get():
            return self._fn(*args, **kwargs)
        leaves, skeleton = trees.split((args, kwargs), _is_array)
        if any(map(arrays.is_torch, leaves)):  # Autograd has to see each call.
            return self._fn(*args, **kwargs)
        inputs = [calls.accept("compile: an argument", leaf) for leaf in leaves]
        owners = [held.device for held in inputs if isinstance(held, Tensor)]
        device = common_device("compile", owners) or current_device()
        with device._dispatcher.locked():
            traces = self._traces.get(device) or self._traces.setdefault(device, Lru(CACHE_BYTES))
            key = _key_of(skeleton), _outer_arrays(self._fn), *map(calls.signature_of, inputs)
            trace = traces.get(key)
            if not trace or not trace.is_current:
                trace = self._trace(device, skeleton, inputs)
                traces.put(key, trace, trace.weight)
            results = _replay(device, trace.graph, inputs + trace.graph.captured)
        return trees.join(trace.skeleton, results)

    def _trace(self, device: Device, skeleton: Any, inputs: list[Held]) -> _Trace:
        tracer = Tracer(device)
        args, kwargs = trees.join(skeleton, list(map(tracer.argument, inputs)))
        token = tracing.active.set(tracer)
        try:
            with device:
                results, skeleton = trees.split(self._fn(*args, **kwargs), _is_array)
        finally:
            tracing.active.reset(token)
        for hider in trees.split(skeleton, _hides_arrays)[0]:
            raise ArgumentTypeError(
                f"a {type(hider).__name__} cannot carry arrays out from inside vkops.compile;"
                " return them in a tuple, list, dict or dataclass"
            )
        graph = tracer.finish(results)
        device._dispatcher.guarded(lambda executor: executor.reserve_tables())
        return _Trace(graph, skeleton, list(map(calls.signature_of, graph.captured)))


def _replay(device: Device, graph: Graph, inputs: list[Held]) -> list[Any]:
    plan = graph.plan
    for operator, position, plane in graph.input_checks:
        calls.check_indices(operator, inputs[position], plane)
    for operator in graph.narrowing[:1]:
        arrays.warn_of_narrowing(operator)
    outputs = zip(plan.program.outputs, plan.on_host[len(inputs) :], strict=True)
    targets = [hosts.empty(value.form) if on_host else None for value, on_host in outputs]
    operands = [held._stored if isinstance(held, Tensor) else held for held in inputs]
    results: Any = device._dispatcher.run(plan, operands, targets, replayable=True)
    for operator, position, plane in graph.output_checks:
        calls.check_indices(operator, results[position], plane)
    return [
        Tensor(device, result, limit) if target is None else target
        for result, target, limit in zip(results, targets, graph.index_limits, strict=True)
    ]


def compile(fn: Function) -> Function:
    """Trace a function of vkops calls into one graph, with the same arguments and results.

    `fn` runs once for each new set of shapes, types and other arguments, on stand-ins that have a
    `.shape` and no values. A later call with that set replays the recorded commands.
    """
    if not callable(fn):
        raise ArgumentTypeError(f"compile: fn is a {type(fn).__name__}; give a function")
    return cast("Function", Compiled(fn))
