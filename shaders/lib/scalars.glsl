{# NAME_scalar(at) is one element of a planar binding of floats, in a kernel of any lanes. #}
{% macro scalars(name) %}
float {{ name }}_scalar(int at) { return lane_of({{ name }}_decode(Bits({{ name }}_load1(at, 0))), 0); }

// Rounds a value to the binding's own type.
float {{ name }}_rounded(float value) {
    Bits bits = Bits(floatBitsToUint(value));
    if ({{ name | upper }}_BYTES == 4) return value;
    return lane_of({{ name }}_decode({{ name | upper }}_FORMAT == BFLOAT ? to_bfloat(bits) : to_half(bits)), 0);
}
{% endmacro %}

{% macro arithmetic() %}
float quotient(float a, float b) { return lane_of(divide(Real(a), Real(b)), 0); }

// Clamps a value to within 2^24 of 0. A NaN becomes the lowest value.
float tamed(float value) {
    uint bits = floatBitsToUint(value), size = bits & 0x7fffffff;
    return uintBitsToFloat(min(size, 0x4b800000) | (size > 0x7f800000 ? 0x80000000 : bits ^ size));
}
{% endmacro %}
