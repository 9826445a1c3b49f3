{# Unpooling's first half. Sites are inputs, and each claims the output that its index names. The
   last input wins, in whatever order they run. #}
{% include "lib/kernel.glsl" %}
{% include "lib/site.glsl" %}

layout(binding = 1) buffer dst_as_claims { int claims[]; };

void run(Site site) {
    int h = site.h;
    do {
        Int indices = src_index_read(site, site.d, h, site.w);
        unrolled(lane, LANES) {
            Size at;
            if (locate(lane_of(indices, lane), p.dst_size, at)) {
                int word = p.dst_base * 4 + dst_at(site, at.d, at.h, at.w) * LANES + lane;
                atomicMax(claims[word], index_of(site.d, h, site.w));
            }
        }
    } while (++h < site.stop);
}
