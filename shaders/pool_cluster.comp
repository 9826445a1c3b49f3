{# Pooling over large windows on a GPU. A cluster's members take a window's taps in turn, so that
   neighbours read neighbouring addresses, and then join what they found. #}
{% block kernels %}
{% set plain = [reads("src"), TABLE, writes("dst")] %}
{% do on_grid("average_cluster", plain, ["float divisor"], [], ALL_FORMS,
    in_clusters=true, reducer="average") %}
{% do on_grid("maximum_cluster", plain, [], [], ALL_FORMS, "key",
    in_clusters=true, reducer="maximum") %}
{% do on_grid("argmax_cluster",
    [reads("src"), reads("src_index", buffer=true), TABLE, writes("dst"), writes("dst_index")],
    [INDEX_FIELDS], ["bool CARRIES"], "direct staged", "key", in_clusters=true, reducer="argmax") %}
{% endblock %}
{% from "lib/runs.glsl" import store_run with context %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}
{{ store_run("dst", "1") }}
{% include "lib/table.glsl" %}
{% include "lib/average.glsl" if reducer == "average" else "lib/maximum.glsl" %}

// A member's share of a window. Members' taps interleave, so a maximum keeps its tap's place in that order.
struct Share { Partial partial; Int number; };

Share read(Item item, Window layers, Window rows, Window columns, int number) {
    int z = number, x = next_small_digit(z, p.taps.w), y = z;
    if (DEEP) y = next_small_digit(z, p.taps.h);
    else z = 0;
    int d = tap_position(layers, z, 1), h = tap_position(rows, y, 1), w = tap_position(columns, x, 1);
    uint mask = live(layers, z) & live(rows, y) & live(columns, x);
    Bits bits = src_read(item, d, h, w);
    Partial partial = tap(SELECTS ? bits : bits & mask, d, h, w);
{% if reducer == "argmax" %}
    if (CARRIES) partial.index = src_index_read(item, d, h, w);
{% endif %}
    return Share(partial, Int((d - layers.first << 8 | h - rows.first) << 8 | w - columns.first));
}

{% if reducer == "average" %}
Share join(Share a, Share b) { return Share(merge(a.partial, b.partial), Int(0)); }

Share partners(Share own, int distance) {
    return Share(uintBitsToFloat(partners(floatBitsToUint(own.partial), distance)), Int(0));
}
{% else %}
{% if reducer == "argmax" %}
#define order(share) (share).partial.index
{% else %}
#define order(share) (share).number
{% endif %}

Share join(Share a, Share b) {
    Mask swaps = above(order(a), order(b));
    Mask b_beats_a = displaces(key(b.partial), key(a.partial));
    Mask a_beats_b = displaces(key(a.partial), key(b.partial));
    Mask wins = mix(b_beats_a, negated(a_beats_b), swaps);
    key(a.partial) = mix(key(a.partial), key(b.partial), wins), order(a) = mix(order(a), order(b), wins);
    return a;
}

Share partners(Share own, int distance) {
    key(own.partial) = Int(partners(Bits(key(own.partial)), distance));
    order(own) = Int(partners(Bits(order(own)), distance));
    return own;
}
{% endif %}

void run(Item item) {
    Window layers = window_d(item.d, ONE), rows = window_h(item.h, ONE), columns = window_w(item.w, ONE);
    Share total = read(item, layers, rows, columns, member);
    for (int done = CLUSTER; done < p.taps.d * p.taps.h * p.taps.w; done += 2 * CLUSTER) {
        unrolled(k, 2) total = join(total, read(item, layers, rows, columns, done + k * CLUSTER + member));
    }
    for (int distance = 1; distance < CLUSTER; distance *= 2) total = join(total, partners(total, distance));
    if (member > 0 || is_spare) return;
{% if reducer == "average" %}
    vec3 counts = uintBitsToFloat(uvec3(layers.head.x, rows.head.x, columns.head.x));
    Bits bits = encode(divide(total.partial, Real(p.divisor * counts.x * counts.y * counts.z)));
{% else %}
    Bits bits = bits_of(key(total.partial));
{% endif %}
{% if reducer == "argmax" %}
    dst_index_store(dst_index_at(item, item.d, item.h, item.w), Bits(total.partial.index));
{% endif %}
    dst_store_run(item, item.d, item.h, item.w, Bits[1](bits));
}
