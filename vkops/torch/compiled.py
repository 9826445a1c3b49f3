"""A compiled function on torch tensors: one graph where it can be, and otherwise call by call."""

from __future__ import annotations

import gc
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from vkops.calls import arrays
from vkops.calls.device_array import signature_of
from vkops.device import current_device, engine_of
from vkops.graph import Compiled, is_array, key_of, outer_arrays
from vkops.support import trees
from vkops.torch import fusable, tracing
from vkops.torch.tensors import astype
from vkops.torch.tracing import StandIn, TorchTracer, is_tensor, with_values

_lock = threading.Lock()
_callers = 0  # Of `_with_astype`, in all threads.
_NOTE_WEIGHT = 4096  # In a function's cache, of the note that it does not fuse.


class _Keys(NamedTuple):
    trace: Hashable
    unfused: Hashable  # It has no shapes, so a function that cannot fuse does not try at each.


@contextmanager
def _with_astype() -> Iterator[None]:
    """PyTorch lacks that method. A subclass would miss tensors that a function finds or makes."""
    global _callers
    with _lock:
        if not hasattr(torch.Tensor, "astype"):
            torch.Tensor.astype = astype  # type: ignore[attr-defined]
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers and vars(torch.Tensor).get("astype") is astype:
                delattr(torch.Tensor, "astype")


def _is_watched() -> bool:
    """Whether a tracer, a transform or a mode of PyTorch's has to see each call."""
    return bool(
        torch._C._is_tracing()
        or torch._C._functorch.peek_interpreter_stack()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._len_torch_function_stack()
        or torch.is_autocast_enabled("cpu")
        or torch.get_default_dtype() != torch.float32
    )


def _contents(tree: Any) -> Any:
    tensors, skeleton = trees.split(tree, is_tensor)
    return [*map(id, tensors)], key_of(skeleton)


def _write_back(original: Any, copy: Any) -> None:
    if isinstance(original, list):
        original[:] = copy
    elif isinstance(original, dict):
        original.clear()
        original.update(copy)
    elif isinstance(original, tuple):
        for pair in zip(original, copy, strict=True):
            _write_back(*pair)
    elif trees.is_record(original):
        vars(original).update(vars(copy))


def _traced(compiled: Compiled, tracer: TorchTracer, args: Any, kwargs: Any) -> tuple[Any, bool]:
    """The results, and whether a later call would compute just the same."""
    originals, given = [*args, *kwargs.values()], []
    for original in originals:  # One that holds tensors is copied, with stand-ins in their places.
        tensors, skeleton = trees.split(original, is_tensor)
        stand_ins = list(map(tracer.stand_in_for, tensors))
        given.append(trees.join(skeleton, stand_ins) if tensors else original)
    before = [*map(_contents, given)]
    named = dict(zip(kwargs, given[len(args) :], strict=True))
    try:
        with tracing.Outsiders() as outsiders, _with_astype():
            results = compiled.fn(*given[: len(args)], **named)
    except BaseException:
        tracer.catch_up()
        raise
    for original, copy, contents in zip(originals, given, before, strict=True):
        if copy is not original and _contents(copy) != contents:
            _write_back(original, with_values(copy))
    has_arrays = any(not is_tensor(x) for x in trees.split(originals, is_array)[0])
    return results, not (outsiders.were_used or has_arrays)


def _keeps_any(tracer: TorchTracer) -> bool:
    """Whether the function stored a stand-in. One that only a cycle holds does not count."""
    if tracer.alive:
        gc.collect()
    return bool(tracer.alive)


def _first_call(compiled: Compiled, keys: _Keys, args: Any, kwargs: Any) -> Any:
    device = current_device()
    engine = engine_of(device)
    with engine.locked():
        cache = compiled.cache_on(device)
    tracer = TorchTracer(device)
    results, repeats = _traced(compiled, tracer, args, kwargs)
    leaves, skeleton = trees.split(results, arrays.is_array_like)
    are_new = all(isinstance(x, StandIn) and not x.is_of_argument for x in leaves)
    if tracer.is_tracing and leaves and are_new:
        slots = [x.slot for x in leaves]
        del results, leaves
        if not _keeps_any(tracer):
            repeats &= not tracer.captured
            wanted = [tracer.as_result(slot) for slot in slots]
            with engine.locked():
                executable = tracer.planned(wanted, cache, recurs=not repeats)
                if repeats:
                    cache.put(keys.trace, (executable, skeleton), executable.plan.weight)
            return trees.join(skeleton, tracing.run(executable, device, tracer.inputs))
        tracer.catch_up()
        results = trees.join(skeleton, [x.value for x in slots])
    tracer.catch_up()
    with engine.locked():
        cache.put(keys.unfused, True, _NOTE_WEIGHT)
    return with_values(results)


def call(compiled: Compiled, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if torch.compiler.is_compiling():
        return compiled.fn(*args, **kwargs)
    tensors, skeleton = trees.split((args, kwargs), is_tensor)
    if not _is_watched() and all(map(fusable.is_plain, tensors)):
        device = current_device()
        inputs = [arrays.as_array("compile: an argument", x) for x in tensors]
        others = torch.is_grad_enabled(), key_of(skeleton), outer_arrays(compiled.fn)
        keys = _Keys(
            trace=(others, *map(signature_of, inputs)),
            unfused=("unfused", others, *(x.dtype for x in inputs)),
        )
        with engine_of(device).locked():
            trace, is_unfused = map(compiled.cache_on(device).get, keys)
        if trace:
            executable, results = trace
            return trees.join(results, tracing.run(executable, device, inputs))
        if not is_unfused:
            return _first_call(compiled, keys, args, kwargs)
    with _with_astype():
        return compiled.fn(*args, **kwargs)
