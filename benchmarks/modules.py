"""Edits SPIR-V on its way to a driver."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from unittest import mock

import vkops
from vkops.compiler.target import Target
from vkops.device import engine_of
from vkops.runtime.spirv import Dialect, specialise
from vkops.runtime.vulkan import pipelines

Instruction = tuple[int, ...]  # An opcode and its operands.
TYPE_BOOL, TYPE_INT, TYPE_FLOAT, TYPE_VECTOR, TYPE_POINTER = 20, 21, 22, 23, 32
CONSTANT, COMPOSITE, FUNCTION = 43, 44, 54
UINT, ULONG = (TYPE_INT, 32, 0), (TYPE_INT, 64, 0)
_EXTENSION, _IMPORT, _MEMORY_MODEL, _CAPABILITY = 10, 11, 14, 17
_TO_POINTER, _ATOMIC_ADD, _INT64 = 120, 234, 11
_ADDRESSES, _ADDRESSING, _PHYSICAL = 5347, 5348, 5349


class Module:
    def __init__(self, code: bytes) -> None:
        words, at = array("I", code).tolist(), 5
        self.header = words[:at]
        self.declarations: list[Instruction] = []
        self.body: list[Instruction] = []
        while at < len(words):
            instruction = words[at] & 0xFFFF, *words[at + 1 : at + (words[at] >> 16)]
            in_body = self.body or instruction[0] == FUNCTION
            (self.body if in_body else self.declarations).append(instruction)
            at += len(instruction)

    def new_id(self) -> int:
        self.header[3] += 1
        return self.header[3] - 1

    def type(self, lanes: int, opcode: int, *details: int) -> int:
        if lanes > 1:
            opcode, details = TYPE_VECTOR, (self.type(1, opcode, *details), lanes)
        for found, *operands in self.declarations:
            if found == opcode and tuple(operands[1:]) == details:
                return operands[0]
        self.declarations.append((opcode, name := self.new_id(), *details))
        return name

    def constant(self, lanes: int, bits: int, *scalar: int) -> int:
        words = [bits & 0xFFFFFFFF, bits >> 32][: scalar[1] // 32]
        parts = [self.constant(1, bits, *scalar)] * lanes if lanes > 1 else words
        kind, name = self.type(lanes, *scalar), self.new_id()
        self.declarations.append((COMPOSITE if lanes > 1 else CONSTANT, kind, name, *parts))
        return name

    def emit(self, opcode: int, kind: int, *operands: int) -> int:
        self.body.append((opcode, kind, name := self.new_id(), *operands))
        return name

    def code(self) -> bytes:
        words = array("I", self.header)
        for opcode, *operands in self.declarations + self.body:
            words.extend([len(operands) + 1 << 16 | opcode, *operands])
        return words.tobytes()


class ProbedModule(Module):
    """This module can write to the host's arrays, since lavapipe's addresses are the host's own."""

    def __init__(self, code: bytes) -> None:
        super().__init__(code)
        opcodes = [instruction[0] for instruction in self.declarations]
        at = opcodes.index(_MEMORY_MODEL)
        self.declarations[at] = _MEMORY_MODEL, _ADDRESSING, self.declarations[at][2]
        name = array("I", b"SPV_KHR_physical_storage_buffer\0")
        self.declarations.insert(opcodes.index(_IMPORT), (_EXTENSION, *name))
        self.declarations[:0] = (_CAPABILITY, _INT64), (_CAPABILITY, _ADDRESSES)
        self.uint, self.ulong = self.type(1, *UINT), self.type(1, *ULONG)
        self._one, self._zero = self.constant(1, 1, *UINT), self.constant(1, 0, *UINT)

    def pointer(self, address: int, lanes: int = 1) -> int:
        kind = self.type(1, TYPE_POINTER, _PHYSICAL, self.type(lanes, *UINT))
        return self.emit(_TO_POINTER, kind, address)

    def count(self, address: int, amount: int | None = None) -> int:
        """Add to the word there, by default 1, and return what it held."""
        word = self.pointer(self.constant(1, address, *ULONG))
        return self.emit(_ATOMIC_ADD, self.uint, word, self._one, self._zero, amount or self._one)


@contextmanager
def discrete_stand_in(edit: Callable[[bytes], bytes]) -> Iterator[vkops.Device]:
    """Open lavapipe with the kernels that a discrete GPU would run, as `edit` leaves them.

    They do not ask to keep NaNs, since spirv-opt would then leave them as they are.
    """
    with (
        mock.patch.object(pipelines, "specialise", lambda k, _: edit(specialise(k, Dialect()))),
        vkops.Device("llvmpipe", runtime="vulkan", limits={"kind": "discrete"}) as device,
    ):
        # A tensor of a million elements then gets the tiles that the largest do.
        engine_of(device).retune(Target(device.limits, shrinks_tiles=False))
        yield device
