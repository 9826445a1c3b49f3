"""Runs a compiled function on torch tensors, as one graph if it can and else call by call.

A mode hands the function's calls to the ordinary tracer, and answers with pending tensors. At the
first call that a graph cannot make, PyTorch makes the calls so far, so that the pending tensors get
its own values, strides and views. The function then goes on call by call, and never runs twice.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from vkops import graph
from vkops.calls import arrays, routing
from vkops.calls.device_array import signature_of
from vkops.device import current_device
from vkops.errors import ArgumentError
from vkops.operators.move import MOVE
from vkops.support import trees
from vkops.torch import castable, fusable, modes
from vkops.torch.tensors import TO_TORCH, is_tensor
from vkops.tracer import Traced, Tracer

_thread = threading.local()


@dataclass
class _Slot:
    """A tensor of the trace. The record of calls holds these, and so keeps no tensor alive."""

    traced: Any
    value: Any = None
    is_of_argument: bool = False  # It is an argument, or a view of one.


class _Lent(castable.Castable):
    """A tensor that the function is given in place of the value in its slot."""

    __slots__ = ()
    slot: _Slot
    recorder: _Recorder


class _Pending(_Lent, torch.Tensor):
    """A result with no memory yet. A call that gets past the mode is made on its value."""

    @classmethod
    def __torch_function__(cls, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*_values(args), **_values(kwargs or {}))

    __torch_dispatch__ = __torch_function__  # type: ignore[assignment]


def _is_lent(value: Any) -> bool:
    return isinstance(value, _Lent)


def _value(lent: _Lent) -> torch.Tensor:
    """Return the real tensor behind a lent one. This ends the trace."""
    lent.recorder.catch_up()
    return lent.slot.value


def _values(tree: Any) -> Any:
    return trees.mapped(tree, _is_lent, _value)


class _Recorder(TorchFunctionMode):
    """The mode that sees each PyTorch call of a compiled function, and traces those it can."""

    def __init__(self, tracer: Tracer | None) -> None:
        self.tracer = tracer  # It is None once the function goes call by call.
        self.made = castable.Castables()
        # This is a set. Python's own weak references corrupt a tensor that only autograd holds, in
        # PyTorch 2.6.
        self.pending: Any = WeakIdKeyDictionary()
        self._calls: deque[tuple[Callable[..., Any], Any, list[_Slot], list[_Slot]]] = deque()
        self._outer_state = fusable.State.now()

    def lend(self, tensor: torch.Tensor) -> Any:
        """Return an alias of an argument, which has `.astype`."""
        if not castable.can_subclass(tensor):
            return tensor
        traced = self.tracer and self.tracer.argument(arrays.as_array("an argument", tensor))
        lent: Any = tensor.as_subclass(castable.subclass(type(tensor), _Lent))
        vars(lent).update(vars(tensor), slot=_Slot(traced, tensor, True), recorder=self)
        self.made.add(lent)
        return lent

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        call, name = (args, kwargs or {}), fusable.name_of(func)
        if self.tracer and name in fusable.METADATA and _is_lent(args and args[0]):
            return fusable.METADATA[name](args[0].slot.traced, *args[1:], **call[1])
        tensors, skeleton = trees.split(call, is_tensor)
        if self.tracer and any(map(_is_lent, tensors)):
            # Where vkops refuses a call, PyTorch may take it, or else raises its own error.
            with suppress(fusable.CannotFuse, ArgumentError, TypeError, RuntimeError):
                return self._record(self.tracer, func, tensors, skeleton)
        args, kwargs = _values(call)
        if name in fusable.COPIES:  # A copy or a repr would otherwise show the temporary subclass.
            castable.restore(args[0])
        # A tensor that is given back, as by a method in place, is still the function's own.
        given = {id(x.slot.value if _is_lent(x) else x): x for x in tensors}
        return trees.mapped(func(*args, **kwargs), is_tensor, lambda x: self._own(x, given))

    def _own(self, result: torch.Tensor, given: dict[int, torch.Tensor]) -> torch.Tensor:
        """Return the caller's tensor if a call gave it back, and otherwise adopt the result."""
        if id(result) not in given:
            self.made.add(result)
        return given.get(id(result), result)

    def _slot_of(self, tracer: Tracer, tensor: Any) -> _Slot:
        """Return an operand's slot, or raise `CannotFuse` if the graph cannot take it."""
        if _is_lent(tensor) and tensor.recorder is self:
            slot = tensor.slot
        elif not _is_lent(tensor) and modes.is_plain(tensor):
            traced = tracer.operand("a tensor", arrays.as_array("a tensor", tensor))
            slot = _Slot(traced, arrays.to_torch(tracer.inputs[-1]))  # type: ignore[arg-type]
        else:
            raise fusable.CannotFuse
        original = slot.value if _is_lent(tensor) else tensor
        may_train = torch.is_grad_enabled() or self._outer_state.trains
        if original is not None and original.requires_grad and may_train:
            raise fusable.CannotFuse
        return slot

    def _record(self, tracer: Tracer, func: Any, tensors: list[Any], skeleton: Any) -> Any:
        """Make a call in the graph, and return pending tensors for its results."""
        ours = fusable.equivalent(func, skeleton[0])
        operands = [self._slot_of(tracer, tensor) for tensor in tensors]
        args, kwargs = fusable.for_graph(skeleton, [slot.traced for slot in operands])
        found = routing.under(fusable.guarded(tracer), ours, *args, **kwargs)
        traced, nesting = trees.split(found, lambda x: isinstance(x, Traced))
        if not traced:
            raise fusable.CannotFuse
        is_view = fusable.name_of(func) in fusable.VIEWS and len(operands) == 1
        results = [_Slot(x, None, is_view and operands[0].is_of_argument) for x in traced]
        self._calls.append((func, skeleton, operands, results))
        return trees.join(nesting, list(map(self._pending, results)))

    def _pending(self, slot: _Slot) -> _Pending:
        """Return a tensor with the slot's shape and type, and no memory."""
        scalar = torch.empty((), dtype=TO_TORCH[slot.traced.dtype])
        made = scalar.expand(slot.traced.shape).as_subclass(_Pending)
        scalar.untyped_storage().resize_(0)  # Code that reads its memory directly then raises.
        made.slot, made.recorder = slot, self
        self.pending[made] = None
        return made

    def catch_up(self) -> None:
        """End the trace, and have PyTorch make its calls."""
        tracer, self.tracer = self.tracer, None
        if tracer and self._calls:
            tracer.check_unchanged()
        if self._calls:
            self._outer_state.replay(self._make_calls)

    def _make_calls(self) -> None:
        while self._calls:
            func, skeleton, operands, results = self._calls[0]
            args, kwargs = trees.join(skeleton, [slot.value for slot in operands])
            found = routing.under(routing.to_torch, func, *args, **kwargs)
            for slot, value in zip(results, trees.leaves(found, is_tensor), strict=True):
                slot.value = value
            self._calls.popleft()

    def finish(self, results: Any) -> graph.StaticTrace | None:
        """Give each pending tensor that is alive its value. Return the trace, if it can recur."""
        returned, skeleton = trees.split(results, arrays.is_array_like)
        wanted = {id(x): x for x in (*returned, *self.pending) if isinstance(x, _Pending)}
        slots = [x.slot for x in wanted.values()]
        if not (tracer := self.tracer) or not slots or any(x.is_of_argument for x in slots):
            self.catch_up()
            return None
        executable = tracer.planned([_in_torchs_layout(tracer, slot.traced) for slot in slots])
        values = graph.run(executable, tracer.device, tracer.inputs, tracer.argument_count)
        self.tracer = None
        self._calls.clear()
        for slot, value in zip(slots, values, strict=True):
            slot.value = arrays.to_torch(value)
        trace = graph.StaticTrace(executable, tracer.inputs[tracer.argument_count :], skeleton)
        return trace if [*map(id, returned)] == [*wanted] else None

    def release(self) -> None:
        """Turn whatever the function has kept into ordinary tensors."""
        self.made.restore()
        while self.pending:
            kept = self.pending.popitem()[0]
            if (value := kept.slot.value) is not None:
                # If PyTorch holds the tensor too, it cannot be swapped, and goes on passing calls
                # to its value.
                with suppress(RuntimeError):
                    torch.utils.swap_tensors(kept, value.as_subclass(type(value)))


