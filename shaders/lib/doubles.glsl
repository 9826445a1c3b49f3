// float64, held as pairs of words. The device does the arithmetic if it can. Otherwise integers do
// it, and round as IEEE 754 does, so that both give the same bits.
#ifndef DOUBLES
#define DOUBLES
{% include "lib/words.glsl" %}

const Word ZERO = Word(Bits(0), Bits(0)), UNIT = Word(Bits(0), Bits(0x3ff00000));
const Word INFINITE_DOUBLE = Word(Bits(0), Bits(0x7ff00000));
const Word NAN_DOUBLE = Word(Bits(0), Bits(0x7ff80000));

Bits sign_of(Word a) { return a.high & 0x80000000; }
Word magnitude_of(Word a) { return Word(a.low, a.high & 0x7fffffff); }
Word with_sign(Word magnitude, Bits sign) { return Word(magnitude.low, magnitude.high | sign); }
Word opposite(Word a) { return Word(a.low, a.high ^ 0x80000000); }
Mask is_nan_double(Word a) { return above(a.high & 0x7fffffff | any_bit(a.low), Bits(0x7ff00000)); }
// A special value is an infinity or a NaN.
Mask is_special(Word a) { return above(a.high & 0x7fffffff, Bits(0x7fefffff)); }

// A result that is rounded TO_ODD can be rounded again without error. Only ANY_SIZE allows for
// results that overflow or are subnormal.
const int TO_NEAREST = 0, TO_ODD = 1, ANY_SIZE = 2;

// Returns `size` times 2 to the `exponent`.
Word make_double(Bits sign, Word size, Int exponent, int rounding) {
    Int top = highest_bit(size), biased = exponent + top + 1023;
    Word full = shift_up(size, Bits(63 - top) & 63);
    if (rounding == ANY_SIZE) {  // A subnormal keeps fewer digits.
        full = shift_down_sticky(full, Bits(max(1 - biased, 0)));
        biased = max(biased, 1);
    }
    Word digits = shift_down(full, Bits(11));
    Bits rest = full.low & 0x7ff;
    Mask up = above(rest + (digits.low & 1), Bits(0x400));
    if (rounding == TO_ODD) digits.low |= any_bit(rest);
    Word bits = add(digits, Word(rounding == TO_ODD ? Bits(0) : Bits(up), Bits(biased - 1) << 20));
    if (rounding == ANY_SIZE) bits = choose(above(biased, Int(2046)), INFINITE_DOUBLE, bits);
    return with_sign(choose(above(Int(0), top), ZERO, bits), sign);
}

// A finite number's magnitude is `digits_of` it, times 2 to the `exponent_of` it.
Word digits_of(Word a) { return Word(a.low, a.high & 0xfffff | any_bit(a.high & 0x7ff00000) << 20); }
Int exponent_of(Word a) { return max(Int(a.high >> 20 & 0x7ff), 1) - 1075; }

// Moves a number's highest digit to bit `top`, and returns the digits.
Word normalised(Word a, int top, out Int exponent) {
    Int shift = top - highest_bit(digits_of(a));
    exponent = exponent_of(a) - shift;
    return shift_up(digits_of(a), Bits(shift) & 63);
}

Word finite_sum(Word a, Word b, int rounding) {
    const int GUARD = 9;  // The bits that are kept below the larger number's last digit.
    Mask swaps = precedes(magnitude_of(a), magnitude_of(b));
    Word large = choose(swaps, b, a), small = choose(swaps, a, b);
    Bits gap = Bits(exponent_of(large) - exponent_of(small));
    Word term = shift_down_sticky(shift_up(digits_of(small), Bits(GUARD)), gap);
    term = choose(same(sign_of(a), sign_of(b)), term, negate(term));
    Word total = add(shift_up(digits_of(large), Bits(GUARD)), term);
    Bits sign = mix(sign_of(large), sign_of(a) & sign_of(b), is_zero(total));
    return make_double(sign, total, exponent_of(large) - GUARD, rounding);
}

Word integer_sum(Word a, Word b) {
    Word special = choose(precedes(magnitude_of(a), magnitude_of(b)), b, a);
    special = choose(is_zero(Word(a.low ^ b.low, a.high ^ opposite(b).high)), NAN_DOUBLE, special);
    return choose(either(is_special(a), is_special(b)), special, finite_sum(a, b, ANY_SIZE));
}

Word full_product(Bits a, Bits b) {
    Word product;
    umulExtended(a, b, product.high, product.low);
    return product;
}

Word integer_product(Word a, Word b) {
    Int first, second;
    Word x = normalised(a, 62, first), y = normalised(b, 62, second);
    Word lowest = full_product(x.low, y.low);
    Word crossed = add(full_product(x.low, y.high), full_product(x.high, y.low));
    Word middle = add(crossed, Word(lowest.high, Bits(0)));
    Word size = add(full_product(x.high, y.high), Word(middle.high, Bits(0)));
    size.low |= any_bit(middle.low | lowest.low);
    Bits sign = sign_of(a) ^ sign_of(b);
    Mask is_undefined = either(either(is_nan_double(a), is_nan_double(b)), is_zero(size));
    Word special = choose(is_undefined, NAN_DOUBLE, with_sign(INFINITE_DOUBLE, sign));
    Word finite = make_double(sign, size, first + second + 64, ANY_SIZE);
    return choose(either(is_special(a), is_special(b)), special, finite);
}

Real roughly(Word a) { return Real(a.high) * 4294967296.0 + Real(a.low); }

