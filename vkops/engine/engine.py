"""The one path from a plan to a runtime."""

from __future__ import annotations

import ctypes
import math
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np

from vkops.compiler.stages import Value
from vkops.compiler.target import Target
from vkops.dtypes import Array
from vkops.engine.executor import Executor
from vkops.engine.flusher import Flusher
from vkops.engine.gathered import Gathered
from vkops.engine.parts import Part, start_each
from vkops.engine.plan import CACHE_BYTES, Plan
from vkops.engine.sliced import Sliced
from vkops.engine.splitter import Splitter
from vkops.engine.storage import BufferView, SplitBuffer, Storage
from vkops.engine.transfers import IMPORTED_FROM
from vkops.engine.tuner import Tuner
from vkops.errors import DeviceError, DeviceLostError, Error
from vkops.runtime.protocol import Command
from vkops.schedules.tuning import Entries
from vkops.support.lru import Lru

T = TypeVar("T")
Operands = Sequence[Array | Sliced | Gathered | Storage]
# A target is an array to fill, device memory to reuse, or None for new memory.
Targets = Sequence[Array | Sliced | Storage | None]


class _Process:
    has_opened = False
    is_forked = False

    @classmethod
    def on_fork(cls) -> None:
        cls.is_forked = cls.has_opened


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Process.on_fork)


def enter_driver() -> None:
    """Note that this process uses Vulkan, or raise an error if it was forked from one that did.

    A driver's threads and locks do not survive a fork, so a child that used them would hang.
    """
    if _Process.is_forked:
        raise DeviceError(
            "this process was forked after Vulkan was opened, and cannot use it;"
            " start workers with multiprocessing.get_context('spawn'),"
            ' or give a DataLoader multiprocessing_context="spawn"'
        )
    _Process.has_opened = True


class Engine:
    """The runner of one device's plans. It closes when its `owner` is collected.

    Callers hold `locked()` around every other use.

    If it `tunes`, it gives `store` each winner.
    """

    def __init__(
        self, executor: Executor, owner: object, store: Callable[[Entries], object], tunes: bool
    ) -> None:
        self._executor: Executor | None = executor
        self._lock = threading.RLock()
        self._owner, self._flusher = weakref.ref(owner), Flusher(self._flush_pending)
        self.tuner = Tuner(executor, self._owner, store, tunes)
        self.plans: Lru[Any] = Lru(CACHE_BYTES)  # It holds the tracer's steps too.
        self.is_closed = self.is_lost = False
        weakref.finalize(owner, self.close)

    def locked(self) -> threading.RLock:
        if _Process.is_forked:
            enter_driver()
        return self._lock

    @property
    def executor(self) -> Executor:
        if self._executor is None:
            raise DeviceError("the device is closed, and its Tensors are gone; open a new Device")
        if self.is_lost:
            raise DeviceLostError("the device was lost, and its Tensors with it; open a new Device")
        return self._executor

    def guarded(self, action: Callable[[Executor], T]) -> T:
        """Run an action under the lock, and remember if it finds that the device is lost."""
        with self.locked():
            try:
                return action(self.executor)
            except DeviceLostError:
                self.is_lost = True
                raise

    @contextmanager
    def captured(self) -> Iterator[list[Command]]:
        """Yield a list that gathers the dispatches which run within a `with`, holding the lock."""
        with self.locked(), self.executor.stream.captured() as commands:
            yield commands

    def retune(self, target: Target) -> None:
        """Plan for a new target from now on, and drop the plans and races of the old one."""
        with self.locked():
            self.executor.target = target
            self.plans.clear()
            self.tuner.races.clear()

    def run(self, plan: Plan, operands: Operands, targets: Targets) -> Operands:
        """Queue a plan on these operands, and return its results. It waits for any host arrays."""
        executor = self.executor
        stream, transfers = executor.stream, executor.transfers
        serial, count = stream.serial, len(stream.pending)
        try:
            self.tuner.countdown -= plan.nbytes
            if self.tuner.countdown < 0:
                self.tuner.look_at(plan, operands)
                transfers.release_arrays()
            results: Operands
            if plan.stays_on_device and targets is plan.host_results:
                results, views = plan.job.bind(executor, operands)
                executor.enqueue(plan.job.commands, views)
            else:
                results = _run_with_arrays(executor, plan, operands, targets)
            if stream.pending:
                stream.flush_if_idle()
            if stream.pending and not self._flusher.is_set and executor.runtime.is_asynchronous:
                self._flusher.set()
        except DeviceLostError:
            self.is_lost = True
            raise
        except BaseException:
            stream.abandon(serial, count)
            executor.pool.tables.clear()  # The upload of a table may have been abandoned.
            transfers.release_arrays()
            raise
        return results

    def _flush_pending(self) -> bool:
        """Submit pending work if the device is running out, and return whether any is left.

        This runs on the flusher's thread. After an error, the work stays queued for the next
        caller.
        """
        # While the owner is held, the garbage collector cannot close the device under this call.
        if (_owner := self._owner()) is None:
            return False
        with self._lock:
            self._flusher.is_set = False
            with suppress(Error):
                self.guarded(lambda executor: executor.stream.flush_if_running_out())
                self._flusher.is_set = bool(self.executor.stream.pending)
            return self._flusher.is_set

    def close(self) -> None:
        if _Process.is_forked:
            # The engine is leaked on purpose: kp's destructors would wait for the parent's threads.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
            return
        with self._lock:
            executor, self._executor, self.is_closed = self._executor, None, True
            if executor:
                self._flusher.stop()
                self.tuner.close()
                executor.runtime.close()
                executor.pool.close()


