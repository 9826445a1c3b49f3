"""`compile`: a function of vkops calls as one submission."""

from __future__ import annotations

import contextlib
import functools
import sys
import types
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar, cast
from weakref import WeakKeyDictionary

from vkops.calls import arrays, eager, routing
from vkops.calls.graphs import Executable
from vkops.calls.resident import Held, Resident, accept, signature_of
from vkops.compiler.listing import listing
from vkops.compiler.stages import Stage
from vkops.compiler.target import Target
from vkops.device import Device, common_device, current_device, engine_of, target_of
from vkops.engine.plan import CACHE_BYTES, Plan
from vkops.errors import ArgumentTypeError
from vkops.operators.tensor.methods import Methods
from vkops.schedules import table
from vkops.support import trees
from vkops.support.lru import Lru
from vkops.tensors import Tensor
from vkops.tracing import Traced, Tracer

Function = TypeVar("Function", bound=Callable[..., Any])


class _Trace(NamedTuple):
    executable: Executable
    skeleton: Any  # Of the results.
    captured: list[Held]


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
    return (type(value), value) if isinstance(value, Hashable) else eager.fingerprint(value)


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
    """Sizes and scales may come as arrays too, so one of fewer than two axes keeps its values."""
    return isinstance(leaf, Methods) or (
        arrays.is_array_like(leaf) and getattr(leaf, "ndim", 2) >= 2
    )


def _accepted(leaves: list[Any]) -> tuple[list[Held], Device]:
    inputs, device = [accept("compile: an argument", leaf) for leaf in leaves], None
    for held in inputs:
        if isinstance(held, Resident):
            device = common_device("compile", device, held.device)
    return inputs, device or current_device()


class Compiled:
    def __init__(self, fn: Callable[..., Any]) -> None:
        functools.update_wrapper(self, fn, updated=())
        self._fn = fn
        self._traces: WeakKeyDictionary[Device, Lru[Any]] = WeakKeyDictionary()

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
        if any(map(arrays.is_torch, args)) or routing.current():
            return self._fn(*args, **kwargs)
        leaves, skeleton = trees.split((args, kwargs), _is_array)
        if any(map(arrays.is_torch, leaves)):  # Autograd has to see each call.
            return self._fn(*args, **kwargs)
        inputs, device = _accepted(leaves)
        with engine_of(device).locked():
            cache = self._traces.get(device) or self._traces.setdefault(device, Lru(CACHE_BYTES))
            key = _key_of(skeleton), _outer_arrays(self._fn), *map(signature_of, inputs)
            if not (trace := cache.get(key)):
                trace = self._trace(device, skeleton, inputs, cache)
                # Only running the function again can tell which arrays it would find next time.
                if not trace.captured:
                    cache.put(key, trace, trace.executable.plan.weight)
            results = trace.executable.run(device, inputs + trace.captured, (), Tensor, True)
        return trees.join(trace.skeleton, results)

    def _trace(self, device: Device, skeleton: Any, inputs: list[Held], cache: Lru[Any]) -> _Trace:
        tracer = Tracer(device)
        args, kwargs = trees.join(skeleton, list(map(tracer.argument, inputs)))
        with device:
            results, skeleton = trees.split(
                routing.under(tracer, self._fn, *args, **kwargs), _is_array
            )
        for hider in trees.split(skeleton, _hides_arrays)[0]:
            raise ArgumentTypeError(
                f"a {type(hider).__name__} cannot carry arrays out from inside vkops.compile;"
                " return them in a tuple, list, dict or dataclass"
            )
        symbols, key = tracer.returned(results), tuple(tracer.log)
        if not (executable := cache.get(key)):
            executable = tracer.graph.finish(symbols)
            engine_of(device).guarded(lambda executor: executor.reserve_tables())
            if tracer.captured:
                cache.put(key, executable, executable.plan.weight)
        return _Trace(executable, skeleton, tracer.captured)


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
    leaves, skeleton = trees.split((args, kwargs), _is_array)
    inputs, device = _accepted(leaves)
    with engine_of(device).locked():
        trace = Compiled(fn)._trace(device, skeleton, inputs, Lru(0))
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
        last = table.launches(stage, target)[-1]
        return f"{last.schedule}, {last.tile}"

    return listing(plan.program, note)
