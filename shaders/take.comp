{# Each output copies the input that `picks` names, or is zero: unpooling's second half, and its
   backward pass. A plane too large to bind comes in parts, and each later one RESUMES. #}
{% include "lib/kernel.glsl" %}
{% include "lib/site.glsl" %}

void run(Site site) {
    int h = site.h;
    do {
        Bits bits = Bits(0);
{% if not variant.dst_image_bits %}
        if (RESUMES) bits = dst_load(dst_at(site, site.d, h, site.w));
{% endif %}
        Int picks = picks_read(site, site.d, h, site.w);
        unrolled(lane, LANES) {
            Size at;
            if (locate(lane_of(picks, lane), p.src_size, at)) {
                lane_of(bits, lane) = lane_of(src_load(src_at(site, at.d, at.h, at.w)), lane);
            }
        }
        dst_store(dst_at(site, site.d, h, site.w), bits);
    } while (++h < site.stop);
}