def _run_with_arrays(
    executor: Executor, plan: Plan, operands: Operands, targets: Targets
) -> Operands:
    """Run a plan that has host arrays or targets, or that is too large to run whole."""
    pool = executor.pool
    while True:
        if pool.pages.is_stale:
            pool.import_pages_again()
        if Sliced in map(type, (*operands, *targets)):
            results = _run_sliced(executor, plan, operands, targets)
        else:
            results = _run_in_memory(executor, plan, operands, targets)
        executor.transfers.release_arrays()
        # If another thread forked meanwhile, the device may have written to pages that were moved.
        if not (pool.pages.is_stale and pool.pages.imported and executor.target.is_gpu):
            return results


def _check_room(executor: Executor, plan: Plan) -> None:
    """Raise an error if the results that stay on the device cannot fit in its memory."""
    outputs = zip(plan.program.outputs, plan.host_results, strict=True)
    kept = sum(executor.pool.request(value.desc).nbytes for value, leaves in outputs if not leaves)
    if kept > executor.limits.memory_bytes:
        raise executor.pool.exhausted(kept)


def _run_sliced(executor: Executor, plan: Plan, operands: Operands, targets: Targets) -> Operands:
    """Run a plan with a `Sliced` operand or target: whole if it fits, or else box by box."""
    sliced = [x for x in (*operands, *targets) if isinstance(x, Sliced)]
    if not plan.is_whole or any(x.is_partial for x in sliced):
        _check_room(executor, plan)
        for x in sliced:
            x.keep(executor.limits.stream_bytes)
        return Splitter(executor, plan, operands).run(targets)
    given = [np.asarray(x) if isinstance(x, Sliced) else x for x in operands]
    arrays = [np.empty(x.shape, x.dtype) if isinstance(x, Sliced) else x for x in targets]
    results = _run_in_memory(executor, plan, given, arrays)
    for target, array in zip(targets, arrays, strict=True):
        if isinstance(target, Sliced) and isinstance(array, np.ndarray):
            target.write(target.box, array)
    return results


def _reused(executor: Executor, value: Value, target: Any) -> Any:
    """Return the target to write. A Tensor given as `out` keeps its memory if the result fits."""
    if isinstance(target, BufferView):
        return executor.allocate(value.desc, target)
    return None if isinstance(target, SplitBuffer) else target


def _run_in_memory(
    executor: Executor, plan: Plan, operands: Operands, targets: Targets
) -> Operands:
    """Run a plan as one job, or in planned parts, or else through the splitter."""
    if not plan.is_whole:
        _check_room(executor, plan)
    is_cut = plan.may_overlap or not plan.is_whole
    parts = plan.parts(executor, (*operands, *targets)) if is_cut else []
    if not (parts or plan.is_whole):
        return Splitter(executor, plan, operands).run(targets)
    if targets is not plan.host_results and None in plan.host_results:
        targets = list(map(partial(_reused, executor), plan.program.outputs, targets))
    if parts:
        return _run_parts(executor, plan, parts, operands, targets)
    results, downloads = plan.job.start(executor, operands, targets, plan.imports_from)
    if downloads:
        executor.transfers.finish_downloads(downloads)
    return results


def _run_parts(
    executor: Executor, plan: Plan, parts: list[Part], operands: Operands, targets: Targets
) -> Operands:
    # An upload may go straight to an output, and needs idle memory.
    results = [
        executor.pool.allocate(value.desc, executor.pool.request(value.desc), True)
        if x is None or (value in plan.program.inputs and isinstance(x, BufferView))
        else x
        for value, x in zip(plan.program.outputs, targets, strict=True)
    ]
    imports_from = math.inf if executor.target.is_gpu else IMPORTED_FROM
    started = start_each(executor, parts, (*operands, *results), len(operands), imports_from)
    executor.transfers.finish_in_turn(started)
    return results
