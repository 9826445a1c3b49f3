{# A slice or a pad of a planar tensor that keeps runs of its rows. An invocation stores one aligned quad
   of a row. Where that quad's elements are neighbours in the input too, they move as bytes. #}
{% block kernels %}
{% do on_grid("move_rows", [reads("src", buffer=true), writes("dst", buffer=true)],
    forms="fused", lanes=[1]) %}
{% endblock %}
{% from "lib/runs.glsl" import store_run with context %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}
{% include "lib/straddled.glsl" %}
{{ store_run("dst", "COLUMNS") }}

const int GRAIN = 16 / RESULT_BYTES;

// Returns sixteen bytes from anywhere in the input, out of the quads that hold the first and last.
uvec4 bytes_from(int element) {
    int quad = p.input0_base + element / GRAIN, byte = element % GRAIN * RESULT_BYTES;
    return straddled(input0_quads(quad), input0_quads(quad + min(byte, 1)), byte);
}

void move_quad(Position at) {
    int row = result_at(at) - at.w;
    at.w = at.w * GRAIN - row % GRAIN;
    Position last = at;
    last.w += GRAIN - 1;
    int first = input0_at(at);
    if (at.w >= 0 && last.w < p.dst_size.w && input0_at(last) - first == GRAIN - 1) {
        result_quads(p.result_base + (row + at.w) / GRAIN) = bytes_from(first);
        return;
    }
    int stop = min(last.w + 1, p.dst_size.w);
    for (at.w = max(at.w, 0); at.w < stop; at.w++) result_store1(row + at.w, input0_element(at, 0), 0);
}

void run(Item item) {
    int h = item.h;
    do move_quad(position_of(item.d, h, item.w)); while (++h < item.stop);
}
