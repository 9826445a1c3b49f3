{# Each output copies the input that `picks` names, or is zero: unpooling's second half, and its
   backward pass. A plane too large to bind comes in parts, and each later one RESUMES. #}
{% block kernels %}
{% do on_grid("take", [reads("src"), reads("picks", "dst", buffer=true), writes("dst")],
    fields=["Size plane origin"], constants=["bool RESUMES"]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}
{% include "lib/words.glsl" %}

void run(Item item) {
    int h = item.h;
    do {
        Word found = Word(Bits(0), Bits(0));
{% if not variant.dst_image_bits %}
        if (RESUMES) found = load_whole(dst, DST, dst_at(item, item.d, h, item.w));
{% endif %}
        Int picks = picks_read(item, item.d, h, item.w);
        unrolled(lane, LANES) {
            Size at;
            if (locate(lane_of(picks, lane), p.src_size, at)) {
                Word taken = load_whole(src, SRC, src_at(item, at.d, at.h, at.w));
                lane_of(found.low, lane) = lane_of(taken.low, lane);
                lane_of(found.high, lane) = lane_of(taken.high, lane);
            }
        }
        store_whole(dst, dst_at(item, item.d, h, item.w), found);
    } while (++h < item.stop);
}
