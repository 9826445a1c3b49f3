"""Counts how much of each `core` kernel's code runs for an output, on lavapipe.

Times the length that AMD's compiler gives the kernel, that estimates its instructions for each output.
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
from benchmarks.modules import ProbedModule
from codegen import glslang
from vkops.device import engine_of
from vkops.diagnostics.bench import workloads
from vkops.diagnostics.bench.measure import verify
from vkops.diagnostics.check.compare import as_arrays
from vkops.schedules import table

_LABEL, _PHI, _VARIABLE = 248, 245, 59
_FREE = {_LABEL, _PHI, _VARIABLE, 65, 79, 80, 81, 82, 124, 246, 247, 249}  # They only name values.
_ELEMENTS = 1 << 20


class Counter:
    """Counts the runs of each basic block."""

    def __init__(self) -> None:
        self._runs = np.zeros(1 << 20, np.uint32)
        self._shares: list[float] = []  # Of its module's instructions.

    def edit(self, code: bytes) -> bytes:
        """Inlined and unrolled first, as a driver would."""
        command = [glslang.find("spirv-opt"), "-O", "-", "-o", "-"]
        module = ProbedModule(subprocess.check_output(command, input=code))
        instructions, module.body, is_counted = module.body, [], True
        share = 1 / sum(instruction[0] not in _FREE for instruction in instructions)
        for instruction in instructions:
            if instruction[0] == _LABEL:
                is_counted = False
            elif not is_counted and instruction[0] not in (_PHI, _VARIABLE):
                module.count(self._runs[len(self._shares) :].ctypes.data)
                self._shares.append(0)
                is_counted = True
            if self._shares and instruction[0] not in _FREE:
                self._shares[-1] += share
            module.body.append(instruction)
        return module.code()

    def taken(self) -> float:
        """How many times over a whole kernel has run since this was last asked."""
        vkops.synchronize()
        found = float(self._runs[: len(self._shares)] @ np.array(self._shares))
        self._runs[:] = 0
        return found


def rows() -> Iterator[dict[str, Any]]:
    """Planar float32, with a GPU's own schedules and with only those that need no shared memory."""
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
                with engine_of(device).executor.stream.captured() as commands:
                    call(x)
                (kernel,) = {command.kernel for command in commands}
                runs = counter.taken() / as_arrays(case.expected)[0].size
                yield {"workload": workload.id, "way": way, "kernel": kernel, "runs": runs}


if __name__ == "__main__":
    print(json.dumps(list(rows())))
