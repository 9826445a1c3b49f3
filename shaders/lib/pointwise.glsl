// Steps on elements of any type, held as their raw bits. Operations and types are constants by the
// time that a driver compiles this, so one branch of each function is left.
{% include "lib/real.glsl" %}
{% include "lib/doubles.glsl" %}
{% for name in operations %}
const int {{ name }} = {{ loop.index }};
{% endfor %}

// A type is its format, and above that the logarithm of its width in bytes.
#define format_of(type) ((type) & 7)
#define bits_in(type) (8 << ((type) >> 3))
#define is_real(type) (format_of(type) <= BFLOAT)
#define unused_bits(type) (32 - min(bits_in(type), 32))
const int DOUBLE = FLOAT | 3 << 3;

Word word(Bits low) { return Word(low, Bits(0)); }

Real real_of(int type, Word a) {
    if (format_of(type) == BFLOAT) return uintBitsToFloat(a.low << 16);
    return bits_in(type) == 16 ? from_half(a.low) : uintBitsToFloat(a.low);
}

Word rounded(int type, Bits single) {
    if (format_of(type) == BFLOAT) return word(to_bfloat(single));
    return word(bits_in(type) == 16 ? to_half(single) : single);
}

Word extended(int type, Word a) {
    if (bits_in(type) == 64) return a;
    if (format_of(type) != SIGNED) return word(a.low);
    Int low = Int(a.low << unused_bits(type)) >> unused_bits(type);
    return Word(Bits(low), Bits(low >> 31));
}

Word wrapped(int type, Word a) {
    if (format_of(type) == BOOLEAN) return word(any_bit(a.low | a.high));
    return bits_in(type) == 64 ? a : word(a.low & ~0u >> unused_bits(type));
}

Mask is_nan(int type, Word a) {
    if (!is_real(type)) return Mask(false);
    if (bits_in(type) == 64) return is_nan_double(a);
    uint infinity = format_of(type) == FLOAT && bits_in(type) == 16 ? 0x7c000000 : 0x7f800000;
    return above(a.low << unused_bits(type) & 0x7fffffff, Bits(infinity));
}

// Values are compared as integer keys, which no fast-math compiler or flushed subnormal can upset.
// A float's key is its magnitude with its sign, so the two zeros are equal.
Word order_of(int type, Word a) {
    uint flip = format_of(type) == UNSIGNED ? 0x80000000 : 0;
    if (type == DOUBLE) return choose(same(sign_of(a), Bits(0)), a, negate(magnitude_of(a)));
    if (bits_in(type) == 64) return Word(a.low, a.high ^ flip);
    if (!is_real(type)) return Word(Bits(0), extended(type, a).low ^ flip);
    Bits top = a.low << unused_bits(type), sign = Bits(Int(top) >> 31);
    return Word(Bits(0), (top & 0x7fffffff ^ sign) - sign);
}

// No value's key sorts after a NaN's, or before the lowest.
const Word NAN_KEY = Word(Bits(0), Bits(0x7fffffff)), LOWEST_KEY = Word(Bits(0), Bits(0x80000000));

Word to_double(int type, Word a, bool to_odd) {
    if (is_real(type)) return bits_in(type) == 64 ? a : widen(floatBitsToUint(real_of(type, a)));
    Word whole = extended(type, a);
    Bits sign = whole.high & (format_of(type) == SIGNED ? 0x80000000 : 0);
    Word size = choose(same(sign, Bits(0)), whole, negate(whole));
    return make_double(sign, size, Int(0), to_odd ? TO_ODD : TO_NEAREST);
}

int most_of(int type) { return int(~0u >> unused_bits(type) + (format_of(type) == SIGNED ? 1 : 0)); }
int least_of(int type) { return format_of(type) == SIGNED ? ~most_of(type) : 0; }

// From a float to an integer, a cast saturates and a NaN gives 0.
Word cast_narrow(int type, int to, Word a) {
    if (!is_real(type)) {
        Word whole = extended(type, a);
        return is_real(to) ? rounded(to, floatBitsToUint(Real(Int(whole.low)))) : wrapped(to, whole);
    }
    // Mesa 26 takes a plain test of these bits for a float's, in which a subnormal is 0.
    if (format_of(to) == BOOLEAN) return word(0u - (a.low << unused_bits(type) & 0x7fffffff) >> 31);
    Real value = real_of(type, a);
    if (is_real(to)) return rounded(to, floatBitsToUint(value));
    value = clamp(mix(value, Real(0), is_nan(type, a)), float(least_of(to)), float(most_of(to)));
    return wrapped(to, word(Bits(Int(value))));
}

