{# Each input of a max pooling sums the gradients of the windows that hold it and chose it. #}
{% block kernels %}
{% do on_grid("max_backward", [reads("src"), reads("src_index"), TABLE, writes("dst")],
    fields=[INDEX_FIELDS], forms="direct staged") %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}
{% include "lib/table.glsl" %}
{% include "lib/real.glsl" %}

Real sum(Item item, Window slabs, Window rows, Window columns) {
    Int owner = Int(index_of(int(slabs.head.x), int(rows.head.x), int(columns.head.x)));
    precise Real total = Real(0);
    int z = 0;
    do {
        int y = 0, d = tap_position(slabs, z, p.step.d);
        do {
            int x = 0, h = tap_position(rows, y, p.step.h);
            do {
                int w = tap_position(columns, x, p.step.w);
                Mask chosen = same(src_index_read(item, d, h, w), owner);
                uint mask = live(slabs, z) & live(rows, y) & live(columns, x);
                total += as_real(mix(Bits(0), src_load(src_at(item, d, h, w)) & mask, chosen));
            } while (TABLE_W && ++x < p.taps.w);
        } while (TABLE_H && ++y < p.taps.h);
    } while (TABLE_D && ++z < p.taps.d);
    return total;
}

void run(Item item) {
    Window slabs = window_d(item.d, item.d), columns = window_w(item.w, item.w);
    int h = item.h;
    do {
        Real total = sum(item, slabs, window_h(h, h), columns);
        dst_store(dst_at(item, item.d, h, item.w), encode(total));
    } while (++h < item.stop);
}