// This is long division, 15 bits at a time. Floats guess each digit a little low, so no remainder
// is negative.
Word integer_quotient(Word a, Word b) {
    Int first, second;
    Word rest = normalised(a, 52, first), divisor = normalised(b, 52, second), size = ZERO;
    Real scale = (32768.0 - 0.0625) / max(roughly(divisor), 1.0);
    unrolled(i, 4) {
        Word digit = Word(Bits(min(roughly(rest) * scale, 131072.0)), Bits(0));
        rest = add(shift_up(rest, Bits(15)), negate(multiply(divisor, digit)));
        size = add(shift_up(size, Bits(15)), digit);
    }
    Mask is_short = negated(precedes(rest, divisor));
    rest = choose(is_short, add(rest, negate(divisor)), rest);
    size = shift_up(add(size, Word(Bits(is_short), Bits(0))), Bits(1));
    size.low |= any_bit(rest.low | rest.high);
    Bits sign = sign_of(a) ^ sign_of(b);
    Mask grows = either(is_special(a), is_zero(magnitude_of(b)));
    Mask vanishes = either(is_special(b), is_zero(magnitude_of(a)));
    Word finite = make_double(sign, size, first - second - 61, ANY_SIZE);
    Word found = choose(vanishes, with_sign(ZERO, sign), finite);
    found = choose(grows, choose(vanishes, NAN_DOUBLE, with_sign(INFINITE_DOUBLE, sign)), found);
    return choose(either(is_nan_double(a), is_nan_double(b)), NAN_DOUBLE, found);
}

// Only these functions name the type `double`. runtime/spirv.py takes it out for a device that lacks it.
{% for name, operator in [("sum", "+"), ("product", "*"), ("quotient", "/")] %}
Word device_{{ name }}(Word a, Word b) {
    unrolled(lane, LANES) {
        double x = packDouble2x32(uvec2(lane_of(a.low, lane), lane_of(a.high, lane)));
        double y = packDouble2x32(uvec2(lane_of(b.low, lane), lane_of(b.high, lane)));
        precise double result = x {{ operator }} y;
        uvec2 bits = unpackDouble2x32(result);
        lane_of(a.low, lane) = bits.x, lane_of(a.high, lane) = bits.y;
    }
    return a;
}

{% endfor %}
Word device_double(Int whole) {
    Word found;
    unrolled(lane, LANES) {
        uvec2 bits = unpackDouble2x32(double(lane_of(whole, lane)));
        lane_of(found.low, lane) = bits.x, lane_of(found.high, lane) = bits.y;
    }
    return found;
}

Word add_doubles(Word a, Word b) {
    if (HAS_DOUBLES) return device_sum(a, b);
    return integer_sum(a, b);
}

// This is quicker than `add_doubles`, but is only right for sums that are neither huge nor tiny.
Word add_moderate_doubles(Word a, Word b) {
    if (HAS_DOUBLES) return device_sum(a, b);
    return finite_sum(a, b, TO_NEAREST);
}

Word multiply_doubles(Word a, Word b) {
    if (HAS_DOUBLES) return device_product(a, b);
    return integer_product(a, b);
}

// A GPU's own division need not round correctly.
Word divide_doubles(Word a, Word b) {
    if (HAS_DOUBLES) if (EXACT_DIVISION) return device_quotient(a, b);
    return integer_quotient(a, b);
}

Word double_of(Int whole) {
    if (HAS_DOUBLES) return device_double(whole);
    return make_double(Bits(whole) & 0x80000000, Word(Bits(abs(whole)), Bits(0)), Int(0), TO_NEAREST);
}

// Converts the bits of a float32 to a float64.
Word widen(Bits single) {
    Bits exponent = single >> 23 & 0xff, fraction = single & 0x7fffff, sign = single & 0x80000000;
    Word size = Word(fraction | any_bit(exponent) << 23, Bits(0));
    Word finite = make_double(sign, size, Int(max(exponent, 1u)) - 150, TO_NEAREST);
    Word special = Word(fraction << 29, sign | 0x7ff00000 | fraction >> 3);
    return choose(same(exponent, Bits(0xff)), special, finite);
}

// Converts to the bits of a float32. Ties round to even.
Bits narrow(Word a) {
    Int exponent = Int(a.high >> 20 & 0x7ff) - (1023 - 127);
    Bits digits = 1u << 29 | (a.high & 0xfffff) << 9 | a.low >> 23 | any_bit(a.low << 9);
    Bits shift = Bits(clamp(7 - exponent, 6, 31));
    Bits half_way = Bits(1) << shift - 1, is_odd = digits >> shift & 1;
    Bits rounded = (digits + half_way - 1 + is_odd) >> shift;
    Bits size = min((Bits(clamp(exponent - 1, 0, 254)) << 23) + rounded, 0x7f800000);
    return mix(size, Bits(0x7fc00000), is_nan_double(a)) | a.high & 0x80000000;
}

// Converts to a 64-bit integer, rounding towards 0. It saturates, and a NaN gives 0.
Word truncate(Word a, bool is_signed) {
    Int exponent = Int(a.high >> 20 & 0x7ff) - 1023;
    Word digits = shift_up(Word(a.low, a.high & 0xfffff | 0x100000), Bits(11));
    Word size = shift_down(digits, Bits(63 - exponent) & 63);
    Bits negative = Bits(Int(a.high) >> 31);
    Word whole = choose(same(negative, Bits(0)), size, negate(size));
    if (is_signed) {
        Mask overflows = above(exponent, Int(62));
        whole = choose(overflows, Word(~negative, negative ^ 0x7fffffff), whole);
    } else {
        Mask is_out_of_range = above(exponent + (Int(negative) & 2048), Int(63));
        whole = choose(is_out_of_range, Word(~negative, ~negative), whole);
    }
    return choose(either(above(Int(0), exponent), is_nan_double(a)), Word(Bits(0), Bits(0)), whole);
}
#endif
