"""The one path from a plan to a runtime."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from vkops.compiler.target import Target
from vkops.dtypes import Array
from vkops.engine.executor import Executor
from vkops.engine.plan import CACHE_BYTES, Plan
from vkops.engine.sliced import Sliced
from vkops.engine.splitter import Splitter
from vkops.engine.storage import BufferView, Storage
from vkops.errors import DeviceError, DeviceLostError
from vkops.support.lru import Lru

T = TypeVar("T")
Operands = Sequence[Array | Sliced | Storage]
Targets = Sequence[Array | Sliced | Storage | None]  # To fill, or else device memory to reuse.


class _Process:
    has_opened = False
    is_forked = False

    @classmethod
    def on_fork(cls) -> None:
        cls.is_forked = cls.has_opened


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Process.on_fork)


def enter_driver() -> None:
    """A driver's threads and locks do not survive a fork, so a child that used them would hang."""
    if _Process.is_forked:
        raise DeviceError(
            "this process was forked after Vulkan was opened, and cannot use it;"
            " start workers with multiprocessing.get_context('spawn')"
        )
    _Process.has_opened = True


class Engine:
    """Callers hold `locked()` around every other use."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._lock = threading.RLock()
        self.plans: Lru[Any] = Lru(CACHE_BYTES)  # Of eager calls.
        self.is_closed = self.is_lost = False

    def locked(self) -> threading.RLock:
        enter_driver()
        return self._lock

    @property
    def executor(self) -> Executor:
        if self.is_closed:
            raise DeviceError("the device is closed, and its Tensors are gone; open a new Device")
        if self.is_lost:
            raise DeviceLostError("the device was lost, and its Tensors with it; open a new Device")
        return self._executor

    def guarded(self, action: Callable[[Executor], T]) -> T:
        with self.locked():
            try:
                return action(self.executor)
            except DeviceLostError:
                self.is_lost = True
                raise

    def retune(self, target: Target) -> None:
        with self.locked():
            self.executor.target = target
            self.plans.clear()

    def run(
        self, plan: Plan, operands: Operands, targets: Targets, replayable: bool = False
    ) -> Operands:
        """A `replayable` run is a submission of its own, on none of the caller's memory."""
        executor = self.executor
        stream = executor.stream
        mark = stream.serial, len(stream.pending)
        try:
            if replayable:
                stream.flush()
            if Sliced in map(type, (*operands, *targets)):
                results = _run_sliced(executor, plan, operands, targets)
            elif plan.is_whole:
                results = _run_whole(executor, plan, operands, targets, not replayable)
            else:
                _check_room(executor, plan)
                results = Splitter(executor, plan, operands).run(targets)
            stream.flush() if replayable else stream.flush_if_due()
            executor.return_borrowed()
        except DeviceLostError:
            self.is_lost = True
            raise
        except BaseException:
            stream.abandon(*mark)
            executor.pool.tables.clear()  # One may have been on its way to the device.
            executor.return_borrowed()
            raise
        return results

    def close(self) -> None:
        if _Process.is_forked:
            # Leaked on purpose: kp's destructors would wait for the parent's threads.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
            return
        with self._lock:
            if not self.is_closed:
                self.is_closed = True
                self._executor.runtime.close()


def _check_room(executor: Executor, plan: Plan) -> None:
    on_host = plan.on_host[len(plan.program.inputs) :]
    kept = sum(
        request.nbytes for request, leaves in zip(plan.requests, on_host, strict=True) if not leaves
    )
    if kept > executor.limits.memory_bytes:
        raise executor.pool.exhausted(kept)


def _run_sliced(executor: Executor, plan: Plan, operands: Operands, targets: Targets) -> Operands:
    sliced = [x for x in (*operands, *targets) if isinstance(x, Sliced)]
    if not plan.is_whole or any(x.is_partial for x in sliced):
        _check_room(executor, plan)
        for x in sliced:
            x.keep(executor.limits.stream_bytes)
        return Splitter(executor, plan, operands).run(targets)
    given = [np.asarray(x) if isinstance(x, Sliced) else x for x in operands]
    homes = [np.empty(x.shape, x.dtype) if isinstance(x, Sliced) else x for x in targets]
    results = _run_whole(executor, plan, given, homes, True)
    for target, home in zip(targets, homes, strict=True):
        if isinstance(target, Sliced) and isinstance(home, np.ndarray):
            target.write(target.box, home)
    return results


def _run_whole(
    executor: Executor, plan: Plan, operands: Operands, targets: Targets, may_borrow: bool
) -> Operands:
    _, inputs, outputs = plan.program
    views: list[BufferView] = []
    for value, operand in zip(inputs, operands, strict=True):
        if isinstance(operand, np.ndarray):
            borrowed = may_borrow and value not in outputs and executor.borrow(operand, value.desc)
            operand = borrowed or executor.upload(operand, value.desc)
        assert isinstance(operand, BufferView)
        views.append(operand)
    for value, request, target in zip(outputs, plan.requests, targets, strict=True):
        if value in inputs:
            views.append(views[inputs.index(value)])
        elif isinstance(target, BufferView):
            views.append(executor.allocate(value.desc, target))
        else:
            borrowed = (
                may_borrow
                and isinstance(target, np.ndarray)
                and executor.borrow(target, value.desc)
            )
            views.append(borrowed or executor.place(value.desc, executor.pool.lease(request)))
    plan.enqueue(executor, views)
    results = views[len(inputs) :]
    if True not in plan.on_host:
        return results
    pairs = list(zip(results, targets, strict=True))
    executor.finish_downloads(
        [
            executor.start_download(view, target)
            for view, target in pairs
            if isinstance(target, np.ndarray)
        ]
    )
    return [target if isinstance(target, np.ndarray) else view for view, target in pairs]
