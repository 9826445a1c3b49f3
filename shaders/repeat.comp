{# Nearest resampling by small whole factors. Sites are inputs: one read, many writes. #}
{% from "lib/runs.glsl" import store_run %}
{% include "lib/kernel.glsl" %}
{% include "lib/site.glsl" %}

const int COPIES = COLUMNS * FACTOR_W;
{{ store_run("dst", "COPIES", variant) }}

void run(Site site) {
    int h = site.h;
    do {
        Bits values[COPIES];
        unrolled(c, COLUMNS) {
            Bits bits = src_load(src_at(site, site.d, h, min(site.w + c, p.src_size.w - 1)));
            unrolled(x, FACTOR_W) values[c * FACTOR_W + x] = bits;
        }
        unrolled(z, FACTOR_D) unrolled(y, FACTOR_H) {
            dst_store_run(site, site.d * FACTOR_D + z, h * FACTOR_H + y, site.w * FACTOR_W, values);
        }
    } while (++h < site.stop);
}
