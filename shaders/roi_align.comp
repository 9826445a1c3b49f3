{# The mean of bilinear samples in each bin of each box, and its gradient. A box says how many
   samples it has, so a launch takes only a square patch of each bin's samples, from `first_sample`,
   and a later launch adds the next patch. Only `images` images from `origin.d` are held, and the
   boxes of other images are left alone. #}
{% block kernels %}
{% set boxes = reads("boxes", buffer=true) %}
{% set fields = ["float scale", "int ratio images side", "Size plane origin first_sample"] %}
{% do on_planes("roi_align", [reads("src", buffer=true), boxes, writes("dst", buffer=true)],
    fields, ["int STEPS", "bool ALIGNED RESUMES"], role="forward") %}
{% do on_planes("roi_scatter",
    [reads("src", buffer=true), boxes, reads("peaks", buffer=true), writes("dst", buffer=true)],
    fields, ["int STEPS", "bool ALIGNED ADDS"], role="scatter") %}
{% endblock %}
{% from "lib/scalars.glsl" import arithmetic, scalars %}
{% include "lib/kernel.glsl" %}
{% include "lib/planes.glsl" %}
{% include "lib/real.glsl" %}
{{ arithmetic() }}
{{ scalars("boxes") }}
{% if role == "scatter" %}
{% include "lib/scatter.glsl" %}
{% endif %}

{% set input, bins = ("dst", "src") if role == "scatter" else ("src", "dst") %}
// One bin along one axis, which has `total` samples. Those of this launch are `count` from `first`.
struct Bin { float start, size, total, first; int count; };

Bin bin_of(Item item, int axis) {
    precise vec2 ends;
    unrolled(k, 2) {
        float given = tamed(boxes_scalar(item.n * 5 + 1 + axis + 2 * k));
        ends[k] = tamed(given * p.scale) - (ALIGNED ? 0.5 : 0);
    }
    precise float extent = ALIGNED ? ends.y - ends.x : max(ends.y - ends.x, 1);
    float size = quotient(extent, float(whd(p.{{ bins }}_size)[axis]));
    precise float start = ends.x + float(item.pixel.at[axis]) * size;
    float total = p.ratio > 0 ? float(p.ratio) : ceil(size), first = 0, stop = total;
    if (p.ratio <= 0 && total > 8) {  // Take only the samples near the input.
        first = max(floor((-1 - start) * total / size) - 2, 0);
        stop = min(ceil((float(whd(p.plane)[axis]) - start) * total / size) + 2, total);
    }
    first += float(whd(p.first_sample)[axis]);
    return Bin(start, size, total, first, int(clamp(stop - first, 0, float(p.side))));
}

struct Taps { ivec2 at; uvec2 live; vec2 weight; };

Taps taps_of(Bin bin, int number, int axis) {
    int size = whd(p.plane)[axis];
    precise float position = bin.start + quotient((bin.first + float(number) + 0.5) * bin.size, bin.total);
    float inside = clamp(position, 0, float(size - 1)), low = floor(inside);
    ivec2 at = min(int(low) + ivec2(0, 1), size - 1) - whd(p.origin)[axis];
    ivec2 within = clamp(at, 0, whd(p.{{ input }}_size)[axis] - 1);
    uint live = position >= -1 && position <= float(size) ? ~0u : 0u;
    precise float t = inside - low;
    return Taps(within, mix(uvec2(0), uvec2(live), equal(within, at)), vec2(1 - t, t));
}

void invoke(uint id) {
    Item item = item_of(id, p.{{ bins }}_size);
    int image = clamp(int(tamed(boxes_scalar(item.n * 5))), 0, p.plane.d - 1) - p.origin.d;
    Bin across = bin_of(item, 0), down = bin_of(item, 1);
    int samples = across.count * down.count;
    if (uint(image) >= p.images{{ " || RESUMES && samples == 0" if role == "forward" else "" }}) return;
    Real divisor = Real(max(across.total * down.total, 1));
    precise Real values[STEPS];
    unrolled(step, STEPS) {
{% if role == "forward" %}
        values[step] = Real(0);
{% else %}
        Bits bits = src_load(src_at(item.n, group_of(item, step), item.pixel));
        values[step] = divide(decode(bits & (has_group(item, step) ? ~0u : 0u)), divisor);
{% endif %}
    }
    // This loop tests at the top, where drivers do not spoil the sums of those that leave early.
    for (int done = 0, column = 0, row = 0; done < samples; done++) {
        Taps xs = taps_of(across, column, 0), ys = taps_of(down, row, 1);
        unrolled(y, 2) unrolled(x, 2) {
            Pixel pixel = pixel_at(p.{{ input }}_size, ivec3(xs.at[x], ys.at[y], 0));
            uint live = xs.live[x] & ys.live[y];
            precise float weight = xs.weight[x] * ys.weight[y];
            unrolled(step, STEPS) {
                int place = {{ input }}_at(image, group_of(item, step), pixel);
{% if role == "forward" %}
                values[step] += decode(src_load(place) & live) * weight;
{% else %}
                precise Real term = values[step] * weight;
                scatter(place, uintBitsToFloat(floatBitsToUint(term) & live));
{% endif %}
            }
        }
        bool wraps = ++column == across.count;
        row += int(wraps);
        column = wraps ? 0 : column;
    }
{% if role == "forward" %}
    unrolled(step, STEPS) {
        int place = dst_at(item.n, group_of(item, step), item.pixel);
        precise Real mean = divide(values[step], divisor);
        if (RESUMES) mean += uintBitsToFloat(dst_load(place));
        if (has_group(item, step)) dst_store(place, encode(mean));
    }
{% endif %}
}