// Does the casts whose values float32 cannot hold, by way of float64.
Word cast_wide(int type, int to, Word a) {
    Word wide = to_double(type, a, bits_in(to) < 64);
    if (format_of(to) == BOOLEAN) return word(any_bit(wide.low | wide.high << 1));
    if (is_real(to)) {
        if (bits_in(to) == 16) wide.low = wide.low & 0xe0000000 | any_bit(wide.low << 3) << 29;
        return bits_in(to) == 64 ? wide : rounded(to, narrow(wide));
    }
    Word whole = truncate(wide, format_of(to) == SIGNED);
    if (format_of(to) == UNSIGNED && bits_in(to) < 64) {
        return word(min(whole.low | 0u - any_bit(whole.high), Bits(uint(most_of(to)))));
    }
    Int sign = Int(whole.high) >> 31;
    Int low = mix(sign ^ 0x7fffffff, Int(whole.low), same(Int(whole.high), Int(whole.low) >> 31));
    return bits_in(to) == 64 ? whole : wrapped(to, word(Bits(clamp(low, least_of(to), most_of(to)))));
}

Word integer_arithmetic(int operation, int type, Word a, Word b) {
    Word found = operation == MULTIPLY ? multiply(a, b) : add(a, operation == ADD ? b : negate(b));
    return wrapped(type, operation == NEGATE ? negate(a) : found);
}

Word real_arithmetic(int operation, int type, Word a, Word b) {
    if (operation == NEGATE) return word(a.low ^ 0x80000000u >> unused_bits(type));
    Real x = real_of(type, a), y = real_of(type, b);
    precise Real result = x * y;
    if (operation == ADD) result = x + y;
    if (operation == SUBTRACT) result = x - y;
    if (operation == DIVIDE) result = divide(x, y);
    return rounded(type, floatBitsToUint(result));
}

Word bitwise(int operation, int type, Word a, Word b) {
    if (operation == AND) return Word(a.low & b.low, a.high & b.high);
    if (operation == OR) return Word(a.low | b.low, a.high | b.high);
    if (operation == XOR) return Word(a.low ^ b.low, a.high ^ b.high);
    if (is_real(type)) {  // From here on, the operation is ABS.
        return bits_in(type) == 64 ? magnitude_of(a) : word(a.low & 0x7fffffffu >> unused_bits(type));
    }
    if (format_of(type) != SIGNED) return a;
    return choose(above(Int(0), Int(extended(type, a).high)), wrapped(type, negate(a)), a);
}

// It takes the exponential of minus the magnitude, so that nothing overflows. Below -104, that is 0
// in float32.
Word sigmoid(int type, Word a) {
    Bits bits = floatBitsToUint(real_of(type, a));
    precise Real small = exp(-uintBitsToFloat(min(bits & 0x7fffffff, floatBitsToUint(104.0))));
    precise Real total = 1 + small;
    Real result = divide(mix(Real(1), small, above(bits, Bits(0x7fffffff))), total);
    return choose(is_nan(type, a), a, rounded(type, floatBitsToUint(result)));
}

// Raises the magnitude of a float32 to a power, and multiplies by `of_negative` if the base is
// below 0. `pow` alone is undefined at 0 and infinity, and inexact even for the commonest
// exponents.
Word power(Word base, Word exponents, Word of_negative) {
    const uint INFINITE = 0x7f800000;
    float exponent = uintBitsToFloat(lane_of(exponents.low, 0));
    Bits bits = base.low & 0x7fffffff;
    precise Real size = uintBitsToFloat(bits);
    precise Real raised = exponent == 0.0 ? Real(1) : exponent == 1.0 ? size : size * size;
    if (exponent != 0.0 && exponent != 1.0 && exponent != 2.0) {
        // A negative exponent swaps 0 and infinity, and leaves a NaN as it is.
        Mask swaps = above(Bits(exponent < 0.0 ? INFINITE + 1 : 0), bits);
        Bits special = mix(bits, bits ^ INFINITE, swaps);
        raised = exponent == 0.5 ? sqrt(size) : pow(size, Real(exponent));
        Mask is_zero_or_special = above(bits - 1, Bits(INFINITE - 2));
        raised = mix(raised, uintBitsToFloat(special), is_zero_or_special);
    }
    raised *= mix(Real(1), uintBitsToFloat(of_negative.low), above(Real(0), uintBitsToFloat(base.low)));
    return word(floatBitsToUint(raised));
}

Word comparison(int operation, int type, Word a, Word b) {
    Word x = order_of(type, a), y = order_of(type, b);
    Mask less = precedes(x, y), nan = either(is_nan(type, a), is_nan(type, b));
    if (operation == MAXIMUM || operation == MINIMUM) {
        Mask second = either(is_nan(type, b), operation == MAXIMUM ? less : precedes(y, x));
        return choose(is_nan(type, a), a, choose(second, b, a));
    }
    Mask holds = same(x.low ^ y.low | x.high ^ y.high, Bits(0));
    if (operation == LESS) holds = less;
    if (operation == LESS_EQUAL) holds = either(less, holds);
    return word(Bits(mix(holds, Mask(false), nan)) ^ (operation == NOT_EQUAL ? 1u : 0u));
}
