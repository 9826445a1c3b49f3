{# A weighted sum over any windows: every resampling mode, and every linear backward pass. #}
{% include "lib/kernel.glsl" %}
{% include "lib/site.glsl" %}
{% include "lib/table.glsl" %}
{% include "lib/real.glsl" %}

// Sums go along W, then D, then H, as in filter_sweep.comp, so that both give the same bits.
Real sum(Site site, Window slabs, Window rows, Window columns) {
    precise Real total = Real(0);
    int y = 0;
    do {
        precise Real sheet = Real(0);
        int z = 0, h = clamp(tap_position(rows, y, p.step.h), 0, p.src_size.h - 1);
        do {
            precise Real row = Real(0);
            int x = 0, d = clamp(tap_position(slabs, z, p.step.d), 0, p.src_size.d - 1);
            do {
                int w = clamp(tap_position(columns, x, p.step.w), 0, p.src_size.w - 1);
                uint mask = live(slabs, z) & live(rows, y) & live(columns, x);
                Real value = decode(src_load(src_at(site, d, h, w)) & mask);
                row += value * (TABLE_W ? weight(columns, x) : 1.0);
            } while (TABLE_W && ++x < p.taps.w);
            sheet += row * (TABLE_D ? weight(slabs, z) : 1.0);
        } while (TABLE_D && ++z < p.taps.d);
        total += sheet * (TABLE_H ? weight(rows, y) : 1.0);
    } while (TABLE_H && ++y < p.taps.h);
    return total;
}

void run(Site site) {
    Window slabs = window_d(site.d, ONE), columns = window_w(site.w, ONE);
    int h = site.h;
    do {
        Real total = sum(site, slabs, window_h(h, ONE), columns);
        dst_store(dst_at(site, site.d, h, site.w), encode(divide(total, p.divisor)));
    } while (++h < site.stop);
}
