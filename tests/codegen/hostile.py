"""Rewrites SPIR-V to take the liberties that GPUs' compilers may, and software drivers do not."""

from array import array

TYPE_BOOL, TYPE_INT, TYPE_FLOAT, TYPE_VECTOR, CONSTANT, COMPOSITE, FUNCTION = (
    20,
    21,
    22,
    23,
    43,
    44,
    54,
)
TO_FLOAT, FSUB, FMUL, FDIV, SELECT, GREATER = 111, 131, 133, 136, 169, 186
IN_FLOATS = {128: 129, 130: FSUB, 132: FMUL}  # Integer add, subtract and multiply.
ONE, TWO_TO_60 = 0x3F800000, 0x5D800000


class Module:
    def __init__(self, code):
        words = array("I", code).tolist()
        self.header, self.declarations, self.body, at = words[:5], [], [], 5
        while at < len(words):
            instruction = words[at] & 0xFFFF, *words[at + 1 : at + (words[at] >> 16)]
            in_body = self.body or instruction[0] == FUNCTION
            (self.body if in_body else self.declarations).append(instruction)
            at += len(instruction)

    def new_id(self):
        self.header[3] += 1
        return self.header[3] - 1

    def type(self, lanes, opcode, *details):
        if lanes > 1:
            opcode, details = TYPE_VECTOR, (self.type(1, opcode, *details), lanes)
        for found, *operands in self.declarations:
            if found == opcode and tuple(operands[1:]) == details:
                return operands[0]
        self.declarations.append((opcode, name := self.new_id(), *details))
        return name

    def constant(self, lanes, bits, *scalar):
        parts = [self.constant(1, bits, *scalar)] * lanes if lanes > 1 else [bits]
        kind, name = self.type(lanes, *scalar), self.new_id()
        self.declarations.append((COMPOSITE if lanes > 1 else CONSTANT, kind, name, *parts))
        return name

    def emit(self, opcode, kind, *operands):
        self.body.append((opcode, kind, name := self.new_id(), *operands))
        return name

    def rewritten(self, opcodes, scalar, rewrite):
        """These operations on this scalar type, or on vectors of it, go through `rewrite`."""
        lanes = {self.type(count, *scalar): count for count in (1, 2, 3, 4)}
        instructions, self.body = self.body, []
        for instruction in instructions:
            if instruction[0] in opcodes and instruction[1] in lanes:
                instruction = rewrite(lanes[instruction[1]], *instruction)
            self.body.append(instruction)
        words = list(self.header)
        for opcode, *operands in self.declarations + self.body:
            words += [len(operands) + 1 << 16 | opcode, *operands]
        return array("I", words).tobytes()


def spoil_signed_overflow(code):
    """In Metal it is undefined. Here it gives a marker."""
    module, signed, real = Module(code), (TYPE_INT, 32, 1), (TYPE_FLOAT, 32)

    def rewrite(lanes, opcode, kind, name, *operands):
        floats, wrapped = module.type(lanes, *real), module.emit(opcode, kind, *operands)
        first, second, found = (module.emit(TO_FLOAT, floats, x) for x in (*operands, wrapped))
        error = module.emit(
            FSUB, floats, module.emit(IN_FLOATS[opcode], floats, first, second), found
        )
        square, limit = (
            module.emit(FMUL, floats, error, error),
            module.constant(lanes, TWO_TO_60, *real),
        )
        overflowed = module.emit(GREATER, module.type(lanes, TYPE_BOOL), square, limit)
        return SELECT, kind, name, overflowed, module.constant(lanes, 0x1234, *signed), wrapped

    return module.rewritten(IN_FLOATS, signed, rewrite)


def divide_by_reciprocal(code):
    """As AMD's GPUs do."""
    module, real = Module(code), (TYPE_FLOAT, 32)

    def rewrite(lanes, _, kind, name, top, bottom):
        return (
            FMUL,
            kind,
            name,
            top,
            module.emit(FDIV, kind, module.constant(lanes, ONE, *real), bottom),
        )

    return module.rewritten({FDIV}, real, rewrite)
