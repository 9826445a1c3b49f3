"""Counts the memory that a discrete GPU's kernels would move, on lavapipe. These are not times.

Every load and store logs its address. What 32 neighbouring invocations ask of one instruction at
one turn is a request. It costs each 128-byte line that it loads, or 32-byte sector that it stores.
In shared memory, it takes as many turns as the most words that it asks of one of 32 banks.

    tools/drivers.sh all python -m benchmarks.traffic [PART OF A NAME ...]
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import vkops
from benchmarks import modules, traffic_cases
from benchmarks.modules import TYPE_BOOL, TYPE_POINTER, UINT, ULONG, Instruction, ProbedModule
from vkops.device import engine_of
from vkops.diagnostics.bench.measure import verify
from vkops.diagnostics.check.compare import as_arrays
from vkops.dtypes import Array
from vkops.schedules.blocks import LINE, SECTOR

_SUBGROUP, _ROWS = 32, 1 << 25
_ENTRY_POINT, _STRUCT, _VARIABLE, _LOAD, _STORE, _ACCESS_CHAIN, _DECORATE = (
    15,
    30,
    59,
    61,
    62,
    65,
    71,
)
_CONSTRUCT, _EXTRACT, _WIDEN, _BITCAST, _ADD, _MULTIPLY, _AND = 80, 81, 113, 124, 128, 132, 199
_SELECT, _EQUAL = 169, 170
_BANKS, _WORD, _WORKGROUP = 32, 4, 4
_UNSAMPLED = 31 << 9  # Shared memory is logged for 512 invocations in every 16,384.
_ATOMICS = range(229, 243)
_INPUT, _STORAGE_BUFFER, _ARRAY_STRIDE, _BUILT_IN, _GLOBAL_ID, _ALIGNED = 1, 12, 6, 11, 28, 2


def _strides(declarations: list[Instruction]) -> dict[int, int]:
    """Return the bytes of an element, for each buffer's variable."""
    strides = {x[1]: x[3] for x in declarations if x[0] == _DECORATE and x[2] == _ARRAY_STRIDE}
    for opcode, *operands in declarations:
        if opcode in (_STRUCT, TYPE_POINTER) and operands[-1] in strides:
            strides[operands[0]] = strides[operands[-1]]
    variables = (x for x in declarations if x[0] == _VARIABLE and x[3] == _STORAGE_BUFFER)
    return {name: strides[kind] for _, kind, name, *_ in variables}


def _global_id(module: ProbedModule) -> int:
    kind, name = module.type(1, TYPE_POINTER, _INPUT, module.type(3, *UINT)), module.new_id()
    opcodes = [instruction[0] for instruction in module.declarations]
    module.declarations[opcodes.index(_ENTRY_POINT)] += (name,)
    module.declarations.insert(opcodes.index(_DECORATE), (_DECORATE, name, _BUILT_IN, _GLOBAL_ID))
    module.declarations.append((_VARIABLE, kind, name, _INPUT))
    return name


