"""Fits a kernel's SPIR-V to its constants and to a driver.

Specialization constants become plain ones. SwiftShader optimises a module before it applies them,
and so would leave the loops over a window rolled and every type's branch in place.
"""

from __future__ import annotations

import operator
from array import array
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from vkops.runtime.dead_code import FUNCTION, Function, Instruction, functions_in, reachable
from vkops.runtime.manifest import HAS_DOUBLES, SHUFFLES, STORES_NARROW, Kernel

_HEADER_WORDS = 5
_TYPE_BOOL, _DECORATE, _SPEC_ID = 20, 71, 1
_FLOAT_ARITHMETIC = (127, 129, 131, 133, 136, 142)
_TRUE, _FALSE, _CONSTANT, _COMPOSITE = 41, 42, 43, 44
_SPEC_TRUE, _SPEC_FALSE, _SPEC_CONSTANT, _SPEC_COMPOSITE, _SPEC_OP = 48, 49, 50, 51, 52
_EXTENSION, _IMPORT, _ENTRY_POINT, _EXECUTION_MODE, _CAPABILITY = 10, 11, 15, 16, 17
_SHADER, _NO_CONTRACTION, _PRESERVE_MODE, _PRESERVE_CAPABILITY = 1, 42, 4461, 4466
_SHUFFLE_CAPABILITY, _EXTRACT, _RELAXED_PRECISION = 65, 81, 0
_FLOAT_CONTROLS = array("I", b"SPV_KHR_float_controls\0\0")
_TYPE_INT, _TYPE_FLOAT, _VARIABLE, _DECORATE_MEMBER = 21, 22, 59, 72
_DOUBLE_CAPABILITY = _CAPABILITY, 10
_BINDING, _ACCESSES = 33, (61, 65, 66)  # The accesses are loads and access chains.
_CONTAINERS = (29, 30, 32)  # These are arrays, structures and pointers.
_NARROW_PREAMBLE = (
    (_CAPABILITY, 4433),
    (_CAPABILITY, 4448),
    (_EXTENSION, *array("I", b"SPV_KHR_8bit_storage\0\0\0\0")),
)
_WORD = 0xFFFFFFFF

# These are the operations that glslang emits for the shaders' constant expressions, by opcode. They
# work on signed values.
_OPERATIONS: dict[int, Callable[..., int]] = {
    126: operator.neg,
    128: operator.add,
    130: operator.sub,
    132: operator.mul,
    135: lambda a, b: int(a / b),
    166: operator.or_,
    167: operator.and_,
    168: operator.not_,
    169: lambda condition, a, b: a if condition else b,
    170: operator.eq,
    173: operator.gt,
    177: operator.lt,
    179: operator.le,
    171: operator.ne,
    175: operator.ge,
    195: lambda a, b: a >> b,
    196: operator.lshift,
    199: operator.and_,
    200: operator.invert,
    194: lambda a, b: (a & _WORD) >> min(b & _WORD, 32),
}


class Dialect(NamedTuple):
    """What a driver needs of a module, where drivers differ."""

    # Unless a module says so, a driver may assume that no float is a NaN, an infinity or -0.
    preserves_specials: bool = False
    # MoltenVK turns each `precise` add and multiply into a call that is never optimised.
    precise: bool = True


def _parsed(code: bytes) -> Iterator[Instruction]:
    words, position = array("I", code).tolist(), _HEADER_WORDS
    while position < len(words):
        length, words[position] = divmod(words[position], 1 << 16)
        yield tuple(words[position : position + length])
        position += length


@lru_cache(8)
def _module(code: bytes) -> tuple[list[Instruction], dict[int, Function]]:
    """Return a module's declarations and functions. One module serves many pipelines."""
    instructions = list(_parsed(code))
    split = next(n for n, instruction in enumerate(instructions) if instruction[0] == FUNCTION)
    return instructions[:split], functions_in(instructions[split:])


def _preserving(instruction: Instruction, widths: tuple[int, ...]) -> list[Instruction]:
    """Return an instruction of the preamble, and any beside it that preserve NaNs and the like."""
    if instruction == (_CAPABILITY, _SHADER):
        return [instruction, (_CAPABILITY, _PRESERVE_CAPABILITY)]
    if instruction[0] == _IMPORT:
        return [(_EXTENSION, *_FLOAT_CONTROLS), instruction]
    if instruction[0] == _ENTRY_POINT:
        return [
            instruction,
            *((_EXECUTION_MODE, instruction[2], _PRESERVE_MODE, n) for n in widths),
        ]
    return [instruction]


def _signed(value: int) -> int:
    return (value + (1 << 31) & _WORD) - (1 << 31)


