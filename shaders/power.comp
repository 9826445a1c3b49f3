{# A power of each element, times a factor if there is one: the two ends of Lp pooling. #}
{% block kernels %}
{% do on_grid("power", [reads("src"), reads("factor"), writes("dst")],
    ["float exponent coefficient scale of_negative of_zero"], ["bool HAS_FACTOR"]) %}
{% endblock %}
{% from "lib/runs.glsl" import store_run with context %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}
{% include "lib/real.glsl" %}
{{ store_run("dst", "COLUMNS") }}

const uint INFINITE = 0x7f800000;

// `pow` is undefined at 0 and infinity, and inexact even for the commonest exponents.
Real raise(Real size) {
    if (p.exponent == 0.0) return Real(1);
    if (p.exponent == 1.0) return size;
    if (p.exponent == 2.0) return size * size;
    Real finite = p.exponent == 0.5 ? sqrt(size) : pow(size, Real(p.exponent));
    Bits bits = floatBitsToUint(size);
    Real special = mix(size, Real(0), same(bits, Bits(p.exponent < 0.0 ? INFINITE : 0u)));
    return mix(finite, special, above(bits, Bits(INFINITE - 1)));
}

Real power(Real x) {
    precise Real size = abs(x * p.scale);
    precise Real raised = raise(size) * mix(Real(1), Real(p.of_negative), above(Real(0), x));
    return mix(raised, Real(p.of_zero), same(floatBitsToUint(size), Bits(0)));
}

void run(Item item) {
    int h = item.h;
    do {
        Bits values[COLUMNS];
        unrolled(c, COLUMNS) {
            int w = min(item.w + c, p.src_size.w - 1);
            precise Real value = p.coefficient * power(decode(src_load(src_at(item, item.d, h, w))));
            if (HAS_FACTOR) value *= factor_decode(factor_load(factor_at(item, item.d, h, w)));
            values[c] = encode(value);
        }
        dst_store_run(item, item.d, h, item.w, values);
    } while (++h < item.stop);
}
