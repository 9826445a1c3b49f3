{# Nearest resampling at any scale: each output copies the input that the table names. #}
{% block kernels %}
{% do on_grid("gather", [reads("src"), TABLE, writes("dst")], forms=ALL_FORMS, holds="bits") %}
{% endblock %}
{% from "lib/runs.glsl" import store_run with context %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}
{{ store_run("dst", "COLUMNS") }}
{% include "lib/table.glsl" %}

void run(Item item) {
    int columns[COLUMNS];
    unrolled(c, COLUMNS) columns[c] = window_w(min(item.w + c, p.dst_size.w - 1), 0).first;
    int d = window_d(item.d, 0).first, h = item.h;
    do {
        int row = window_h(h, 0).first;
        Bits values[COLUMNS];
        unrolled(c, COLUMNS) values[c] = src_read(item, d, row, columns[c]);
        dst_store_run(item, item.d, h, item.w, values);
    } while (++h < item.stop);
}
