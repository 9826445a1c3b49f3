{# Pooling over large windows on a GPU. A team's members take a window's taps in turn, so that
   neighbours read neighbouring addresses, and then reduce in shared memory. #}
{% block kernels %}
{% set team = "int team items" %}
{% do on_grid("average_team", [reads("src"), TABLE, writes("dst")], [team, "float divisor"], reducer="average") %}
{% do on_grid("maximum_team", [reads("src"), TABLE, writes("dst")], [team, INDEX_FIELDS], reducer="argmax") %}
{% do on_grid("argmax_team",
    [reads("src"), reads("src_index", buffer=true), TABLE, writes("dst"), writes("dst_index")],
    [team, INDEX_FIELDS], ["bool CARRIES"], reducer="argmax") %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}
{% include "lib/table.glsl" %}
{% include "lib/average.glsl" if reducer == "average" else "lib/maximum.glsl" %}

shared Partial partials[TEAMS_WORKGROUP];

Partial join(Partial a, Partial b) {
{% if reducer == "argmax" %}
    // Members' taps interleave, so the indices say which came first.
    Mask swaps = above(a.index, b.index);
    return merge(
        Partial(mix(a.key, b.key, swaps), mix(a.index, b.index, swaps)),
        Partial(mix(b.key, a.key, swaps), mix(b.index, a.index, swaps)));
{% else %}
    return merge(a, b);
{% endif %}
}

Partial read(Item item, Window slabs, Window rows, Window columns, uint number) {
    int x = next_digit(number, p.taps.w), y = next_digit(number, p.taps.h), z = int(number);
    int d = tap_position(slabs, z, 1), h = tap_position(rows, y, 1), w = tap_position(columns, x, 1);
    Bits bits = src_read(item, d, h, w);
    Partial partial = tap(SELECTS ? bits : bits & live(slabs, z) & live(rows, y) & live(columns, x), d, h, w);
{% if kernel.name == "argmax_team" %}
    if (CARRIES) partial.index = src_index_read(item, d, h, w);
{% endif %}
    return partial;
}

void run(Item item) {
    Window slabs = window_d(item.d, ONE), rows = window_h(item.h, ONE), columns = window_w(item.w, ONE);
    int local = int(gl_LocalInvocationID.x), taps = p.taps.d * p.taps.h * p.taps.w;
    Partial total = read(item, slabs, rows, columns, member);
    for (int done = p.team; done < taps; done += 2 * p.team) {
        unrolled(k, 2) total = join(total, read(item, slabs, rows, columns, done + k * p.team + member));
    }
    for (int reach = p.team >> 1; reach > 0; reach >>= 1) {
        partials[local] = total;
        barrier();
        if (member < reach) total = join(total, partials[local + reach * TEAM_STRIDE]);
        barrier();
    }
    if (member > 0 || is_spare) return;
{% if reducer == "average" %}
    vec3 counts = uintBitsToFloat(uvec3(slabs.head.x, rows.head.x, columns.head.x));
    Bits bits = encode(divide(total, Real(p.divisor * counts.x * counts.y * counts.z)));
{% else %}
    Bits bits = bits_of(total.key);
{% endif %}
{% if kernel.name == "argmax_team" %}
    dst_index_store(dst_index_at(item, item.d, item.h, item.w), Bits(total.index));
{% endif %}
    dst_store(dst_at(item, item.d, item.h, item.w), bits);
}
