"""`compile`: a function of vkops calls as one graph, recorded once."""

from __future__ import annotations

import functools
import itertools
import numbers
import sys
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np

from vkops.calls import arrays, eager, routing
from vkops.calls.device_array import AnyArray, storage_of, unpack
from vkops.calls.graphs import Executable
from vkops.compiler.listing import listing
from vkops.compiler.stages import Stage
from vkops.compiler.target import Target
from vkops.device import Device, current_device, engine_of, target_of
from vkops.engine.plan import CACHE_BYTES, Plan
from vkops.errors import ArgumentTypeError
from vkops.operators.tensor.methods import Methods
from vkops.schedules import table
from vkops.support import trees
from vkops.support.lru import Lru
from vkops.tensors import Tensor
from vkops.tracing import Traced, Tracer

Function = TypeVar("Function", bound=Callable[..., Any])

_LABELS = itertools.repeat("compile: an argument")
_PLAIN_ARRAYS = {Tensor, np.ndarray}
_SCALARS = {type(None), bool, int, float, str}
_NOT_ARRAYS = {
    *_SCALARS,
    tuple,
    list,
    dict,
    type,
    types.ModuleType,
    types.FunctionType,
    types.BuiltinFunctionType,
}


_on_torch: Callable[[Compiled, tuple[Any, ...], dict[str, Any]], Any]


def bridge_to_torch(call: Callable[[Compiled, tuple[Any, ...], dict[str, Any]], Any]) -> None:
    """The package sets this when it is imported, since the bridge lies above this module."""
    global _on_torch
    _on_torch = call


class _Trace(NamedTuple):
    executable: Executable
    skeleton: Any  # Of the results.
    captured: list[AnyArray]


def key_of(value: Any, depth: int = 3) -> Any:
    """Changes when an argument does, or one of its attributes, as far as `depth` objects down."""
    if isinstance(value, (tuple, list, dict)):
        items = value.items() if isinstance(value, dict) else value
        return type(value), *(key_of(item, depth) for item in items)
    if is_array(value):
        return id(value), getattr(value, "shape", None)
    opaque = isinstance(value, (type, types.ModuleType, types.FunctionType, Device, Compiled))
    if depth and not opaque and (state := trees.attributes(value)):
        return type(value), key_of(state, depth - 1)
    if isinstance(value, (numbers.Number, frozenset)) or not isinstance(value, Hashable):
        return eager.fingerprint(value)  # Equality would take -0.0 for 0.0.
    return type(value), value


def outer_arrays(fn: Any) -> Hashable:
    """Changes when a name that the function takes from outside is bound to another array."""
    if not isinstance(fn, types.FunctionType):
        return ()
    values = list(map(fn.__globals__.get, fn.__code__.co_names))
    for cell in fn.__closure__ or ():
        try:  # noqa: SIM105  # A context manager would cost every call more.
            values.append(cell.cell_contents)
        except ValueError:  # It is not bound yet.
            pass
    if _NOT_ARRAYS.issuperset(map(type, values)):
        return ()
    return tuple([key_of(x) for x in values if type(x) not in _NOT_ARRAYS and is_array(x)])


def _hides_arrays(value: Any) -> bool:
    held = trees.attributes(value) if not trees.is_record(value) else {}
    return bool(held) and bool(trees.split(dict(held), lambda leaf: isinstance(leaf, Traced))[0])


def is_array(leaf: Any) -> bool:
    """Sizes and scales may come as arrays too, so one of fewer than two axes keeps its values."""
    return isinstance(leaf, Methods) or (
        arrays.is_array_like(leaf) and getattr(leaf, "ndim", 2) >= 2
    )


