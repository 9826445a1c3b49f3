{# Max pooling of 8-byte elements, or with cells that hold nothing. #}
{% block kernels %}
{% do on_grid("plain_maximum",
    [reads("src"), reads("src_index", buffer=true), TABLE, writes("dst"), writes("dst_index")],
    [INDEX_FIELDS, "int nodata_low nodata_high"], ["int TYPE TAPS_H TAPS_W", "bool MASKED INDICES CARRIES"]) %}
{% endblock %}
{% from "lib/taps.glsl" import each_tap %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}
{% include "lib/table.glsl" %}
{% include "lib/pointwise.glsl" %}
{% include "lib/nodata.glsl" %}
{% include "lib/best.glsl" %}

// A window that holds nothing gives `nodata`. If it is not MASKED, that is the type's lowest value.
Best reduce(Item item, Window layers, Window rows, Window columns) {
    Best best = Best(nodata(), Int(index_of(layers.first, rows.first, columns.first)), Mask(false));
    int z = 0;
    do {
        int d = tap_position(layers, z, p.step.d);
        {% call each_tap("y", "h") %}
            int h = tap_position(rows, y, p.step.h);
            {% call each_tap("x", "w") %}
                int w = tap_position(columns, x, p.step.w);
                Word value = load_whole(src, SRC, src_at(item, d, h, w));
                Int index = Int(index_of(d, h, w));
                if (CARRIES) index = src_index_read(item, d, h, w);
                bool is_live = (live(layers, z) & live(rows, y) & live(columns, x)) != 0;
                best = better(best, value, index, both(Mask(is_live), negated(is_nodata(value))));
            {% endcall %}
        {% endcall %}
    } while (TABLE_D && ++z < p.taps.d);
    return best;
}

void run(Item item) {
    Window layers = window_d(item.d, 0), columns = window_w(item.w, 0);
    int h = item.h;
    do {
        Best best = reduce(item, layers, window_h(h, 0), columns);
        store_whole(dst, dst_at(item, item.d, h, item.w), best.value);
        if (INDICES) dst_index_store(dst_index_at(item, item.d, h, item.w), Bits(best.index));
    } while (++h < item.stop);
}
