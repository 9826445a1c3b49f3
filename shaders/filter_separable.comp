{# A filter along W and then H, in one dispatch. A block's input comes through shared memory `chunk`
   rows at a time, and only what the pass across makes of them stays, in a ring of rows. A workgroup
   takes a `stack` of blocks downwards, so that it filters a row once. Sums keep filter.comp's order. #}
{% block kernels %}
{% do on_grid("filter_separable", [reads("src"), TABLE, writes("dst")],
    ["float divisor", "int chunk stack"], forms="staged staged_fused") %}
{% endblock %}
{% from "lib/runs.glsl" import store_run with context %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}
{{ store_run("dst", "1") }}
{% include "lib/table.glsl" %}
{% include "lib/real.glsl" %}

const int TOGETHER = 2;  // This many rows share the loads of their weights.
int ring, first_row, lap;  // `lap` is the row that the ring's first slot has, or had a lap ago.

int between_at(Item item, int h) {
    int span = p.block.h >> 16, slot = h - lap - (h - lap < span ? 0 : span);
    int row = (item.outer - corner[0]) * span + slot;
    return ring + (row * size[3] + item.w - corner[3]) * size[4] + item.inner - corner[4];
}

void filter_across(Item item) {
    Window columns = window_w(item.w, ONE);
    precise Real sums[TOGETHER];
    unrolled(r, TOGETHER) sums[r] = 0;
    int x = 0;
    do {
        int w = clamp(tap_position(columns, x, p.step.w), 0, p.src_size.w - 1);
        float share = TABLE_W ? weight(columns, x) : 1.0;
        unrolled(r, TOGETHER) {
            int h = min(item.h + r, item.stop - 1);
            sums[r] += as_real(src_read(item, item.d, h, w) & live(columns, x)) * share;
        }
    } while (TABLE_W && ++x < p.taps.w);
    unrolled(r, TOGETHER) if (item.h + r < item.stop) {
        word_at(between_at(item, item.h + r)) = floatBitsToUint(sums[r]);
    }
}

void first_pass(int base) {
    int span = p.block.h >> 16, from[5] = corner, part[5] = size;
    int row = clamp(first_inputs().h, 0, p.src_size.h - span);
    // At least one row is loaded, for the barrier that comes with it.
    int kept = is_stacked && row >= first_row ? clamp(first_row + span - row, 0, span - 1) : 0;
    first_row = row, lap = row - row % span;
    if (!is_stacked) ring = base;  // The first block is the tallest.
    for (int top = kept; top < span; top += p.chunk) {
        load_sources(top, p.chunk, ring + (size[0] * span * size[3] * size[4] + 15 & ~15));
        from[2] = src_box.corner[2], part[2] = src_box.size[2];
        for (int number = LOCAL; number < items_in(part, TOGETHER, 1); number += WORKGROUP) {
            filter_across(item_in(from, part, number, TOGETHER, 1));
        }
        barrier();
    }
}

void run(Item item) {
    int h = item.h;
    do {
        Window rows = window_h(h, ONE);
        precise Real total = 0;
        int y = 0;
        do {
            int row = clamp(tap_position(rows, y, p.step.h), 0, p.src_size.h - 1);
            Real value = as_real(word_at(between_at(item, row)) & live(rows, y));
            total += value * (TABLE_H ? weight(rows, y) : 1.0);
        } while (TABLE_H && ++y < p.taps.h);
        dst_store_run(item, item.d, h, item.w, Bits[1](encode(divide(total, p.divisor))));
    } while (++h < item.stop);
}