def _mean_conflict(touched: Array) -> float:
    """Return the mean number of turns that a request takes. `touched` has its distinct words."""
    if not len(touched):
        return 1.0
    banks, turns = np.unique((touched >> 27) * _BANKS + touched % _BANKS, return_counts=True)
    starts = np.flatnonzero(np.diff(banks // _BANKS, prepend=-1))
    return float(np.maximum.reduceat(turns, starts).mean())


class Counter:
    def __init__(self) -> None:
        self._length = np.zeros(1, np.uint32)
        # An instruction, an invocation, a byte and its unit. The last row takes what is not logged.
        self._log = np.zeros((_ROWS + 1, 4), np.uint32)
        self._instructions = 0

    def edit(self, code: bytes) -> bytes:
        module = ProbedModule(code)
        strides, invocation = _strides(module.declarations), _global_id(module)
        shared = {x[2] for x in module.declarations if x[0] == _VARIABLE and x[3] == _WORKGROUP}
        instructions, module.body, elements, words = module.body, [], {}, {}
        for instruction in instructions:
            opcode = instruction[0]
            if opcode == _ACCESS_CHAIN and instruction[3] in strides:
                elements[instruction[2]] = instruction[5], strides[instruction[3]]
            if opcode == _ACCESS_CHAIN and instruction[3] in shared:
                words[instruction[2]] = instruction[4]
            is_access = opcode in (_LOAD, _STORE) or opcode in _ATOMICS
            pointer = instruction[1 if opcode == _STORE else 3] if is_access else None
            if pointer in elements:
                unit = LINE if opcode == _LOAD else SECTOR
                self._record(module, invocation, *elements[pointer], unit)
            if pointer in words:
                self._record(module, invocation, words[pointer], _WORD, _WORD)
            module.body.append(instruction)
        return module.code()

    def _record(self, module: ProbedModule, ids: int, index: int, stride: int, unit: int) -> None:
        def number(value: int, kind: tuple[int, ...] = UINT) -> int:
            return module.constant(1, value, *kind)

        emit, uint, ulong = module.emit, module.uint, module.ulong
        self._instructions += 1
        invocation = emit(_EXTRACT, uint, emit(_LOAD, module.type(3, *UINT), ids), 0)
        byte = emit(_MULTIPLY, uint, emit(_BITCAST, uint, index), number(stride))
        parts = number(self._instructions), invocation, byte, number(unit)
        outside = emit(_AND, uint, invocation, number(_UNSAMPLED if unit == _WORD else 0))
        is_logged = emit(_EQUAL, module.type(1, TYPE_BOOL), outside, number(0))
        amount = emit(_SELECT, uint, is_logged, number(1), number(0))
        row = emit(_AND, uint, module.count(self._length.ctypes.data, amount), number(_ROWS - 1))
        row = emit(_SELECT, uint, is_logged, row, number(_ROWS))
        offset = emit(_WIDEN, ulong, emit(_MULTIPLY, uint, row, number(16)))
        place = module.pointer(emit(_ADD, ulong, offset, number(self._log.ctypes.data, ULONG)), 4)
        entry = emit(_CONSTRUCT, module.type(4, *UINT), *parts)
        module.body.append((_STORE, place, entry, _ALIGNED, 16))

    def moved(self, call: Callable[[], Any]) -> tuple[int, int, float]:
        """Return the bytes of the lines loaded and the sectors stored, and the mean conflict."""
        vkops.synchronize()
        self._length[0] = 0
        call()
        vkops.synchronize()
        if not 0 < self._length[0] <= _ROWS:
            raise RuntimeError(f"the call logged {self._length[0]} accesses; give 1 to {_ROWS}")
        instruction, invocation, byte, unit = self._log[: self._length[0]].T.astype(np.int64)
        order = np.argsort(visitor := instruction << 32 | invocation, kind="stable")
        visitor, byte, unit = visitor[order], byte[order], unit[order]
        turn = np.arange(len(order)) - np.searchsorted(visitor, visitor)
        warp = np.cumsum(np.diff(visitor // _SUBGROUP, prepend=0) > 0)
        touched = (warp * (turn.max() + 1) + turn) << 27 | byte // unit
        lines, sectors = (size * len(np.unique(touched[unit == size])) for size in (LINE, SECTOR))
        return lines, sectors, _mean_conflict(np.unique(touched[unit == _WORD]))


def rows(parts: list[str]) -> Iterator[dict[str, Any]]:
    """Yield the traffic of each case whose name holds one of `parts`, or else of every case.

    Each count is over the bytes of the operands, so a copy scores 1.
    """
    counter = Counter()
    with modules.discrete_stand_in(counter.edit) as device:
        for group, name, make in traffic_cases.every_case():
            if any(part in name for part in parts or [""]):
                trial = make()
                tensors = trial.tensors(device)
                verify(
                    name, trial.call(*tensors), expected := trial.expected(), exact=trial.is_exact
                )
                with engine_of(device).captured() as commands:
                    lines, sectors, conflict = counter.moved(partial(trial.call, *tensors))
                kernels = sorted({command.kernel.name for command in commands})
                read, written = (
                    sum(x.nbytes for x in xs) for xs in (trial.operands, as_arrays(expected))
                )
                counts = (
                    lines / read,
                    sectors / written,
                    (lines + sectors) / (read + written),
                    conflict,
                )
                named = zip(("lines", "sectors", "both", "conflict"), counts, strict=True)
                yield {"group": group, "call": name, "kernels": kernels} | {
                    key: round(n, 2) for key, n in named
                }


if __name__ == "__main__":
    found = []
    for row in rows(sys.argv[1:]):
        print(*row.values(), sep="  ", file=sys.stderr)
        found.append(row)
    print(json.dumps(found))
