// Positions in float64, from the binding `positions`. It holds coordinates, or else a matrix as
// `Affine.packed` lays it out: a row for each axis, with three weights and then these three numbers.
const int OFFSET = 3, BEFORE = 4, SKIPPED = 5, MATRIX_ROW = 6;

Word double_at(int at) {
    uvec2 bits = positions_pairs(p.positions_base * 2 + at);
    return Word(bits.x, bits.y);
}

Word matrix_entry(int axis, int column) { return double_at(axis * MATRIX_ROW + column); }

Word shifted(int index, Word before) { return add_moderate_doubles(double_of(index), before); }

Word with_term(Word sum, Word index, Word weight) {
    return add_moderate_doubles(sum, multiply_doubles(index, weight));
}

Word coordinate(int at) {
    if (POSITIONS_BYTES == 8) return double_at(at);
    return widen(positions_load(at));
}

// Returns the position, or 2^29 with its sign if it is farther than that.
Word within_reach(Word a) {
    const Word FARTHEST = Word(0, 0x41c00000);
    return choose(magnitude_of(a).high < FARTHEST.high, a, with_sign(FARTHEST, sign_of(a)));
}

// Returns the position in fixed point: its floor in the high word, and its fraction in the low one.
Word as_fixed(Word a) {
    int exponent = int(a.high >> 20 & 0x7ff);
    Word size = shift_down_sticky(shift_up(digits_of(a), 11), 1023 + 31 - exponent);
    // SciPy rounds by adding a half, which takes the last double below a half up to 1.
    bool is_almost_half = both(a.low == ~0u, magnitude_of(a).high == 0x3fdfffff);
    size.low += uint(is_almost_half);
    return choose(sign_of(a) == 0, size, negate(size));
}
