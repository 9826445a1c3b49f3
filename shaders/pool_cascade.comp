{# Maxima of a few taps that are far apart along rows of one channel, as in a step of a cascade. An
   invocation does four neighbouring columns, whose taps are neighbours too. #}
{% block kernels %}
{% do on_grid("maximum_cascade", [reads("src", buffer=true), writes("dst", buffer=true)],
    ["int start dilation last"], ["int TAPS"], lanes=[1], reducer="maximum") %}
{% endblock %}
{% from "lib/runs.glsl" import store_run with context %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}
{% include "lib/maximum.glsl" %}
{% include "lib/unaligned.glsl" %}
{{ store_run("dst", "4") }}

void run(Item item) {
    int h = item.h;
    do {
        Partial best[4] = Partial[4](NOTHING, NOTHING, NOTHING, NOTHING);
        unrolled(k, TAPS) {
            int left = item.w + p.start + k * p.dilation, at = src_at(item, item.d, h, left);
            uvec4 bits = shifted(element_quad(at), element_quad(at + 3), at);
            unrolled(c, 4) {
                bool is_inside = uint(left + c) < p.src_size.w;
                best[c] = merge(best[c], mix(NOTHING, key_of(bits[c]), is_inside));
            }
        }
        Bits values[4];
        unrolled(c, 4) values[c] = bits_of(best[c]);
        dst_store_run(item, item.d, h, item.w, values);
    } while (++h < item.stop);
}
