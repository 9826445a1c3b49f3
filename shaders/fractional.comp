{# Fractional max pooling, where each plane's random numbers place its windows. The second kernel is
   the gradient of any max pooling whose windows are too large to gather from. #}
{% block kernels %}
{% set src, dst = reads("src", buffer=true), writes("dst", buffer=true) %}
{% do on_planes("fractional", [src, reads("samples", buffer=true), dst, writes("dst_index", buffer=true)],
    ["Size plane origin whole corner window"], ["int TYPE", "bool INDICES"], lanes=[1]) %}
{% do on_planes("index_scatter", [src, reads("picks", buffer=true), reads("peaks", buffer=true), dst],
    ["Size plane origin start stride window"], ["bool ADDS"], lanes=[1]) %}
{% endblock %}
{% from "lib/scalars.glsl" import arithmetic, scalars %}
{% include "lib/kernel.glsl" %}
{% include "lib/planes.glsl" %}
{% include "lib/real.glsl" %}

{% if kernel.name == "fractional" %}
int index_of(int d, int h, int w) { return int((uint(d) * p.plane.h + h) * p.plane.w + w); }
{% include "lib/pointwise.glsl" %}
{% include "lib/best.glsl" %}
{{ arithmetic() }}
{{ scalars("samples") }}

// These two have PyTorch's arithmetic, which rounds each step to the samples' type.
int start_in_singles(int position, int sample_at, int room, int steps) {
    float u = tamed(samples_scalar(sample_at));
    float stride = samples_rounded(quotient(samples_rounded(float(room)), samples_rounded(float(steps))));
    precise float moved = samples_rounded(samples_rounded(float(position)) + u) * stride, offset = u * stride;
    return int(tamed(samples_rounded(moved))) - int(tamed(samples_rounded(offset)));
}

int start_in_doubles(int position, int sample_at, int room, int steps) {
    Word u = load_whole(samples, SAMPLES, sample_at);
    Word stride = divide_doubles(double_of(room), double_of(steps));
    Word moved = multiply_doubles(add_doubles(double_of(position), u), stride);
    Word offset = multiply_doubles(u, stride);
    return int(truncate(moved, true).low - truncate(offset, true).low);
}

int start_of(int position, int sample_at, int axis) {
    int room = whd(p.plane)[axis] - whd(p.window)[axis], steps = whd(p.whole)[axis] - 1, start;
    if (SAMPLES_BYTES == 8) start = start_in_doubles(position, sample_at, room, max(steps, 1));
    else start = start_in_singles(position, sample_at, room, max(steps, 1));
    return position == steps ? room : clamp(start, 0, room);
}

void invoke(uint id) {
    const int RANK = DEEP ? 3 : 2;
    Item item = item_of(id, p.dst_size);
    ivec3 start = ivec3(0), tap = ivec3(0), window = whd(p.window);
    unrolled(axis, RANK) {
        int sample_at = (item.n * p.groups + item.chunk) * RANK + (DEEP ? 2 - axis : axis);
        start[axis] = start_of(item.pixel.at[axis] + whd(p.corner)[axis], sample_at, axis);
    }
    Best best = Best(ZERO, 0, false);
    do {
        ivec3 at = start + tap, held = clamp(at - whd(p.origin), ivec3(0), whd(p.src_size) - 1);
        Word value = load_whole(src, SRC, src_at(item.n, item.chunk, pixel_at(p.src_size, held)));
        best = better(best, value, index_of(at.z, at.y, at.x), true);
        tap.y += int(++tap.x == window.x);
        tap.z += int(tap.y == window.y);
        tap.xy = mix(tap.xy, ivec2(0), equal(tap.xy, window.xy));
    } while (tap.z < window.z);
    store_whole(dst, dst_at(item.n, item.chunk, item.pixel), best.value);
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
    ivec3 in_window = at - whd(p.start) - item.pixel.at * whd(p.stride);
    bool is_its_own = all(lessThan(uvec3(in_window), uvec3(whd(p.window))));
    at -= whd(p.origin);
    if (picks_load1(place, 1) == 0 && is_its_own && all(lessThan(uvec3(at), uvec3(whd(p.dst_size))))) {
        scatter(dst_at(item.n, item.chunk, pixel_at(p.dst_size, at)), decode(src_load(place)));
    }
}
{% endif %}
