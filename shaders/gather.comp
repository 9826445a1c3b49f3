{# Nearest resampling at any scale: each output copies the input that the table names. #}
{% from "lib/runs.glsl" import store_run %}
{% include "lib/kernel.glsl" %}
{% include "lib/site.glsl" %}
{% include "lib/table.glsl" %}
{{ store_run("dst", "COLUMNS", variant) }}

void run(Site site) {
    int columns[COLUMNS];
    unrolled(c, COLUMNS) columns[c] = window_w(min(site.w + c, p.dst_size.w - 1), 0).first;
    int d = window_d(site.d, 0).first, h = site.h;
    do {
        int row = window_h(h, 0).first;
        Bits values[COLUMNS];
        unrolled(c, COLUMNS) values[c] = src_load(src_at(site, d, row, columns[c]));
        dst_store_run(site, site.d, h, site.w, values);
    } while (++h < site.stop);
}
