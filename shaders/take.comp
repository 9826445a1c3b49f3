{# Each output copies the input that `picks` names, or is zero: unpooling's second half, and its
   backward pass. A plane too large to bind comes in parts, and each later one RESUMES. #}
{% block kernels %}
{% do on_grid("take", [reads("src"), reads("picks", "dst", buffer=true), writes("dst")],
    fields=["Size plane origin"], constants=["bool RESUMES"]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}

void run(Item item) {
    int h = item.h;
    do {
        Bits bits = Bits(0);
{% if not variant.dst_image_bits %}
        if (RESUMES) bits = dst_load(dst_at(item, item.d, h, item.w));
{% endif %}
        Int picks = picks_read(item, item.d, h, item.w);
        unrolled(lane, LANES) {
            Size at;
            if (locate(lane_of(picks, lane), p.src_size, at)) {
                lane_of(bits, lane) = lane_of(src_load(src_at(item, at.d, at.h, at.w)), lane);
            }
        }
        dst_store(dst_at(item, item.d, h, item.w), bits);
    } while (++h < item.stop);
}
