{# Pooling over wide windows of one channel, read four taps at a time. A run is a window's row, or
   all its rows where they are whole and so follow each other in memory. Sums keep pool.comp's order. #}
{% block kernels %}
{% set plain, runs = [reads("src", buffer=true), TABLE, writes("dst", buffer=true)], "int quads run_rows" %}
{% do on_grid("average_runs", plain, [runs, "float divisor"], lanes=[1], reducer="average") %}
{% do on_grid("maximum_runs", plain, [runs], lanes=[1], reducer="maximum") %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}
{% include "lib/table.glsl" %}
{% include "lib/average.glsl" if reducer == "average" else "lib/maximum.glsl" %}

Partial add_run(Partial layer, int start, int length, int width) {
    Partial row = NOTHING;
    int quad = 0, last = start + max(length - 1, 0) >> 2, number = -(start & 3), row_end = width;
    do {
        unrolled(q, 2) {
            uvec4 bits = src_load4(min((start >> 2) + quad + q, last), 0);
            unrolled(i, 4) {
                Partial value = mix(NOTHING, tap(bits[i], 0, 0, 0), uint(number++) < length);
                if (SELECTS) {
                    layer = merge(layer, value);
                } else {
                    row = merge(row, value);
                    bool ends = number == row_end;
                    layer = merge(layer, mix(NOTHING, row, ends));
                    row = mix(row, NOTHING, ends);
                    row_end += ends ? width : 0;
                }
            }
        }
    } while ((quad += 2) < p.quads);
    return layer;
}

void run(Item item) {
    Window layers = window_d(item.d, ONE), columns = window_w(item.w, ONE);
    int h = item.h;
    do {
        Window rows = window_h(h, ONE);
        Partial total = NOTHING;
        int z = 0;
        do {
            Partial layer = NOTHING;
            int y = 0;
            do {
                int start = src_at(item, tap_position(layers, z, 1), tap_position(rows, y, 1), columns.first);
                int count = z < layers.count ? clamp(rows.count - y, 0, p.run_rows) : 0;
                layer = add_run(layer, start, count * columns.count, columns.count);
            } while (TABLE_H && (y += p.run_rows) < p.taps.h);
            total = merge(total, layer);
        } while (TABLE_D && ++z < p.taps.d);
{% if reducer == "average" %}
        vec3 counts = uintBitsToFloat(uvec3(layers.head.x, rows.head.x, columns.head.x));
        Bits bits = encode(divide(total, p.divisor * counts.x * counts.y * counts.z));
{% else %}
        Bits bits = bits_of(total);
{% endif %}
        dst_store(dst_at(item, item.d, h, item.w), bits);
    } while (++h < item.stop);
}
