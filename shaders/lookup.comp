{# The rows of a table that `picks` names. An invocation stores four elements. #}
{% block kernels %}
{% do kernel_of("lookup",
    [reads("src", buffer=true), reads("picks", buffer=true), writes("dst", buffer=true)],
    ["int rows width elements"], ["bool IS_SIGNED"], lanes=[4]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}

// A negative index counts from the end, and one out of range is clamped.
int row_at(int place) {
    const int UNUSED = PICKS_BYTES < 4 ? 32 - PICKS_BYTES * 8 : 0;
    uint low = picks_load1(place, 0), high = PICKS_BYTES == 8 ? picks_load1(place, 1) : 0;
    if (!IS_SIGNED) return int(min(high > 0 ? ~0u : low, uint(p.rows - 1)));
    int index = int(low << UNUSED) >> UNUSED;
    if (PICKS_BYTES == 8 && int(high) != index >> 31) index = int(high) >> 31 ^ 0x7fffffff;
    return clamp(index < 0 ? index + p.rows : index, 0, p.rows - 1);
}

void invoke(uint id) {
    int first = int(id) * 4;
    uvec4 low, high = uvec4(0);
    unrolled(i, 4) {
        uint place = min(first + i, p.elements - 1);
        int column = next_digit(place, p.width), at = row_at(int(place)) * p.width + column;
        low[i] = src_load1(at, 0);
        if (SRC_BYTES == 8) high[i] = src_load1(at, 1);
    }
    if (first + 4 <= p.elements) dst_store4(int(id), low, high);
    else unrolled(i, 3) if (first + i < p.elements) dst_store1(first + i, low[i], high[i]);
}