def _split(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[list[Any], Hashable]:
    """The arrays among the arguments, and a key for the rest. Flat arguments take a short cut."""
    leaves = []
    key: list[Any] = [*kwargs]
    for value in (*args, *kwargs.values()):
        if (kind := type(value)) in _SCALARS:
            key.append(value.hex() if kind is float else (kind, value))
        elif kind is Tensor or (kind is np.ndarray and value.ndim >= 2):
            leaves.append(value)
            key.append(None)
        else:
            leaves, skeleton = trees.split((args, kwargs), is_array)
            return leaves, key_of(skeleton)
    return leaves, tuple(key)


def _has_torch(values: Sequence[Any]) -> bool:
    return not _PLAIN_ARRAYS.issuperset(map(type, values)) and any(map(arrays.is_torch, values))


def _accepted(leaves: list[Any]) -> tuple[list[AnyArray], list[Any], list[Hashable], Device]:
    inputs, storages, signatures, tensor = unpack("compile", _LABELS, leaves)
    return inputs, storages, signatures, current_device() if tensor is None else tensor.device


class Compiled:
    def __init__(self, fn: Callable[..., Any]) -> None:
        functools.update_wrapper(self, fn, updated=())
        self.fn = fn
        self._traces: WeakKeyDictionary[Device, Lru[Any]] = WeakKeyDictionary()

    def __get__(self, instance: object, _: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    @functools.cached_property
    def _findable(self) -> Callable[..., Any]:
        """A copy of the function that pickle can find, since this object has taken its name."""
        fn = cast("types.FunctionType", self.fn)
        copy = types.FunctionType(
            fn.__code__, fn.__globals__, None, fn.__defaults__, fn.__closure__
        )
        copy.__kwdefaults__, copy.__qualname__ = fn.__kwdefaults__, f"{fn.__qualname__}._findable"
        copy.__module__ = fn.__module__
        return copy

    def __reduce__(self) -> tuple[type[Compiled], tuple[Callable[..., Any]]]:
        named: Any = sys.modules.get(self.__module__)
        for part in getattr(self.fn, "__qualname__", "").split("."):
            named = getattr(named, part, None)
        return Compiled, (self._findable if named is self else self.fn,)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if routing.current():
            return self.fn(*args, **kwargs)
        if _has_torch(args):
            return _on_torch(self, args, kwargs)
        leaves, others = _split(args, kwargs)
        if _has_torch(leaves):
            return _on_torch(self, args, kwargs)
        inputs, storages, signatures, device = _accepted(leaves)
        key = (others, outer_arrays(self.fn), *signatures)
        with engine_of(device).locked():
            cache = self.cache_on(device)
            if not (trace := cache.get(key)):
                trace = self._trace(device, (args, kwargs), inputs, cache)
                # Only running the function again can tell which arrays it would find next time.
                if not trace.captured:
                    cache.put(key, trace, trace.executable.plan.weight)
                inputs += trace.captured
                storages += map(storage_of, trace.captured)
            results = trace.executable.run(device, inputs, storages, (), Tensor, True)
        return trees.join(trace.skeleton, results)

    def cache_on(self, device: Device) -> Lru[Any]:
        """Of its traces and its plans. The caller holds the engine's lock."""
        return self._traces.get(device) or self._traces.setdefault(device, Lru(CACHE_BYTES))

    def _trace(self, device: Device, given: Any, inputs: list[AnyArray], cache: Lru[Any]) -> _Trace:
        _, skeleton = trees.split(given, is_array)
        tracer = Tracer(device)
        args, kwargs = trees.join(skeleton, list(map(tracer.argument, inputs)))
        with device:
            results, skeleton = trees.split(
                routing.under(tracer, self.fn, *args, **kwargs), is_array
            )
        for hider in trees.split(skeleton, _hides_arrays)[0]:
            raise ArgumentTypeError(
                f"a {type(hider).__name__} cannot carry arrays out from inside vkops.compile;"
                " return them in a tuple, list, dict or dataclass"
            )
        return _Trace(tracer.planned(results, cache), skeleton, tracer.captured)


def compile(fn: Function) -> Function:
    """Trace a function of vkops calls into one graph, with the same arguments and results.

    `fn` runs once for each new set of shapes, types and other arguments, on stand-ins that have a
    `.shape` and no values. A later call with that set replays the recorded commands. If `fn`
    finds an array elsewhere than in its arguments, it runs on every call and reuses its plan.
    """
    if not callable(fn):
        raise ArgumentTypeError(f"compile: fn is a {type(fn).__name__}; give a function")
    return cast("Function", Compiled(fn))


def plan_of(fn: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Plan, Target]:
    inputs, *_, device = _accepted(_split(args, kwargs)[0])
    with engine_of(device).locked():
        trace = Compiled(fn)._trace(device, (args, kwargs), inputs, Lru(0))
    return trace.executable.plan, target_of(device)


def explain(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """The graph that `compile` makes of `fn` for these arguments, a line for each dispatch.

    Each line ends with its schedule and its tile: the workgroup, rows and columns.

    >>> print(vkops.explain(lambda x: vkops.avg_pool2d(x[..., 2:], 2) * 2, np.ones((1, 8, 8), "f")))
    input v0: float32[1, 8, 8] planar
    v1: float32[1, 4, 3] planar = multiply(average(v0[i0, i1, i2+2]), 2.0)  # pool, ...
    return v1
    """
    plan, target = plan_of(fn, args, kwargs)

    def note(stage: Stage) -> str:
        if not plan.is_whole:  # Each part has the schedule for its own shape.
            return "in parts"
        if stage not in plan.job.stages:
            return "no dispatch"
        last = table.launches(stage, target)[-1]
        return f"{last.schedule}, {last.tile}"

    return listing(plan.program, note)
