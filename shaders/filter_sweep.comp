{# Interpolation that enlarges H. Each input row is filtered along W and D once, and kept for all
   the output rows that read it. #}
{% block kernels %}
{% do on_grid("filter_sweep", [reads("src"), TABLE, writes("dst")],
    constants=["int TAPS_D TAPS_H TAPS_W"], forms=ALL_FORMS) %}
{% endblock %}
{% from "lib/runs.glsl" import store_run with context %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}
{{ store_run("dst", "COLUMNS") }}
{% include "lib/table.glsl" %}
{% include "lib/real.glsl" %}

struct Tap { int position; float weight; };
Tap across[COLUMNS * TAPS_W], through[TAPS_D];
Real ring[TAPS_H * COLUMNS];

float weight_of(Window window, int tap) {
    return tap < 2 ? uintBitsToFloat(window.head[tap & 1]) : weight(window, tap);
}

Tap tap_of(Window window, int tap, int step, int size) {
    return Tap(clamp(window.first + tap * step, 0, size - 1), weight_of(window, tap));
}

Real filter_row(Item item, int d, int h, int c) {
    precise Real row = Real(0);
    unrolled(x, TAPS_W) {
        Tap tap = across[c * TAPS_W + x];
        row += as_real(src_read(item, d, h, tap.position)) * tap.weight;
    }
    return row;
}

void advance(Item item, int row) {
    int h = clamp(row, 0, p.src_size.h - 1);
    unrolled(i, (TAPS_H - 1) * COLUMNS) ring[i] = ring[i + COLUMNS];
    unrolled(c, COLUMNS) {
        precise Real sheet = Real(0);
        unrolled(z, TAPS_D) {
            sheet += filter_row(item, through[z].position, h, c) * through[z].weight;
        }
        ring[(TAPS_H - 1) * COLUMNS + c] = sheet;
    }
}

void write_row(Item item, int h, Window rows) {
    Bits values[COLUMNS];
    unrolled(c, COLUMNS) {
        precise Real total = Real(0);
        unrolled(y, TAPS_H) total += ring[y * COLUMNS + c] * weight_of(rows, y);
        values[c] = encode(total);
    }
    dst_store_run(item, item.d, h, item.w, values);
}

void run(Item item) {
    unrolled(c, COLUMNS) {
        Window columns = window_w(min(item.w + c, p.dst_size.w - 1), ONE);
        unrolled(x, TAPS_W) across[c * TAPS_W + x] = tap_of(columns, x, p.step.w, p.src_size.w);
    }
    Window layers = window_d(item.d, ONE);
    unrolled(z, TAPS_D) through[z] = tap_of(layers, z, p.step.d, p.src_size.d);

    int h = item.h, next = window_h(h, ONE).first, primed = next + TAPS_H - 1;
    do advance(item, next); while (++next < primed);
    do {
        advance(item, next++);
        Window rows;  // For this kernel, `count` holds how far the next row's window moves on.
        do {
            rows = window_h(h, ONE);
            write_row(item, h, rows);
        } while (++h < item.stop && rows.count == 0);
    } while (h < item.stop);
}
