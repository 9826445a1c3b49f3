{# Turns the sums of lib/scatter.glsl into floats. The first `p.quads` invocations take four each,
   and the rest take one each. #}
{% block kernels %}
{% do kernel_of("dequantize",
    [reads("src", buffer=true), reads("peaks", buffer=true), writes("dst", buffer=true)],
    ["int quads"], ["int SRC_FORMAT PEAKS_FORMAT DST_FORMAT", "bool EXACT_DIVISION"], lanes=[4]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/real.glsl" %}

vec4 power_of_two(ivec4 exponent) { return intBitsToFloat(exponent + 127 << 23); }

uvec4 dequantized(uvec4 low, uvec4 high, uvec4 peak) {
    ivec4 exponent = max(ivec4(peak >> 23), 1) - 154;
    precise vec4 units = vec4(ivec4(high)) * 4294967296.0 + vec4(ivec4(low));
    precise vec4 total = units * power_of_two(exponent >> 1) * power_of_two(exponent + 1 >> 1);
    uvec4 special = mix(0x7f800000 | low >> 1 << 31, uvec4(0x7fc00000), equal(low, uvec4(3)));
    return encode(mix(total, uintBitsToFloat(special), greaterThanEqual(peak, uvec4(0x7f800000))));
}

void invoke(uint id) {
    int at = int(id), one = p.quads * 3 + at;
    if (at < p.quads) {
        dst_store(at, dequantized(src_load4(at, 0), src_load4(at, 1), peaks_load(at)));
    } else {
        uvec4 low = uvec4(src_load1(one, 0)), high = uvec4(src_load1(one, 1));
        dst_store1(one, dequantized(low, high, uvec4(peaks_load1(one, 0))).x, 0);
    }
}
