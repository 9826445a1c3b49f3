"""`compile`, which runs a function of vkops calls as one graph, and `explain`."""

from __future__ import annotations

import functools
import io
import itertools
import pickle
import sys
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar, cast, overload
from weakref import WeakKeyDictionary

import numpy as np

from vkops.calls import arrays, eager, hosts, routing
from vkops.calls.device_array import AnyArray, accept, storage_of, unpack
from vkops.calls.executable import Executable
from vkops.compiler.listing import listing
from vkops.compiler.stages import Stage
from vkops.device import Device, current_device, engine_of, target_of
from vkops.engine.plan import CACHE_BYTES, Plan
from vkops.errors import Argument, ArgumentTypeError
from vkops.operators.common import arguments
from vkops.operators.tensor.methods import Methods
from vkops.schedules import table
from vkops.support import trees
from vkops.support.lru import Lru
from vkops.tensors import Tensor
from vkops.tracer import Traced, Tracer

Function = TypeVar("Function", bound=Callable[..., Any])

_LABELS = itertools.repeat("compile: an argument")
_SCALARS = {type(None), bool, int, float, str}
# Arguments of these types cannot have arrays inside them, so they are not searched.
_FLAT = Tensor, np.ndarray, *_SCALARS  # PyTorch 2.6 cannot trace a look-up in a set.
_NEVER_ARRAYS = {*_SCALARS, tuple, list, dict}


def is_array(leaf: Any) -> bool:
    """Return whether `compile` replaces this argument with a placeholder.

    Sizes and scales may come as arrays too, so a host array of fewer than two axes keeps its
    values.
    """
    if type(leaf) in _NEVER_ARRAYS:
        return False
    return isinstance(leaf, Methods) or (
        arrays.is_array_like(leaf) and getattr(leaf, "ndim", 2) >= 2
    )


def _is_array_or_torch(leaf: Any) -> bool:
    return is_array(leaf) or arrays.is_torch(leaf)


def _is_flat_array(value: Any) -> bool:
    return type(value) is Tensor or (type(value) is np.ndarray and value.ndim >= 2)


def _is_traced(leaf: Any) -> bool:
    return isinstance(leaf, Traced)


def _device_of(values: Sequence[Any]) -> Device:
    """Return the device of the first Tensor among the values, or else the current device."""
    for value in values:
        if type(value) is Tensor:
            return value.device
    return current_device()


def _is_result(leaf: Any) -> bool:
    """Return whether a leaf is a placeholder. Refuse an opaque object that holds one."""
    if type(leaf) is Traced:
        return True
    is_opaque = hasattr(leaf, "__dict__") and not trees.is_container(leaf)
    if is_opaque and trees.leaves(dict(vars(leaf)), _is_traced):
        raise ArgumentTypeError(
            f"a {type(leaf).__name__} cannot carry arrays out from inside vkops.compile",
            fix="return them in a tuple, list, dict or dataclass",
        )
    return False


def run(
    executable: Executable, device: Device, inputs: Sequence[AnyArray], argument_count: int
) -> list[Any]:
    """Return a graph's results. They are pinned if the arrays among the arguments all are."""
    engine = engine_of(device)
    with engine.locked():
        is_hosted = any(executable.plan.host_results)
        empty = hosts.allocator_like(engine, inputs[:argument_count]) if is_hosted else hosts.empty
        return executable.run(device, inputs, [*map(storage_of, inputs)], (), Tensor, empty)


