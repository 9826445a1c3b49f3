{# Nearest resampling by small whole factors. Work items are inputs: one read, many writes. #}
{% block kernels %}
{% do on_grid("repeat", [reads("src"), writes("dst")],
    constants=["int FACTOR_D FACTOR_H FACTOR_W"], forms="direct fused") %}
{% endblock %}
{% from "lib/runs.glsl" import store_run with context %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}

const int COPIES = COLUMNS * FACTOR_W;
{{ store_run("dst", "COPIES") }}

void run(Item item) {
    int h = item.h;
    do {
        Bits values[COPIES];
        unrolled(c, COLUMNS) {
            Bits bits = src_read(item, item.d, h, min(item.w + c, p.src_size.w - 1));
            unrolled(x, FACTOR_W) values[c * FACTOR_W + x] = bits;
        }
        unrolled(z, FACTOR_D) unrolled(y, FACTOR_H) {
            dst_store_run(item, item.d * FACTOR_D + z, h * FACTOR_H + y, item.w * FACTOR_W, values);
        }
    } while (++h < item.stop);
}
