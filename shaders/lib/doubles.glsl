// 64-bit integers and float64 as pairs of words: few devices have either type.
#ifndef DOUBLES
#define DOUBLES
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

// By 0 to 63. A single shift by 32 or more is undefined.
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

// `size` times 2 to the `exponent`. Rounded to odd, it can be rounded again without error.
Word make_double(Bits sign, Word size, Int exponent, bool to_odd) {
    Int top = mix(findMSB(size.high) + 32, findMSB(size.low), same(size.high, Bits(0)));
    Word full = shift_up(size, Bits(63 - top) & 63), digits = shift_down(full, Bits(11));
    Bits rest = full.low & 0x7ff;
    Mask up = above(rest + (digits.low & 1), Bits(0x400));
    if (to_odd) digits.low |= any_bit(rest);
    Word bits = add(digits, Word(to_odd ? Bits(0) : Bits(up), Bits(exponent + top + 1022) << 20));
    return choose(above(Int(0), top), Word(Bits(0), sign), Word(bits.low, bits.high | sign));
}

// The 53 bits, at the top. A subnormal counts as 0.
Word digits_of(Word a) {
    Word digits = shift_up(Word(a.low, a.high & 0xfffff | 0x100000), Bits(11));
    return choose(same(a.high & 0x7ff00000, Bits(0)), Word(Bits(0), Bits(0)), digits);
}

// Its lowest bit says whether any were lost.
Word shift_down_sticky(Word a, Bits by) {
    Word kept = shift_down(a, min(by, 63u)), back = shift_up(kept, min(by, 63u));
    return Word(kept.low | any_bit(back.low ^ a.low | back.high ^ a.high), kept.high);
}

// Of finite numbers, rounded as IEEE 754 does.
Word add_doubles(Word a, Word b) {
    Bits first = a.high & 0x7fffffff, second = b.high & 0x7fffffff;
    Mask swaps = mix(above(second, first), above(b.low, a.low), same(first, second));
    Word large = choose(swaps, b, a), small = choose(swaps, a, b);
    Bits exponent = max(first, second) >> 20;
    Word term = shift_down_sticky(digits_of(small), exponent - (min(first, second) >> 20) + 2);
    term = choose(same((a.high ^ b.high) >> 31, Bits(0)), term, negate(term));
    Word total = add(shift_down(digits_of(large), Bits(2)), term);
    return make_double(large.high & 0x80000000, total, Int(exponent) - (1023 + 61), false);
}

Word widen(Bits single) {
    Bits exponent = single >> 23 & 0xff, fraction = single & 0x7fffff, sign = single & 0x80000000;
    Word size = Word(fraction | any_bit(exponent) << 23, Bits(0));
    Word finite = make_double(sign, size, Int(max(exponent, 1u)) - 150, false);
    Word special = Word(fraction << 29, sign | 0x7ff00000 | fraction >> 3);
    return choose(same(exponent, Bits(0xff)), special, finite);
}

Mask is_nan_double(Word a) {
    return above(a.high & 0x7fffffff | any_bit(a.low), Bits(0x7ff00000));
}

// To float32, rounding to even.
Bits narrow(Word a) {
    Int exponent = Int(a.high >> 20 & 0x7ff) - (1023 - 127);
    Bits digits = 1u << 29 | (a.high & 0xfffff) << 9 | a.low >> 23 | any_bit(a.low << 9);
    Bits shift = Bits(clamp(7 - exponent, 6, 31));
    Bits rounded = digits + (Bits(1) << shift - 1) - 1 + (digits >> shift & 1) >> shift;
    Bits size = min((Bits(clamp(exponent - 1, 0, 254)) << 23) + rounded, 0x7f800000);
    return mix(size, Bits(0x7fc00000), is_nan_double(a)) | a.high & 0x80000000;
}

// To int64, towards 0. It saturates, and a NaN gives 0.
Word truncate(Word a, bool is_signed) {
    Int exponent = Int(a.high >> 20 & 0x7ff) - 1023;
    Word digits = shift_up(Word(a.low, a.high & 0xfffff | 0x100000), Bits(11));
    Word size = shift_down(digits, Bits(63 - exponent) & 63);
    Bits negative = Bits(Int(a.high) >> 31);
    Word whole = choose(same(negative, Bits(0)), size, negate(size));
    if (is_signed) whole = choose(above(exponent, Int(62)), Word(~negative, negative ^ 0x7fffffff), whole);
    else whole = choose(above(exponent + (Int(negative) & 2048), Int(63)), Word(~negative, ~negative), whole);
    return choose(either(above(Int(0), exponent), is_nan_double(a)), Word(Bits(0), Bits(0)), whole);
}
#endif
