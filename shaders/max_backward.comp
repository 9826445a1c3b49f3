{# Each input of a max pooling sums the gradients of the windows that hold it and chose it. #}
{% include "lib/kernel.glsl" %}
{% include "lib/site.glsl" %}
{% include "lib/table.glsl" %}
{% include "lib/real.glsl" %}

Real sum(Site site, Window slabs, Window rows, Window columns) {
    Int owner = Int(index_of(int(slabs.head.x), int(rows.head.x), int(columns.head.x)));
    precise Real total = Real(0);
    int z = 0;
    do {
        int y = 0, d = slabs.first + z * p.step.d;
        do {
            int x = 0, h = rows.first + y * p.step.h;
            do {
                int w = columns.first + x * p.step.w;
                Mask chosen = same(src_index_read(site, d, h, w), owner);
                total += decode(mix(Bits(0), src_load(src_at(site, d, h, w)), chosen));
            } while (TABLE_W && ++x < columns.count);
        } while (TABLE_H && ++y < rows.count);
    } while (TABLE_D && ++z < slabs.count);
    return total;
}

void run(Site site) {
    Window slabs = window_d(site.d, site.d), columns = window_w(site.w, site.w);
    int h = site.h;
    do {
        Window rows = window_h(h, h);
        Bits bits = encode(sum(site, slabs, rows, columns));
        bool empty = min(min(slabs.count, rows.count), columns.count) == 0;
        dst_store(dst_at(site, site.d, h, site.w), bits & (empty ? 0u : ~0u));
    } while (++h < site.stop);
}
