{# Pooling over any windows, which it reads from a table. #}
{% block kernels %}
{% set plain, flags = [reads("src"), TABLE, writes("dst")], ["bool CARRIES MISSES"] %}
{% do on_grid("average", plain, ["float divisor"], flags, ALL_FORMS, reducer="average") %}
{% do on_grid("maximum", plain, [], flags, ALL_FORMS, "key", reducer="maximum") %}
{% do on_grid("argmax",
    [reads("src"), reads("src_index", buffer=true), TABLE, writes("dst"), writes("dst_index")],
    [INDEX_FIELDS], flags, "direct fused staged", "key", reducer="argmax") %}
{% endblock %}
{% from "lib/runs.glsl" import store_run with context %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}
{{ store_run("dst", "1") }}
{% include "lib/table.glsl" %}
{% include "lib/average.glsl" if reducer == "average" else "lib/maximum.glsl" %}

Partial read(Item item, int d, int h, int w, uint mask) {
    Bits bits = src_read(item, d, h, w);
    Partial partial = tap(SELECTS ? bits : bits & mask, d, h, w);
{% if reducer == "argmax" %}
    if (CARRIES) partial.index = src_index_read(item, d, h, w);  // An earlier pass found it.
{% endif %}
    return partial;
}

Partial reduce(Item item, Window layers, Window rows, Window columns) {
    Partial total = NOTHING;
{% if reducer == "argmax" %}
    total.index = read(item, layers.first, rows.first, columns.first, ~0u).index;
{% endif %}
    int z = 0;
    do {
        Partial layer = NOTHING;
        int y = 0, d = tap_position(layers, z, p.step.d);
        do {
            Partial row = NOTHING;
            int x = 0, h = tap_position(rows, y, p.step.h);
            do {
                uint mask = live(layers, z) & live(rows, y) & live(columns, x);
                row = merge(row, read(item, d, h, tap_position(columns, x, p.step.w), mask));
            } while (TABLE_W && ++x < p.taps.w);
            layer = merge(layer, row);
        } while (TABLE_H && ++y < p.taps.h);
        total = merge(total, layer);
    } while (TABLE_D && ++z < p.taps.d);
    return total;
}

void run(Item item) {
    Window layers = window_d(item.d, ONE), columns = window_w(item.w, ONE);
    int h = item.h;
    do {
        Window rows = window_h(h, ONE);
        Partial total = reduce(item, layers, rows, columns);
{% if reducer == "average" %}
        vec3 counts = uintBitsToFloat(uvec3(layers.head.x, rows.head.x, columns.head.x));
        Bits bits = encode(divide(total, Real(p.divisor * counts.x * counts.y * counts.z)));
{% else %}
        Bits bits = bits_of(MISSES ? Int(LOWEST) : key(total));
{% endif %}
        dst_store_run(item, item.d, h, item.w, Bits[1](bits));
{% if reducer == "argmax" %}
        dst_index_store(dst_index_at(item, item.d, h, item.w), Bits(total.index));
{% endif %}
    } while (++h < item.stop);
}
