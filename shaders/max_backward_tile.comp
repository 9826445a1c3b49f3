{# max_backward.comp for small, dense windows in a plane. A work item's row is STRIDE_H rows of the
   result, and each window over them is read once. `start` is the window at the first cell, which is
   PHASE_W and `phase_h` into its stride. #}
{% block kernels %}
{% do on_grid("max_backward_tile", [reads("src"), reads("src_index"), writes("dst")],
    [INDEX_FIELDS, "Size start", "int phase_h"], ["int KERNEL_H KERNEL_W STRIDE_H STRIDE_W PHASE_W"]) %}
{% endblock %}
{% from "lib/runs.glsl" import store_run with context %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}
{% include "lib/real.glsl" %}
{{ store_run("dst", "COLUMNS") }}

const int ABOVE = (KERNEL_H - 1) / STRIDE_H, LEFT = (KERNEL_W - 1 - PHASE_W) / STRIDE_W;
const int ACROSS = LEFT + (COLUMNS - 1 + PHASE_W) / STRIDE_W + 1;

void run(Item item) {
    int band = item.h;
    do {
        int top = band * STRIDE_H - p.phase_h, corner = index_of(0, top, item.w);
        precise Real sums[STRIDE_H * COLUMNS];
        unrolled(i, STRIDE_H * COLUMNS) sums[i] = Real(0);
        unrolled(y, ABOVE + 1) unrolled(x, ACROSS) {
            ivec2 window = ivec2(p.start.w + item.w / STRIDE_W + x - LEFT, p.start.h + band + y - ABOVE);
            ivec2 at = clamp(window, ivec2(0), ivec2(p.src_size.w, p.src_size.h) - 1);
            Bits gradient = src_load(src_at(item, 0, at.y, at.x)) & (at == window ? ~0u : 0u);
            Bits offset = Bits(src_index_read(item, 0, at.y, at.x)) - uint(corner);
            unrolled(r, STRIDE_H) unrolled(c, COLUMNS) {
                int down = r + (ABOVE - y) * STRIDE_H, across = c + PHASE_W + (LEFT - x) * STRIDE_W;
                if (down < KERNEL_H && uint(across) < KERNEL_W) {
                    Mask chosen = same(offset, Bits(r * p.index_pitch_h + c));
                    sums[r * COLUMNS + c] += mix(Real(0), decode(gradient), chosen);
                }
            }
        }
        unrolled(r, STRIDE_H) if (uint(top + r) < p.dst_size.h) {
            Bits values[COLUMNS];
            unrolled(c, COLUMNS) values[c] = encode(sums[r * COLUMNS + c]);
            dst_store_run(item, 0, top + r, item.w, values);
        }
    } while (++band < item.stop);
}
