"""Counts the vector instructions that each `core` kernel runs for an output, on lavapipe.

They are those of its optimised SPIR-V that differ between invocations. A GPU runs the others once
for a whole subgroup, or once before a loop.
"""

from __future__ import annotations

import json
import subprocess
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any
from unittest import mock

import numpy as np

import vkops
from benchmarks import modules
from benchmarks.modules import TYPE_VECTOR, Module, ProbedModule
from codegen import glslang
from vkops.device import engine_of
from vkops.diagnostics.bench import workloads
from vkops.diagnostics.bench.measure import verify
from vkops.diagnostics.check.compare import as_arrays
from vkops.schedules import table

_VARIABLE, _LOAD, _STORE, _DECORATE, _PHI, _LABEL = 59, 61, 62, 71, 245, 248
_BUILT_IN, _LOCAL_ID, _PRIVATE, _FUNCTION = 11, 27, 6, 7
_FREE = {_VARIABLE, _PHI, 65, 79, 80, 81, 82, 124}  # They only name values.
_RESULTS = {12, _LOAD, *range(65, 224), _PHI} - {_DECORATE}  # Of those that have one.
_OPERANDS = {12: slice(5, None), 79: slice(3, 5), 81: slice(3, 4), 82: slice(3, 5)}  # Not literals.
_ELEMENTS = 1 << 20


def _varying(module: Module) -> set[int]:
    """Return the values that follow from an invocation's number, or from its own variables."""
    found = {
        x[1] for x in module.declarations if (x[0], *x[2:]) == (_DECORATE, _BUILT_IN, _LOCAL_ID)
    }
    variables = (x for x in module.declarations + module.body if x[0] == _VARIABLE)
    found |= {x[2] for x in variables if x[3] in (_PRIVATE, _FUNCTION)}
    values = {x[2]: x[_OPERANDS.get(x[0], slice(3, None))] for x in module.body if x[0] in _RESULTS}
    while new := {name for name, used in values.items() if not found.isdisjoint(used)} - found:
        found |= new
    return found


class Counter:
    """Counts the runs of each basic block."""

    def __init__(self) -> None:
        self._runs = np.zeros(1 << 20, np.uint32)
        self._costs: list[int] = []

    def edit(self, code: bytes) -> bytes:
        """Return the module with a counter in each basic block.

        It is first inlined and unrolled, as a driver would. That takes two rounds.
        """
        command = [glslang.find("spirv-opt"), "-O", "-O", "-", "-o", "-"]
        module = ProbedModule(subprocess.check_output(command, input=code))
        varying = _varying(module)
        lanes = {x[1]: x[3] for x in module.declarations if x[0] == TYPE_VECTOR}
        instructions, module.body, is_counted = module.body, [], True
        for instruction in instructions:
            opcode = instruction[0]
            if opcode == _LABEL:
                is_counted = False
            elif not is_counted and opcode not in (_PHI, _VARIABLE):
                module.count(self._runs[len(self._costs) :].ctypes.data)
                self._costs.append(0)
                is_counted = True
            if opcode in (_LOAD, _STORE):
                self._costs[-1] += instruction[1 if opcode == _STORE else 2] in varying
            elif opcode in _RESULTS - _FREE and instruction[2] in varying:
                self._costs[-1] += lanes.get(instruction[1], 1)
            module.body.append(instruction)
        return module.code()

    def taken(self) -> int:
        """Return how many instructions have run since this was last asked."""
        vkops.synchronize()
        found = int(self._runs[: len(self._costs)] @ np.array(self._costs, np.int64))
        self._runs[:] = 0
        return found


def rows() -> Iterator[dict[str, Any]]:
    """Yield the instructions per output of each `core` workload, in planar float32.

    Each is counted with a GPU's own schedules, and with only those that need no shared memory.
    """
    counter = Counter()
    direct = {kind: row._replace(gpu=()) for kind, row in table.ROWS.items()}
    for way in ("direct", "staged"):
        with (
            mock.patch.dict(table.ROWS, direct) if way == "direct" else nullcontext(),
            modules.discrete_stand_in(counter.edit) as device,
        ):
            for workload in (w for w in workloads.load() if w.set == "core"):
                case = workload.case()
                case = case.repeated(-(-_ELEMENTS // case.operands[0].size))
                call, x = case.function(vkops), vkops.tensor(*case.operands, layout="planar")
                verify(workload.id, call(x), case.expected, exact=case.is_exact)
                counter.taken()
                with engine_of(device).captured() as commands:
                    call(x)
                (kernel,) = {command.kernel for command in commands}
                each = counter.taken() / as_arrays(case.expected)[0].size
                yield {"workload": workload.id, "way": way, "kernel": kernel, "each": each}


if __name__ == "__main__":
    print(json.dumps(list(rows())))
