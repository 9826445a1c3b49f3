{# Tries the built-in conversions on every half, and on each side of every tie between two halves.
   If one differs from the integer conversion, it sets that conversion's bit of FEATURES in
   `dst`. #}
{% block kernels %}
{% do kernel_of("halves", [writes("dst", buffer=true)], [],
    ["int DST_FORMAT", "bool EXACT_DIVISION"], lanes=[1]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/real.glsl" %}

// Any two NaNs agree.
bool agree(uint a, uint b, uint infinity, uint sign) {
    return a == b || min(a & ~sign, b & ~sign) > infinity;
}

void invoke(uint id) {
    float value = from_half(id), next = (id & 0x7fff) == 0x7bff ? value / 65504 * 65536 : from_half(id + 1);
    uint bits = floatBitsToUint(value), tie = floatBitsToUint(0.5 * value + 0.5 * next);
    uint built_in = floatBitsToUint(unpackHalf2x16(id).x);
    if (!agree(bits, built_in, 0x7f800000, 1u << 31)) atomicOr(dst_words(p.dst_base * 4), 2);
    uint trials[5] = uint[5](bits, tie - 1, tie, tie + 1, id << 16);
    unrolled(k, 5) {
        uint rounded = packHalf2x16(vec2(uintBitsToFloat(trials[k]), 0));
        if (!agree(to_half(trials[k]), rounded, 0x7c00, 0x8000)) atomicOr(dst_words(p.dst_base * 4), 4);
    }
}
