{# max_backward.comp for small, dense windows in a plane. A work item takes STRIDE_H rows at a time,
   and reads each window over them once. `start` is the window at the first cell, which is PHASE_H
   and PHASE_W into its stride. #}
{% block kernels %}
{% do on_grid("max_backward_tile", [reads("src"), reads("src_index"), writes("dst")],
    [INDEX_FIELDS, "Size start"], ["int KERNEL_H KERNEL_W STRIDE_H STRIDE_W PHASE_H PHASE_W"],
    "direct staged") %}
{% endblock %}
{% from "lib/runs.glsl" import store_run with context %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}
{% include "lib/real.glsl" %}
{{ store_run("dst", "COLUMNS") }}

const int ABOVE = (KERNEL_H - 1 - PHASE_H) / STRIDE_H, LEFT = (KERNEL_W - 1 - PHASE_W) / STRIDE_W;
const int DOWN = ABOVE + (STRIDE_H - 1 + PHASE_H) / STRIDE_H + 1;
const int ACROSS = LEFT + (COLUMNS - 1 + PHASE_W) / STRIDE_W + 1;

Size first_window(int h, int w) {
    return Size(0, p.start.h + h / STRIDE_H - ABOVE, p.start.w + w / STRIDE_W - LEFT);
}
{% if kernel.holds %}
Size first_inputs() { return first_window(corner[2], corner[3]); }
{% endif %}

void run(Item item) {
    int top = item.h;
    do {
        Size first = first_window(top, item.w);
        precise Real sums[STRIDE_H * COLUMNS];
        unrolled(i, STRIDE_H * COLUMNS) sums[i] = Real(0);
        unrolled(y, DOWN) unrolled(x, ACROSS) {
            ivec2 window = ivec2(first.w + x, first.h + y);
            ivec2 at = clamp(window, ivec2(0), ivec2(p.src_size.w, p.src_size.h) - 1);
            Bits gradient = src_read(item, 0, at.y, at.x) & (at == window ? ~0u : 0u);
            Bits offset = Bits(src_index_read(item, 0, at.y, at.x)) - uint(index_of(0, top, item.w));
            unrolled(r, STRIDE_H) unrolled(c, COLUMNS) {
                int down = r + PHASE_H + (ABOVE - y) * STRIDE_H, across = c + PHASE_W + (LEFT - x) * STRIDE_W;
                if (uint(down) < KERNEL_H && uint(across) < KERNEL_W) {
                    Mask chosen = same(offset, Bits(r * p.index_pitch_h + c));
                    sums[r * COLUMNS + c] += mix(Real(0), as_real(gradient), chosen);
                }
            }
        }
        unrolled(r, STRIDE_H) if (r == 0 || top + r < item.stop) {
            Bits values[COLUMNS];
            unrolled(c, COLUMNS) values[c] = encode(sums[r * COLUMNS + c]);
            dst_store_run(item, 0, top + r, item.w, values);
        }
    } while ((top += STRIDE_H) < item.stop);
}
