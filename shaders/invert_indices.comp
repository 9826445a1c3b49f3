{# The first half of unpooling. Work items are inputs, and each writes its position to the output
   that its index names. The last input wins, in whatever order they run. #}
{% block kernels %}
{% do on_grid("invert_indices", [reads("src_index"), writes("dst", buffer=true)],
    fields=[INDEX_FIELDS, "Size plane origin"]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}

layout(binding = 1) buffer dst_as_picks { int picks[]; };

void run(Item item) {
    int h = item.h;
    do {
        Int indices = src_index_read(item, item.d, h, item.w);
        unrolled(lane, LANES) {
            Size at;
            if (locate(lane_of(indices, lane), p.dst_size, at)) {
                int word = p.dst_base * 4 + dst_at(item, at.d, at.h, at.w) * LANES + lane;
                atomicMax(picks[word], index_of(item.d, h, item.w));
            }
        }
    } while (++h < item.stop);
}