def _in_torchs_layout(tracer: Tracer, result: Traced) -> Traced:
    """Return a result in a layout that PyTorch has. Its channels-last needs four or five axes."""
    is_known = result.ndim > 3 or result.layout == "planar"
    return result if is_known else tracer(MOVE, (result,), ("planar", True), None)


def _run_python(
    recorder: _Recorder, fn: Callable[..., Any], call: Any
) -> tuple[Any, graph.StaticTrace | None]:
    """Run the function under the recorder, and return its results and any trace that can recur."""
    loan = trees.Loan(is_tensor, recorder.lend)
    args, kwargs = loan.lend_call(*call)
    _thread.is_recording = True
    try:
        with recorder:
            results = fn(*args, **kwargs)
    except BaseException:
        recorder.catch_up()
        raise
    finally:
        _thread.is_recording = False
    trace = recorder.finish(results)
    results, *_ = (loan.settle(x, _is_lent, _value) for x in (results, *loan.changed()))
    return results, trace


def call(compiled: graph.Compiled, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run a compiled function whose arguments include torch tensors, and return its results."""
    if torch.compiler.is_compiling() or getattr(_thread, "is_recording", False):
        return compiled.fn(*args, **kwargs)
    tensors = trees.leaves((args, kwargs), is_tensor)
    fuses = modes.are_unwatched(tensors)
    if fuses and compiled.static:
        device, inputs = current_device(), [arrays.as_array("an argument", x) for x in tensors]
        others = graph.static_key(trees.split((args, kwargs), is_tensor)[1])
        key = others, fusable.State.now(), *map(signature_of, inputs)
        if trace := compiled.known_trace(device, key):
            return trees.join(trace.skeleton, [*map(arrays.to_torch, trace.run(device, inputs))])
    recorder = _Recorder(Tracer(current_device()) if fuses else None)
    try:
        results, trace = _run_python(recorder, compiled.fn, (args, kwargs))
    finally:
        recorder.release()
    if trace and compiled.static:
        compiled.keep_trace(device, key, trace)
    return results