class _KeyWriter(pickle.Pickler):
    """A pickler for keys. Types, modules, devices and stateless functions count by identity."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        # The fast mode keeps no memo, so equal values give equal bytes.
        self.fast, self.constants = True, list[object]()

    def persistent_id(self, value: Any) -> int | None:
        is_stateless = isinstance(value, types.FunctionType) and not value.__closure__
        if not (is_stateless or isinstance(value, (type, types.ModuleType, Device))):
            return None
        self.constants.append(value)
        return 0


def static_key(skeleton: Any) -> Hashable:
    """Return a key that is the same only for arguments of the same values."""
    writer = _KeyWriter(file := io.BytesIO())
    try:
        writer.dump(skeleton)
    except (pickle.PickleError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise ArgumentTypeError(
            Argument("compile: static", True),
            f" needs the value of each argument, and one has none ({error})",
            fix="give numbers, arrays or anything else that pickles, or leave static out",
        ) from None
    return file.getvalue(), *writer.constants


class StaticTrace(NamedTuple):
    """All that a static function needs to answer a call without running."""

    executable: Executable
    constants: list[AnyArray]  # These are the arrays that it found outside its arguments.
    skeleton: Any  # This is what it returned, with a gap for each array that the graph makes.

    def run(self, device: Device, inputs: Sequence[AnyArray]) -> list[Any]:
        return run(self.executable, device, [*inputs, *self.constants], len(inputs))


class Compiled:
    """The callable that `compile` returns."""

    def __init__(self, fn: Callable[..., Any], static: bool = False) -> None:
        functools.update_wrapper(self, fn, updated=())
        self.fn, self.static = fn, static
        self._traces: WeakKeyDictionary[Device, Lru[StaticTrace]] = WeakKeyDictionary()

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

    def __reduce__(self) -> tuple[type[Compiled], tuple[Callable[..., Any], bool]]:
        named: Any = sys.modules.get(self.__module__)
        for part in getattr(self.fn, "__qualname__", "").split("."):
            named = getattr(named, part, None)
        return Compiled, (self._findable if named is self else self.fn, self.static)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if routing.current():
            return self.fn(*args, **kwargs)
        values = (*args, *kwargs.values()) if kwargs else args
        if all(type(value) in _FLAT for value in values):
            return self._on_flat(args, kwargs, values)
        if any(map(arrays.is_torch, values)):  # Dynamo traces a call this far, and no further.
            return self._on_torch(args, kwargs)
        given = trees.leaves(values, _is_array_or_torch)
        if any(map(arrays.is_torch, given)):
            return self._on_torch(args, kwargs)
        if self.static:
            others = static_key(trees.split((args, kwargs), is_array)[1])
            return self._replayed(given, others, args, kwargs)
        tracer = Tracer(_device_of(given))
        loan = trees.Loan(is_array, functools.partial(_placeholder, tracer))
        return _settled(tracer, loan, tracer.run(self.fn, *loan.lend_call(args, kwargs)))

    def _on_torch(self, args: Any, kwargs: Any) -> Any:
        from vkops.torch import compiled  # This import is late because it loads PyTorch.

        return compiled.call(self, args, kwargs)

    def _on_flat(self, args: Any, kwargs: Any, values: Sequence[Any]) -> Any:
        """Run the commonest kind of call, whose arguments hold no containers, with less work."""
        if self.static:
            others = [None if _is_flat_array(x) else eager.fingerprint(x) for x in values]
            return self._replayed(
                [*filter(_is_flat_array, values)], (*kwargs, *others), args, kwargs
            )
        tracer = Tracer(_device_of(values))
        lent = [tracer.argument(x) if _is_flat_array(x) else x for x in values]
        if kwargs:
            lent, kwargs = lent[: len(args)], dict(zip(kwargs, lent[len(args) :], strict=True))
        results = tracer.run(self.fn, lent, kwargs)
        if type(results) is Traced:
            return _computed(tracer, [results])[0]
        if type(results) is tuple and {*map(type, results)} == {Traced}:
            return tuple(_computed(tracer, results))
        return _settled(tracer, trees.Loan(is_array, id), results)

    def known_trace(self, device: Device, key: Hashable) -> StaticTrace | None:
        with engine_of(device).locked():
            return self._traces[device].get(key) if device in self._traces else None

    def keep_trace(self, device: Device, key: Hashable, trace: StaticTrace) -> None:
        with engine_of(device).locked():
            cache = self._traces.setdefault(device, Lru(CACHE_BYTES))
            cache.put(key, trace, trace.executable.plan.weight)

    def _replayed(self, given: list[Any], others: Hashable, args: Any, kwargs: Any) -> Any:
        """Run a static function from its trace, and make that trace if there is none yet.

        `given` holds the arrays among the arguments, and `others` is a key for the rest.
        """
        inputs, _, signatures, tensor = unpack("compile", _LABELS, given)
        device, key = current_device() if tensor is None else tensor.device, (others, *signatures)
        if not (trace := self.known_trace(device, key)):
            self.keep_trace(device, key, trace := self.trace(device, args, kwargs))
        return trees.join(trace.skeleton, trace.run(device, inputs))

    def trace(self, device: Device, args: Any, kwargs: Any) -> StaticTrace:
        """Run the function once, and return a trace whose results are the arrays it returned."""
        tracer = Tracer(device)
        lent = trees.mapped((args, kwargs), is_array, functools.partial(_placeholder, tracer))
        results = tracer.run(self.fn, *lent)
        wanted, skeleton = trees.split(results, lambda x: _is_result(x) or arrays.is_array_like(x))
        executable = tracer.planned(wanted)
        return StaticTrace(executable, tracer.inputs[tracer.argument_count :], skeleton)


def _placeholder(tracer: Tracer, value: Any) -> Traced:
    return tracer.argument(accept("compile: an argument", value))


def _computed(tracer: Tracer, results: Sequence[Traced]) -> list[Any]:
    """Plan and run the traced graph, and return the values of these placeholders."""
    return run(tracer.planned(results), tracer.device, tracer.inputs, tracer.argument_count)


def _settled(tracer: Tracer, loan: trees.Loan, results: Any) -> Any:
    """Run the graph, and return `results` with a value in place of each placeholder.

    Placeholders that the function stored in its arguments get their values too.
    """
    roots = [results, *loan.changed()]
    wanted = {id(x): x for root in roots for x in loan.additions(root, _is_result)}
    found = dict(zip(wanted, _computed(tracer, [*wanted.values()]), strict=True))
    results, *_ = (loan.settle(root, _is_traced, lambda x: found[id(x)]) for root in roots)
    return results


@overload
def compile(fn: Function, *, static: bool = False) -> Function: ...
@overload
def compile(*, static: bool = False) -> Callable[[Function], Function]: ...
def compile(fn: Any = None, *, static: bool = False) -> Any:
    """Return a function that gives what `fn` gives, and runs its vkops calls as one graph.

    `fn` runs on every call, on placeholders that have a `.shape` and no values. The graph that it
    makes is planned once, and then replayed. With `static=True` you promise that `fn` depends only
    on its arguments, and it runs only once for each set of shapes, types and other values.
    Without `fn`, this returns a decorator.

    >>> halve = vkops.compile(lambda x: vkops.max_pool2d(x, 2) * 2)
    >>> halve(np.ones((1, 2, 4), "float32")).tolist()
    [[[2.0, 2.0]]]
    """
    if fn is None:
        return functools.partial(compile, static=static)
    if not callable(fn):
        raise ArgumentTypeError(
            Argument("compile: fn"), f" is a {type(fn).__name__}", fix="give a function"
        )
    return Compiled(fn, arguments.flag("compile: static", static))


def plan_of(fn: Callable[..., Any], args: Any, kwargs: Any) -> Plan:
    """Return the plan of the graph that `fn` makes for these arguments, without running it."""
    device = _device_of(trees.leaves((args, kwargs), is_array))
    return Compiled(fn).trace(device, args, kwargs).executable.plan


def explain(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """Return a listing of the graph that `compile` makes of `fn` for these arguments.

    There is a line for each dispatch. It ends with the schedule, the tile (the workgroup, rows and
    columns), and whether tuning measured them.

    >>> print(vkops.explain(lambda x: vkops.avg_pool2d(x[..., 2:], 2) * 2, np.ones((1, 8, 8), "f")))
    input v0: float32[1, 8, 8] planar
    v1: float32[1, 4, 3] planar = multiply(average(v0[i0, i1, i2+2]), 2.0)  # pool, ...
    return v1
    """
    plan = plan_of(fn, args, kwargs)
    latest = target_of(_device_of(trees.leaves((args, kwargs), is_array)))

    def note(stage: Stage) -> str:
        if not plan.is_whole:  # Each part has the schedule for its own shape.
            return "in parts"
        if stage not in plan.job.stages:
            return "no dispatch"
        last = table.launches(stage, plan.target)[-1]
        choice = table.task_of(stage, latest).choice
        is_measured = choice and choice.schedule == last.schedule
        return f"{last.schedule}, {last.tile}, {'measured' if is_measured else 'unmeasured'}"

    return listing(plan.program, note)
