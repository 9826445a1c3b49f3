{# Each input of a max pooling sums the gradients of the windows that hold it and chose it. #}
{% block kernels %}
{% do on_grid("max_backward", [reads("src"), reads("src_index"), TABLE, writes("dst")],
    fields=[INDEX_FIELDS], forms="direct staged", precision="single") %}
{% do on_grid("max_backward_double", [reads("src"), reads("src_index"), TABLE, writes("dst")],
    fields=[INDEX_FIELDS], precision="double") %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}
{% include "lib/table.glsl" %}
{% include "lib/numbers.glsl" %}

Number sum(Item item, Window layers, Window rows, Window columns) {
    Int owner = Int(index_of(int(layers.head.x), int(rows.head.x), int(columns.head.x)));
    Number total = NOUGHT;
    int z = 0;
    do {
        int y = 0, d = tap_position(layers, z, p.step.d);
        do {
            int x = 0, h = tap_position(rows, y, p.step.h);
            do {
                int w = tap_position(columns, x, p.step.w);
                Mask chosen = same(src_index_read(item, d, h, w), owner);
                uint mask = live(layers, z) & live(rows, y) & live(columns, x);
{% if precision == "double" %}
                Word term = load_whole(src, SRC, src_at(item, d, h, w));
                total = plus(total, choose(both(chosen, Mask(mask != 0)), term, ZERO));
{% else %}
                total = plus(total, as_real(mix(Bits(0), src_load(src_at(item, d, h, w)) & mask, chosen)));
{% endif %}
            } while (TABLE_W && ++x < p.taps.w);
        } while (TABLE_H && ++y < p.taps.h);
    } while (TABLE_D && ++z < p.taps.d);
    return total;
}

void run(Item item) {
    Window layers = window_d(item.d, item.d), columns = window_w(item.w, item.w);
    int h = item.h;
    do {
        Number total = sum(item, layers, window_h(h, h), columns);
{% if precision == "double" %}
        store_whole(dst, dst_at(item, item.d, h, item.w), total);
{% else %}
        dst_store(dst_at(item, item.d, h, item.w), encode(total));
{% endif %}
    } while (++h < item.stop);
}
