"""A compiled function on torch tensors: one graph where it can be, and otherwise call by call."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from vkops.calls import arrays
from vkops.calls.device_array import signature_of
from vkops.calls.spec import Operand
from vkops.device import current_device, engine_of
from vkops.dtypes import FLOAT32
from vkops.graph import Compiled, is_array, key_of, outer_arrays
from vkops.operators.tensor.elementwise import CAST
from vkops.support import trees
from vkops.torch import fusable, tracing
from vkops.torch.tensors import TO_TORCH
from vkops.torch.tracing import StandIn, TorchTracer, is_tensor, with_values

_lock, _callers = threading.Lock(), [0]
_NOTE_WEIGHT = 4096  # In a function's cache, of the note that it does not fuse.


def _astype(self: torch.Tensor, dtype: Any) -> torch.Tensor:
    """As a Tensor's: from a float to an integer it saturates, and NaN gives 0."""
    wanted = TO_TORCH[CAST.check([Operand((), FLOAT32)], (dtype,)).results[0].dtype]
    if not self.is_floating_point() or wanted.is_floating_point or wanted == torch.bool:
        return self.to(wanted, copy=True)
    limits, values = torch.iinfo(wanted), self.detach().double().nan_to_num()
    is_high = values >= float(limits.max)
    inside = values.clamp(min=float(limits.min)).masked_fill(is_high, 0).to(wanted)
    return torch.where(is_high, inside.new_full((), limits.max), inside)


@contextmanager
def _with_astype() -> Iterator[None]:
    """PyTorch lacks that method. A subclass would miss tensors that a function finds or makes."""
    with _lock:
        if not hasattr(torch.Tensor, "astype"):
            torch.Tensor.astype = _astype  # type: ignore[attr-defined]
        _callers[0] += 1
    try:
        yield
    finally:
        with _lock:
            _callers[0] -= 1
            if not _callers[0] and vars(torch.Tensor).get("astype") is _astype:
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
        given.append(
            trees.join(skeleton, [*map(tracer.stand_in_for, tensors)]) if tensors else original
        )
    before = [*map(_contents, given)]
    try:
        with tracing.Outsiders() as outsiders, _with_astype():
            results = compiled.fn(
                *given[: len(args)], **dict(zip(kwargs, given[len(args) :], strict=True))
            )
    except BaseException:
        tracer.give_values()
        raise
    for original, copy, contents in zip(originals, given, before, strict=True):
        if copy is not original and _contents(copy) != contents:
            _write_back(original, with_values(copy))
    has_arrays = any(not is_tensor(x) for x in trees.split(originals, is_array)[0])
    return results, not (outsiders.were_used or has_arrays)


def _first_call(compiled: Compiled, keys: tuple[Any, Any], args: Any, kwargs: Any) -> Any:
    device = current_device()
    with (lock := engine_of(device).locked()):
        tracer = TorchTracer(device, cache := compiled.cache_on(device))
    results, repeats = _traced(compiled, tracer, args, kwargs)
    leaves, skeleton = trees.split(results, arrays.is_array_like)
    are_new = all(isinstance(x, StandIn) and not x.is_of_argument for x in leaves)
    if not (tracer.is_tracing and leaves and are_new):
        tracer.give_values()
        with lock:
            cache.put(keys[1], True, _NOTE_WEIGHT)
        return with_values(results)
    wanted = [x.traced for x in leaves]
    del results, leaves  # Any that are still alive were kept by the function, and need values too.
    repeats &= not (tracer.alive or tracer.captured)
    executable, values = tracer.finish(wanted, not repeats)
    if repeats:
        with lock:
            cache.put(keys[0], (executable, skeleton), executable.plan.weight)
    return trees.join(skeleton, values)


def call(compiled: Compiled, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if torch.compiler.is_compiling():
        return compiled.fn(*args, **kwargs)
    tensors, skeleton = trees.split((args, kwargs), is_tensor)
    if not _is_watched() and all(map(fusable.is_plain, tensors)):
        inputs, device = (
            [arrays.as_array("compile: an argument", x) for x in tensors],
            current_device(),
        )
        others = torch.is_grad_enabled(), key_of(skeleton), outer_arrays(compiled.fn)
        # A function that cannot fuse does not try again at each new shape.
        keys = (others, *map(signature_of, inputs)), ("unfused", others, *(x.dtype for x in inputs))
        with engine_of(device).locked():
            trace, is_unfused = map(compiled.cache_on(device).get, keys)
        if trace:
            return trees.join(trace[1], tracing.run(trace[0], device, inputs))
        if not is_unfused:
            return _first_call(compiled, keys, args, kwargs)
    with _with_astype():
        return compiled.fn(*args, **kwargs)
