"""Drops the SPIR-V that a kernel's constants have made unreachable.

Mesa inlines every call before it folds a branch, and would take seconds over a fused kernel's
unused steps.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple, TypeAlias

# An instruction is its opcode, and then its operands. It is a tuple, because so many lists would
# set off full garbage collections of a large program's heap.
Instruction: TypeAlias = tuple[int, ...]
BasicBlock: TypeAlias = list[Instruction]  # It does not include its label.

FUNCTION, _FUNCTION_END, _CALL = 54, 56, 57
_PHI, _LOOP_MERGE, _SELECTION_MERGE, _LABEL, _BRANCH, _CONDITIONAL = range(245, 251)
_UNREACHABLE = 255


class Function(NamedTuple):
    head: list[Instruction]  # These are the instructions before its first label.
    blocks: dict[int, BasicBlock]  # These are its basic blocks by label, in order.


def functions_in(body: list[Instruction]) -> dict[int, Function]:
    """Return a module's functions, by their ids."""
    functions: dict[int, Function] = {}
    marks = [n for n, x in enumerate(body) if x[0] in (FUNCTION, _LABEL, _FUNCTION_END)]
    for start, stop in pairwise(marks):
        if body[start][0] == FUNCTION:
            function = functions[body[start][2]] = Function(body[start:stop], {})
        elif body[start][0] == _LABEL:
            function.blocks[body[start][1]] = body[start + 1 : stop]
    return functions


def _successors(block: BasicBlock) -> tuple[int, ...]:
    last = block[-1]
    return last[1:] if last[0] == _BRANCH else last[2:4] if last[0] == _CONDITIONAL else ()


def _live(blocks: Mapping[int, BasicBlock], constants: Mapping[int, int]) -> dict[int, BasicBlock]:
    """Return the basic blocks that can still run, with each constant `if` made a plain jump."""
    live: dict[int, BasicBlock] = {}
    pending = [next(iter(blocks))]
    while pending:
        if (label := pending.pop()) not in live:
            block, (opcode, *operands) = blocks[label], blocks[label][-1]
            is_if = opcode == _CONDITIONAL and block[-2:][0][0] == _SELECTION_MERGE
            if is_if and operands[0] in constants:
                block = [*block[:-2], (_BRANCH, operands[1 if constants[operands[0]] else 2])]
            live[label] = block
            pending += _successors(block)
    # A construct still names its merge and continue blocks, even if nothing reaches them.
    for label, block in list(live.items()):
        opcode, *operands = block[-2:][0]
        if opcode in (_LOOP_MERGE, _SELECTION_MERGE):
            live.setdefault(operands[0], [(_UNREACHABLE,)])
        if opcode == _LOOP_MERGE:
            live.setdefault(operands[1], [(_BRANCH, label)])
    return {label: live[label] for label in blocks if label in live}


def _from_live_blocks(phi: Instruction, label: int, live: Mapping[int, BasicBlock]) -> Instruction:
    """Return a phi instruction without the sources that no longer jump to its basic block."""
    pairs = zip(phi[3::2], phi[4::2], strict=True)
    kept = (pair for pair in pairs if pair[1] in live and label in _successors(live[pair[1]]))
    return (*phi[:3], *(word for pair in kept for word in pair))


def _pruned(function: Function, constants: Mapping[int, int]) -> list[Instruction]:
    result, live = list(function.head), _live(function.blocks, constants)
    for label, block in live.items():
        result.append((_LABEL, label))
        if block[0][0] == _PHI:  # Phi instructions come first in a basic block.
            block = [_from_live_blocks(x, label, live) if x[0] == _PHI else x for x in block]
        result += block
    return [*result, (_FUNCTION_END,)]


def reachable(
    functions: Mapping[int, Function], entry: int, constants: Mapping[int, int]
) -> list[Instruction]:
    """Return the functions that `entry` calls, without the branches that `constants` rule out."""
    kept: dict[int, list[Instruction]] = {}
    pending = [entry]
    while pending:
        if (name := pending.pop()) not in kept:
            kept[name] = _pruned(functions[name], constants)
            pending += [instruction[3] for instruction in kept[name] if instruction[0] == _CALL]
    return [instruction for name in functions for instruction in kept.get(name, ())]
