"""Fits a kernel's SPIR-V to its constants and to a driver.

Specialization constants become plain ones. SwiftShader optimises a module before it applies them,
and so would leave the loops over a window rolled and every type's branch in place.
"""

from __future__ import annotations

import operator
from array import array
from collections.abc import Callable
from typing import NamedTuple

from vkops.runtime.manifest import Kernel

_HEADER_WORDS = 5
_TYPE_BOOL, _FUNCTION, _DECORATE, _SPEC_ID = 20, 54, 71, 1
_TRUE, _FALSE, _CONSTANT, _COMPOSITE = 41, 42, 43, 44
_SPEC_TRUE, _SPEC_FALSE, _SPEC_CONSTANT, _SPEC_COMPOSITE, _SPEC_OP = 48, 49, 50, 51, 52
_EXTENSION, _IMPORT, _ENTRY_POINT, _EXECUTION_MODE, _CAPABILITY = 10, 11, 15, 16, 17
_NO_CONTRACTION, _PRESERVE_MODE, _PRESERVE_CAPABILITY = 42, 4461, 4466
_FLOAT_CONTROLS = array("I", b"SPV_KHR_float_controls\0\0")
_WORD = 0xFFFFFFFF

# By opcode, on signed values: the ones that glslang emits for the shaders' constant expressions.
_OPERATIONS: dict[int, Callable[..., int]] = {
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
    196: operator.lshift,
    194: lambda a, b: (a & _WORD) >> min(b & _WORD, 32),
}


class Dialect(NamedTuple):
    # Unless a module says so, a driver may assume that no float is a NaN, an infinity or -0.
    preserves_specials: bool = False
    # MoltenVK turns each `precise` add and multiply into a call that is never optimised.
    precise: bool = True


def _instruction(opcode: int, *operands: int) -> list[int]:
    return [len(operands) + 1 << 16 | opcode, *operands]


def _preserving(opcode: int, operands: list[int]) -> list[int]:
    """An instruction of the preamble, with the declarations that belong beside it."""
    itself = _instruction(opcode, *operands)
    if opcode == _IMPORT:
        capability = _instruction(_CAPABILITY, _PRESERVE_CAPABILITY)
        return capability + _instruction(_EXTENSION, *_FLOAT_CONTROLS) + itself
    return itself + _instruction(_EXECUTION_MODE, operands[1], _PRESERVE_MODE, 32)


def _signed(value: int) -> int:
    return (value + (1 << 31) & _WORD) - (1 << 31)


def specialise(kernel: Kernel, dialect: Dialect) -> bytes:
    words = array("I", kernel.spirv())
    result, position = words[:_HEADER_WORDS], _HEADER_WORDS
    values: dict[int, int] = {}
    boolean = None
    while (opcode := words[position] & 0xFFFF) != _FUNCTION:
        operands = words[position + 1 : position + (words[position] >> 16)].tolist()
        position += len(operands) + 1
        if opcode == _DECORATE and operands[1] == _SPEC_ID:
            values[operands[0]] = kernel.constants[operands[2]]
            continue
        if opcode == _DECORATE and operands[1] == _NO_CONTRACTION and not dialect.precise:
            continue
        if opcode in (_IMPORT, _ENTRY_POINT) and dialect.preserves_specials:
            result.extend(_preserving(opcode, operands))
            continue
        if opcode == _TYPE_BOOL:
            boolean = operands[0]
        elif opcode in (_TRUE, _FALSE, _CONSTANT):
            values[operands[1]] = _signed(operands[2]) if opcode == _CONSTANT else opcode == _TRUE
        elif opcode == _SPEC_COMPOSITE:
            opcode = _COMPOSITE
        elif opcode in (_SPEC_TRUE, _SPEC_FALSE, _SPEC_CONSTANT, _SPEC_OP):
            kind, name = operands[:2]
            if opcode == _SPEC_OP:
                values[name] = _signed(_OPERATIONS[operands[2]](*map(values.get, operands[3:])))
            if kind == boolean:
                opcode, operands = _TRUE if values[name] else _FALSE, [kind, name]
            else:
                opcode, operands = _CONSTANT, [kind, name, values[name] & _WORD]
        result.extend(_instruction(opcode, *operands))
    return (result + words[position:]).tobytes()
