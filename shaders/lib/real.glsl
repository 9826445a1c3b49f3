// Sums are float32 whatever is stored. Halves are converted with integers unless halves.comp has
// found the built-in functions exact: drivers differ in how those round, and in what overflows to.
#ifndef REAL
#define REAL
const uint EXPONENT_GAP = 112u << 23;  // This is the gap between the biases of float32 and float16.

Real from_half(Bits bits) {
    if (READS_HALVES) {
        Real value;
        unrolled(lane, LANES) lane_of(value, lane) = unpackHalf2x16(lane_of(bits, lane)).x;
        return value;
    }
    Bits size = bits & 0x7fff;
    Mask special = above(size, Bits(0x7bff));
    Bits wide = (size << 13) + mix(Bits(EXPONENT_GAP), Bits(2 * EXPONENT_GAP), special);
    Bits subnormal = floatBitsToUint(Real(Int(size)) * (1.0 / 16777216.0));
    return uintBitsToFloat(mix(subnormal, wide, above(size, Bits(0x3ff))) | (bits & 0x8000) << 16);
}

Bits shift_to_even(Bits bits, int shift) {
    return bits + (1u << shift - 1) - 1 + (bits >> shift & 1) >> shift;
}

Bits to_half(Bits bits) {
    if (ROUNDS_HALVES) {
        unrolled(lane, LANES) lane_of(bits, lane) = packHalf2x16(vec2(uintBitsToFloat(lane_of(bits, lane)), 0));
        return bits;
    }
    Bits size = bits & 0x7fffffff;
    Bits normal = min(shift_to_even(size - EXPONENT_GAP, 13), 0x7c00);
    Bits subnormal = Bits(Int(roundEven(uintBitsToFloat(min(size, 113u << 23)) * 16777216.0)));
    Bits finite = mix(subnormal, normal, above(size, Bits(113u << 23)));
    return mix(finite, Bits(0x7e00), above(size, Bits(0x7f800000))) | bits >> 16 & 0x8000;
}

Bits to_bfloat(Bits bits) {
    return mix(shift_to_even(bits, 16), Bits(0x7fc0), above(bits & 0x7fffffff, Bits(0x7f800000)));
}

{% for binding in kernel.own_bindings if not binding.writes and binding.name != "table" %}
{% set NAME = binding.name | upper %}
Real {{ "" if binding.name == "src" else binding.name ~ "_" }}decode(Bits bits) {
    if ({{ NAME }}_FORMAT == UNSIGNED) return Real(Int(bits));
    const int UNUSED = 32 - {{ NAME }}_BYTES * 8;
    if ({{ NAME }}_FORMAT == SIGNED) return Real(Int(bits << UNUSED) >> UNUSED);
    if ({{ NAME }}_FORMAT == BFLOAT) return uintBitsToFloat(bits << 16);
    if ({{ NAME }}_BYTES == 2) return from_half(bits);
    return uintBitsToFloat(bits);
}
{% endfor %}

Bits encode(Real value) {
    if (DST_FORMAT == UNSIGNED || DST_FORMAT == SIGNED) {
        const int ALL = DST_BYTES == 1 ? 0xff : 0xffff, LEAST = DST_FORMAT == SIGNED ? ~(ALL >> 1) : 0;
        return Bits(Int(roundEven(clamp(value, float(LEAST), float(LEAST + ALL)))) & ALL);
    }
    Bits bits = floatBitsToUint(value);
    if (DST_FORMAT == BFLOAT) return to_bfloat(bits);
    if (DST_BYTES == 2) return to_half(bits);
    return bits;
}

#define high_half(value) uintBitsToFloat(floatBitsToUint(value) & 0xfffff000u)

// A GPU's division may be 2.5 ULP off, which would make the mean of 41 ones less than 1. Halves of
// 12 bits multiply exactly, and so give the remainder that corrects it.
Real divide(Real total, Real divisor) {
    if (!EXACT_DIVISION) {
        // Past 2**126 a reciprocal may be flushed to 0, and the quotient with it.
        Real scale = mix(Real(1), Real(0.25), above(floatBitsToUint(divisor) & 0x7fffffff, Bits(0x7e7fffff)));
        precise Real top = total * scale;
        precise Real bottom = divisor * scale;
        total = top, divisor = bottom;
    }
    precise Real rough = total / divisor;
    if (EXACT_DIVISION) return rough;
    Real high = high_half(rough);
    Real upper = high_half(divisor);
    precise Real low = rough - high;
    precise Real lower = divisor - upper;
    precise Real remainder = total - high * upper - high * lower - low * upper - low * lower;
    precise Real corrected = rough + remainder / divisor;
    Bits size = floatBitsToUint(remainder) & 0x7fffffff;
    // Only a remainder that is finite and not 0 corrects it.
    return mix(rough, corrected, above(Bits(0x7f7fffff), size - 1));
}
#endif
