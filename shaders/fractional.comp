{# Fractional max pooling, whose windows each plane's random numbers place; and the gradient of
   any max pooling whose windows are too large to gather from. #}
{% block kernels %}
{% set src, dst = reads("src", buffer=true), writes("dst", buffer=true) %}
{% do on_planes("fractional", [src, reads("samples", buffer=true), dst, writes("dst_index", buffer=true)],
    ["Size plane origin whole corner window"], ["bool INDICES"], lanes=[1], reducer="argmax") %}
{% do on_planes("index_scatter", [src, reads("picks", buffer=true), reads("peaks", buffer=true), dst],
    ["Size plane origin start stride window"], ["bool ADDS"], lanes=[1]) %}
{% endblock %}
{% from "lib/scalars.glsl" import arithmetic, scalars %}
{% include "lib/kernel.glsl" %}
{% include "lib/planes.glsl" %}
{% include "lib/real.glsl" %}

{% if kernel.name == "fractional" %}
int index_of(int d, int h, int w) { return int((uint(d) * p.plane.h + h) * p.plane.w + w); }
{% include "lib/maximum.glsl" %}
{{ arithmetic() }}
{{ scalars("samples") }}

// PyTorch's arithmetic, which rounds each step to the samples' type.
int start_of(int position, float u, int axis) {
    int room = whd(p.plane)[axis] - whd(p.window)[axis], steps = whd(p.whole)[axis] - 1;
    float stride = samples_rounded(quotient(samples_rounded(float(room)), samples_rounded(float(max(steps, 1)))));
    precise float moved = samples_rounded(samples_rounded(float(position)) + u) * stride, offset = u * stride;
    int start = int(tamed(samples_rounded(moved))) - int(tamed(samples_rounded(offset)));
    return position == steps ? room : clamp(start, 0, room);
}

void invoke(uint id) {
    const int RANK = DEEP ? 3 : 2;
    Item item = item_of(id, p.dst_size);
    ivec3 start = ivec3(0), tap = ivec3(0), window = whd(p.window);
    unrolled(axis, RANK) {
        float u = samples_scalar((item.n * p.groups + item.chunk) * RANK + (DEEP ? 2 - axis : axis));
        start[axis] = start_of(item.pixel.at[axis] + whd(p.corner)[axis], tamed(u), axis);
    }
    Partial best = Partial(LOWEST, index_of(start.z, start.y, start.x));
    do {
        ivec3 at = start + tap, held = clamp(at - whd(p.origin), ivec3(0), whd(p.src_size) - 1);
        Bits bits = src_load(src_at(item.n, item.chunk, pixel_at(p.src_size, held)));
        best = merge(best, Partial(key_of(bits), index_of(at.z, at.y, at.x)));
        tap.y += int(++tap.x == window.x);
        tap.z += int(tap.y == window.y);
        tap.xy = mix(tap.xy, ivec2(0), equal(tap.xy, window.xy));
    } while (tap.z < window.z);
    dst_store(dst_at(item.n, item.chunk, item.pixel), bits_of(best.key));
    if (INDICES) dst_index_store(dst_at(item.n, item.chunk, item.pixel), Bits(best.index));
}
{% else %}
{% include "lib/scatter.glsl" %}

void invoke(uint id) {
    Item item = item_of(id, p.src_size);
    int place = src_at(item.n, item.chunk, item.pixel);
    uint index = picks_load1(place, 0);
    ivec3 at;
    at.x = next_digit(index, p.plane.w);
    at.y = next_digit(index, p.plane.h);
    at.z = int(index);
    bool is_its_own = all(lessThan(uvec3(at - whd(p.start) - item.pixel.at * whd(p.stride)), uvec3(whd(p.window))));
    at -= whd(p.origin);
    if (picks_load1(place, 1) == 0 && is_its_own && all(lessThan(uvec3(at), uvec3(whd(p.dst_size))))) {
        scatter(dst_at(item.n, item.chunk, pixel_at(p.dst_size, at)), decode(src_load(place)));
    }
}
{% endif %}
