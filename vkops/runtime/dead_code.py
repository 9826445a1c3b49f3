"""Drops the SPIR-V that a kernel's constants have made unreachable.

Mesa inlines every call before it folds a branch, and would take seconds over a fused kernel's
unused steps.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeAlias

Instruction: TypeAlias = list[int]  # The opcode, and then the operands.
Blocks: TypeAlias = dict[int, list[Instruction]]  # By label, in order.

FUNCTION, _CALL = 54, 57
_PHI, _LOOP_MERGE, _SELECTION_MERGE, _LABEL, _BRANCH, _CONDITIONAL = range(245, 251)
_UNREACHABLE = 255


def _successors(block: list[Instruction]) -> list[int]:
    opcode, *operands = block[-1]
    return operands if opcode == _BRANCH else operands[1:3] if opcode == _CONDITIONAL else []


def _live(blocks: Blocks, constants: Mapping[int, int]) -> Blocks:
    live: Blocks = {}
    pending = [next(iter(blocks))]
    while pending:
        if (label := pending.pop()) not in live:
            block, (opcode, *operands) = blocks[label], blocks[label][-1]
            is_if = opcode == _CONDITIONAL and block[-2:][0][0] == _SELECTION_MERGE
            if is_if and operands[0] in constants:
                block = [*block[:-2], [_BRANCH, operands[1 if constants[operands[0]] else 2]]]
            live[label] = block
            pending += _successors(block)
    # A construct still names its merge and continue blocks, even if nothing reaches them.
    for label, block in list(live.items()):
        opcode, *operands = block[-2:][0]
        if opcode in (_LOOP_MERGE, _SELECTION_MERGE):
            live.setdefault(operands[0], [[_UNREACHABLE]])
        if opcode == _LOOP_MERGE:
            live.setdefault(operands[1], [[_BRANCH, label]])
    return {label: live[label] for label in blocks if label in live}


def _pruned(function: list[Instruction], constants: Mapping[int, int]) -> list[Instruction]:
    blocks: Blocks = {}
    block = result = list[Instruction]()
    for instruction in function[:-1]:
        if instruction[0] == _LABEL:
            block = blocks[instruction[1]] = []
        else:
            block.append(instruction)
    live = _live(blocks, constants)
    for label, block in live.items():
        result.append([_LABEL, label])
        for instruction in block:
            if instruction[0] == _PHI:
                pairs = zip(instruction[3::2], instruction[4::2], strict=True)
                kept = (p for p in pairs if p[1] in live and label in _successors(live[p[1]]))
                instruction = [*instruction[:3], *(word for pair in kept for word in pair)]
            result.append(instruction)
    return [*result, function[-1]]


def reachable(
    body: Iterable[Instruction], entry: int, constants: Mapping[int, int]
) -> list[Instruction]:
    """The functions that `entry` calls, without the branches that `constants` rule out."""
    functions: dict[int, list[Instruction]] = {}
    for instruction in body:
        if instruction[0] == FUNCTION:
            function = functions[instruction[2]] = []
        function.append(instruction)
    kept: dict[int, list[Instruction]] = {}
    pending = [entry]
    while pending:
        if (name := pending.pop()) not in kept:
            kept[name] = _pruned(functions[name], constants)
            pending += [instruction[3] for instruction in kept[name] if instruction[0] == _CALL]
    return [instruction for name in functions for instruction in kept.get(name, ())]
