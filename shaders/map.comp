{# Slices, pads, casts, pointwise steps and reductions with no pooling or resampling beside them. #}
{% block kernels %}
{% do on_grid("map", [reads("src"), writes("dst")], forms="fused") %}
{% do on_grid("map_cluster", [reads("src"), writes("dst")], forms="fused", in_clusters=true) %}
{% endblock %}
{% from "lib/runs.glsl" import store_run with context %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}
{{ store_run("dst", "COLUMNS") }}

void run(Item item) {
    Bits values[COLUMNS];
    unrolled(c, COLUMNS) values[c] = Bits(0);
    int h = item.h;
    do dst_store_run(item, item.d, h, item.w, values); while (++h < item.stop);
}