def _folded(declarations: list[Instruction], constants: tuple[int, ...]) -> dict[int, int]:
    """Make each specialization constant a plain one, in place, and return every scalar's value."""
    values: dict[int, int] = {}
    vectors: dict[int, list[int]] = {}
    boolean = None
    for n, (opcode, *operands) in enumerate(declarations):
        if opcode == _DECORATE and operands[1] == _SPEC_ID:
            values[operands[0]] = constants[operands[2]]
        elif opcode == _TYPE_BOOL:
            boolean = operands[0]
        elif opcode in (_TRUE, _FALSE, _CONSTANT):
            values[operands[1]] = _signed(operands[2]) if opcode == _CONSTANT else opcode == _TRUE
        elif opcode == _SPEC_COMPOSITE:
            declarations[n] = _COMPOSITE, *operands
            vectors[operands[1]] = [values.get(part, 0) for part in operands[2:]]
        elif opcode in (_SPEC_TRUE, _SPEC_FALSE, _SPEC_CONSTANT, _SPEC_OP):
            kind, name = operands[:2]
            # An extraction takes a part of `gl_WorkGroupSize`.
            if opcode == _SPEC_OP and operands[2] == _EXTRACT:
                values[name] = vectors[operands[3]][operands[4]]
            elif opcode == _SPEC_OP:
                values[name] = _signed(_OPERATIONS[operands[2]](*map(values.get, operands[3:])))
            if kind == boolean:
                declarations[n] = _TRUE if values[name] else _FALSE, kind, name
            else:
                declarations[n] = _CONSTANT, kind, name, values[name] & _WORD
    return values


def _without_types(declarations: list[Instruction], features: int) -> list[Instruction]:
    """Drop the types that a device lacks, and all that is declared in terms of them.

    Their uses have gone as dead code.
    """
    # This lists capabilities, extensions, and types by their opcode and width.
    lacked: list[Instruction] = []
    if not features & STORES_NARROW:
        lacked += [*_NARROW_PREAMBLE, (_TYPE_INT, 8), (_TYPE_INT, 16)]
    if not features & HAS_DOUBLES:
        lacked += [_DOUBLE_CAPABILITY, (_TYPE_FLOAT, 64)]
    if not features & SHUFFLES:
        lacked.append((_CAPABILITY, _SHUFFLE_CAPABILITY))
    gone: set[int] = set()
    kept = []
    for instruction in declarations:
        opcode, first, *rest = instruction
        is_lacked = opcode in (_TYPE_INT, _TYPE_FLOAT) and (opcode, rest[0]) in lacked
        if is_lacked or (opcode in _CONTAINERS and rest[-1] in gone):
            gone.add(first)
        elif opcode == _VARIABLE and first in gone:
            gone.add(rest[0])
        elif instruction not in lacked:
            kept.append(instruction)
    return [x for x in kept if x[0] not in (_DECORATE, _DECORATE_MEMBER) or x[1] not in gone]


def specialise(kernel: Kernel, dialect: Dialect) -> bytes:
    """Return a kernel's SPIR-V for this driver, with its constants folded in and no dead code."""
    code = kernel.spirv()
    given, functions = _module(code)
    values = _folded(declarations := list(given), kernel.constants)
    entry = next(instruction[2] for instruction in given if instruction[0] == _ENTRY_POINT)
    body = reachable(functions, entry, values)
    precise = {x[2] for x in body if x[0] in _FLOAT_ARITHMETIC} if dialect.precise else set()
    kept: list[Instruction] = []
    declarations = _without_types(declarations, kernel.features)
    widths = (32, 64) if _DOUBLE_CAPABILITY in declarations else (32,)
    for instruction in declarations:
        opcode, target, decoration = (*instruction, 0, 0)[:3]
        if opcode in (_CAPABILITY, _IMPORT, _ENTRY_POINT) and dialect.preserves_specials:
            kept += _preserving(instruction, widths)
        elif (
            opcode != _DECORATE
            or decoration not in (_SPEC_ID, _NO_CONTRACTION, _RELAXED_PRECISION)
            or target in precise
        ):
            kept.append(instruction)
    words: list[int] = []
    for instruction in kept + body:
        words += instruction
        words[-len(instruction)] |= len(instruction) << 16
    return code[: 4 * _HEADER_WORDS] + array("I", words).tobytes()


def used_bindings(code: bytes) -> set[int]:
    """Return the bindings that a specialised module still reads or writes."""
    instructions = list(_parsed(code))
    used = {x[3] for x in instructions if x[0] in _ACCESSES}
    return {x[3] for x in instructions if x[0] == _DECORATE and x[2] == _BINDING and x[1] in used}
