"""Runs two plans of one program on the same operands, and compares their bits and their times."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from vkops.compiler.copying import Convert, Zeros
from vkops.compiler.images import words
from vkops.compiler.stages import Stage, Value
from vkops.dtypes import Array
from vkops.engine.executor import Executor
from vkops.engine.plan import Plan
from vkops.engine.storage import BufferView
from vkops.runtime.manifest import Kernel
from vkops.schedules import table

_ROUNDS = 5
_CLEAR_LEAD = 1.5  # With such a lead, one round is enough.


def _wiping(nbytes: int) -> Stage:
    return Zeros((), (Value(words(nbytes // 4)),))


def _unpacking(result: Value) -> Stage:
    """Return a stage that unpacks a result, so that its bits are compared without its padding."""
    return Convert((result,), (Value(result.desc._replace(layout="planar")),))


def helper_kernels(executor: Executor, plan: Plan) -> list[Kernel]:
    """Return the kernels that a heat needs beside those of its plans."""
    packed = [value for value in plan.program.outputs if value.desc.is_packed]
    with executor.planning(executor.target) as kernels:
        for stage in _wiping(1 << 20), *map(_unpacking, packed):
            executor.commands(table.launches(stage, executor.target), 2)
    return kernels


def on_device(executor: Executor, plan: Plan, operands: Sequence[Any]) -> list[BufferView]:
    """Return the operands, with each array uploaded."""
    transfers = executor.transfers
    return [
        x if isinstance(x, BufferView) else transfers.upload(x, transfers.route(value.desc))
        for x, value in zip(operands, plan.program.inputs, strict=True)
    ]


class Runner:
    """A plan with memory of its own, which can run again and again."""

    def __init__(self, executor: Executor, plan: Plan, operands: Sequence[BufferView]) -> None:
        self._executor, self._operands = executor, operands
        self._results, views = plan.job.bind(executor, operands)
        self._views = executor.with_tables(plan.job.commands, views)
        self._written = views[len(operands) :]
        self._batches = [
            [dispatch.bound(self._views) for dispatch in batch]
            for _, batch in plan.job.commands.batches
        ]

    def seconds(self) -> float:
        """Run the plan, and return its seconds by the device's clock."""
        self._executor.stream.drain()
        return sum(map(self._executor.runtime.time, self._batches))

    def wipe(self) -> None:
        """Zero its memory. Otherwise a gap in its result could hold an earlier right answer."""
        executor, given = self._executor, {view.allocation for view in self._operands}
        for held in {x.allocation for x in self._written if x.desc.layout != "texture"} - given:
            stage = _wiping(held.range.nbytes)
            executor.run(stage, executor.pool.view(stage.results[0].desc, held))

    def bits(self) -> list[Array]:
        """Return the bytes of each result of its last run."""
        executor, found = self._executor, []
        for view in self._results:
            if view.desc.is_packed:
                stage = _unpacking(Value(view.desc))
                executor.run(stage, view, view := executor.allocate(stage.results[0].desc))
            found.append(memory := np.empty(view.desc.nbytes, np.uint8))
            executor.transfers.download(view, view.desc.arranged(memory.view(view.desc.dtype)))
        return found


def timed(champion: Runner, rival: Runner) -> tuple[float, float]:
    """Return their median seconds. They take turns, so that noise falls on both alike."""
    rounds = [(champion.seconds(), rival.seconds())]
    while len(rounds) < _ROUNDS and max(rounds[-1]) < _CLEAR_LEAD * min(rounds[-1]):
        rounds.append((champion.seconds(), rival.seconds()))
    first, second = map(statistics.median, zip(*rounds, strict=True))
    return first, second
