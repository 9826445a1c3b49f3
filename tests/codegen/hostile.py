"""Rewrites SPIR-V to take the liberties that GPUs' compilers may, and software drivers do not."""

from benchmarks.modules import TYPE_BOOL, TYPE_FLOAT, TYPE_INT, Module

TO_FLOAT, FSUB, FMUL, FDIV, AND, SELECT, GREATER = 111, 131, 133, 136, 167, 169, 186
IN_FLOATS = {128: 129, 130: FSUB, 132: FMUL}  # Integer add, subtract and multiply.
LEAST_NORMAL, ONE, TWO_TO_60 = 0x00800000, 0x3F800000, 0x5D800000


def rewritten(module, opcodes, scalar, rewrite):
    """These operations on this scalar type, or on vectors of it, go through `rewrite`."""
    lanes = {module.type(count, *scalar): count for count in (1, 2, 3, 4)}
    instructions, module.body = module.body, []
    for instruction in instructions:
        if instruction[0] in opcodes and instruction[1] in lanes:
            instruction = rewrite(lanes[instruction[1]], *instruction)
        module.body.append(instruction)
    return module.code()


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

    return rewritten(module, IN_FLOATS, signed, rewrite)


def divide_by_reciprocal(code):
    """As AMD's GPUs do. A subnormal reciprocal is flushed to 0."""
    module, real = Module(code), (TYPE_FLOAT, 32)

    def rewrite(lanes, _, kind, name, top, bottom):
        zero, one, tiny = (module.constant(lanes, bits, *real) for bits in (0, ONE, LEAST_NORMAL))
        reciprocal = module.emit(FDIV, kind, one, bottom)
        flags, size = module.type(lanes, TYPE_BOOL), module.emit(FSUB, kind, zero, reciprocal)
        below = [module.emit(GREATER, flags, tiny, x) for x in (reciprocal, size)]
        flushed = module.emit(SELECT, kind, module.emit(AND, flags, *below), zero, reciprocal)
        return FMUL, kind, name, top, flushed

    return rewritten(module, {FDIV}, real, rewrite)
