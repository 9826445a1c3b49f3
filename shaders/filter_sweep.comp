{# Interpolation that enlarges H. Each input row is filtered along W and D once, and kept for all
   the output rows that read it. #}
{% from "lib/runs.glsl" import store_run %}
{% include "lib/kernel.glsl" %}
{% include "lib/site.glsl" %}
{% include "lib/table.glsl" %}
{% include "lib/real.glsl" %}
{{ store_run("dst", "COLUMNS", variant) }}

struct Tap { int position; float weight; };
Tap across[COLUMNS * TAPS_W], through[TAPS_D];
Real ring[TAPS_H * COLUMNS];

float weight_of(Window window, int tap) {
    return tap < 2 ? uintBitsToFloat(window.head[tap & 1]) : weight(window, tap);
}

Tap tap_of(Window window, int tap, int step, int size) {
    return Tap(clamp(window.first + tap * step, 0, size - 1), weight_of(window, tap));
}

Real filter_row(Site site, int d, int h, int c) {
    precise Real row = Real(0);
    unrolled(x, TAPS_W) {
        Tap tap = across[c * TAPS_W + x];
        row += decode(src_load(src_at(site, d, h, tap.position))) * tap.weight;
    }
    return row;
}

void advance(Site site, int row) {
    int h = clamp(row, 0, p.src_size.h - 1);
    unrolled(i, (TAPS_H - 1) * COLUMNS) ring[i] = ring[i + COLUMNS];
    unrolled(c, COLUMNS) {
        precise Real sheet = Real(0);
        unrolled(z, TAPS_D) {
            sheet += filter_row(site, through[z].position, h, c) * through[z].weight;
        }
        ring[(TAPS_H - 1) * COLUMNS + c] = sheet;
    }
}

void write_row(Site site, int h, Window rows) {
    Bits values[COLUMNS];
    unrolled(c, COLUMNS) {
        precise Real total = Real(0);
        unrolled(y, TAPS_H) total += ring[y * COLUMNS + c] * weight_of(rows, y);
        values[c] = encode(total);
    }
    dst_store_run(site, site.d, h, site.w, values);
}

void run(Site site) {
    unrolled(c, COLUMNS) {
        Window columns = window_w(min(site.w + c, p.dst_size.w - 1), ONE);
        unrolled(x, TAPS_W) across[c * TAPS_W + x] = tap_of(columns, x, p.step.w, p.src_size.w);
    }
    Window slabs = window_d(site.d, ONE);
    unrolled(z, TAPS_D) through[z] = tap_of(slabs, z, p.step.d, p.src_size.d);

    int h = site.h, next = window_h(h, ONE).first, primed = next + TAPS_H - 1;
    do advance(site, next); while (++next < primed);
    do {
        advance(site, next++);
        Window rows;  // For this kernel, `count` holds how far the next row's window moves on.
        do {
            rows = window_h(h, ONE);
            write_row(site, h, rows);
        } while (++h < site.stop && rows.count == 0);
    } while (h < site.stop);
}
