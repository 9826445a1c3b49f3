{# A weighted sum over any windows: every resampling mode, and every linear backward pass. #}
{% block kernels %}
{% do on_grid("filter", [reads("src"), TABLE, writes("dst")], fields=["float divisor"], forms=ALL_FORMS) %}
{% endblock %}
{% from "lib/runs.glsl" import store_run with context %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}
{{ store_run("dst", "1") }}
{% include "lib/table.glsl" %}
{% include "lib/real.glsl" %}

// Sums go along W, then D, then H, as in filter_sweep.comp, so that both give the same bits.
Real sum(Item item, Window layers, Window rows, Window columns) {
    precise Real total = Real(0);
    int y = 0;
    do {
        precise Real sheet = Real(0);
        int z = 0, h = clamp(tap_position(rows, y, p.step.h), 0, p.src_size.h - 1);
        do {
            precise Real row = Real(0);
            int x = 0, d = clamp(tap_position(layers, z, p.step.d), 0, p.src_size.d - 1);
            do {
                int w = clamp(tap_position(columns, x, p.step.w), 0, p.src_size.w - 1);
                uint mask = live(layers, z) & live(rows, y) & live(columns, x);
                Real value = as_real(src_read(item, d, h, w) & mask);
                row += value * (TABLE_W ? weight(columns, x) : 1.0);
            } while (TABLE_W && ++x < p.taps.w);
            sheet += row * (TABLE_D ? weight(layers, z) : 1.0);
        } while (TABLE_D && ++z < p.taps.d);
        total += sheet * (TABLE_H ? weight(rows, y) : 1.0);
    } while (TABLE_H && ++y < p.taps.h);
    return total;
}

void run(Item item) {
    Window layers = window_d(item.d, ONE), columns = window_w(item.w, ONE);
    int h = item.h;
    do {
        Real total = sum(item, layers, window_h(h, ONE), columns);
        dst_store_run(item, item.d, h, item.w, Bits[1](encode(divide(total, Real(p.divisor)))));
    } while (++h < item.stop);
}
