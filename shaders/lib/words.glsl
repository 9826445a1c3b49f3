// 64-bit values as pairs of words, and their integer arithmetic. Few devices have such a type.
#ifndef WORDS
#define WORDS
struct Word { Bits low, high; };

Word choose(Mask first, Word a, Word b) {
    return Word(mix(b.low, a.low, first), mix(b.high, a.high, first));
}

Bits any_bit(Bits bits) { return min(bits, 1u); }

Word add(Word a, Word b) {
    Bits low = a.low + b.low;
    return Word(low, a.high + b.high + Bits(above(a.low, low)));
}

Word negate(Word a) { return Word(0u - a.low, 0u - a.high - any_bit(a.low)); }

Word multiply(Word a, Word b) {
    Word product;
    umulExtended(a.low, b.low, product.high, product.low);
    return Word(product.low, product.high + a.low * b.high + a.high * b.low);
}

// These two shift by 0 to 63 bits. In GLSL, a single shift by 32 or more is undefined.
Word shift_up(Word a, Bits by) {
    Bits n = by & 31;
    Word near = Word(a.low << n, a.high << n | a.low >> 1 >> 31 - n);
    return choose(above(by, Bits(31)), Word(Bits(0), near.low), near);
}

Word shift_down(Word a, Bits by) {
    Bits n = by & 31;
    Word near = Word(a.low >> n | a.high << 1 << 31 - n, a.high >> n);
    return choose(above(by, Bits(31)), Word(near.high, Bits(0)), near);
}

// Shifts down, and sets the lowest bit of the result if any bits were lost.
Word shift_down_sticky(Word a, Bits by) {
    Word kept = shift_down(a, min(by, 63u)), back = shift_up(kept, min(by, 63u));
    return Word(kept.low | any_bit(back.low ^ a.low | back.high ^ a.high), kept.high);
}

// Returns -1 for zero.
Int highest_bit(Word a) { return mix(findMSB(a.high) + 32, findMSB(a.low), same(a.high, Bits(0))); }

Mask is_zero(Word a) { return same(a.low | a.high, Bits(0)); }

// Compares two signed numbers.
Mask precedes(Word a, Word b) {
    return mix(above(Int(b.high), Int(a.high)), above(b.low, a.low), same(a.high, b.high));
}

// These move whole elements of a binding, however wide they are.
#define load_whole(name, NAME, at) \
    Word(name##_load(at), NAME##_BYTES == 8 ? name##_load{{ variant.lanes }}(at, 1) : Bits(0))
#define store_whole(name, at, value) name##_store{{ variant.lanes }}(at, (value).low, (value).high)
#endif
