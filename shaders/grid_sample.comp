{# Sampling at a grid's points, which may come from a matrix; and the gradients of the input and of
   the grid. `plane` is the input's whole size, and `origin` where the part that is held begins. #}
{% block kernels %}
{% set grid, part = reads("grid", buffer=true), "Size plane origin" %}
{% set modes = ["int TAPS PADDING", "bool ALIGNED"] %}
{% do on_planes("grid_sample", [reads("src"), grid, writes("dst")],
    [part, "Size whole corner"], modes + ["bool AFFINE AFFINE_ALIGNED IN_QUADS"], role="forward") %}
{% do on_planes("grid_scatter",
    [reads("src", buffer=true), grid, reads("peaks", buffer=true), writes("dst", buffer=true)],
    [part], modes + ["bool ADDS"], role="scatter") %}
{% do on_planes("grid_slopes",
    [reads("src", buffer=true), grid, reads("gradient", "dst", buffer=true), writes("dst", buffer=true)],
    [part, "int channels first_group resumes"], modes, role="slopes") %}
{% endblock %}
{% from "lib/scalars.glsl" import arithmetic, scalars %}
{% include "lib/kernel.glsl" %}
{% include "lib/planes.glsl" %}
{% include "lib/real.glsl" %}
{{ arithmetic() }}
{{ scalars("grid") }}
{% include "lib/coordinates.glsl" %}
{% if role != "slopes" %}
{% include "lib/affine.glsl" if role == "forward" else "lib/scatter.glsl" %}
{% endif %}

{% set input, points = ("dst", "src") if role == "scatter" else ("src", "dst") %}
const int RANK = DEEP ? 3 : 2, LAYERS = DEEP ? TAPS : 1;
Taps taps[3];
#define tap_at(x, y, z) pixel_at(p.{{ input }}_size, ivec3(taps[0].at[x], taps[1].at[y], taps[2].at[z]))
#define tap_live(x, y, z) (taps[0].live[x] & taps[1].live[y] & taps[2].live[z])

int point_of(Item item) { return (item.n * area(p.{{ points }}_size) + item.pixel.number) * RANK; }

vec3 grid_point(Item item) {
{% if role == "forward" %}
    if (AFFINE) return affine_point(item.n, item.pixel.at);
{% endif %}
    vec3 point;
    unrolled(axis, RANK) point[axis] = grid_scalar(point_of(item) + axis);
    return point;
}

void find_taps(vec3 point) {
    taps[2] = Taps(ivec4(0), uvec4(~0u), vec4(1), vec4(0));
    unrolled(axis, RANK) {
        taps[axis] = taps_of(point[axis], whd(p.plane)[axis], whd(p.origin)[axis], whd(p.{{ input }}_size)[axis]);
    }
}

{% if role == "forward" %}
Bits sampled(int n, int group) {
    precise Real total = Real(0);
    Bits bits;
    unrolled(z, LAYERS) {
        precise Real layer = Real(0);
        unrolled(y, TAPS) {
            precise Real row = Real(0);
            unrolled(x, TAPS) {
                bits = src_load(src_at(n, group, tap_at(x, y, z))) & tap_live(x, y, z);
                row += decode(bits) * taps[0].weight[x];
            }
            layer += row * taps[1].weight[y];
        }
        total += layer * taps[2].weight[z];
    }
    return TAPS == 1 ? bits : encode(total);
}

void run(Item item, int step) {
    int group = group_of(item, step);
    Bits bits = sampled(item.n, group);
    if (has_group(item, step)) dst_store(dst_at(item.n, group, item.pixel), bits);
}

{% if variant.lanes == 1 %}
// Samples four planar pixels, so that their points and their results move as quads.
void run_quad(Item item) {
    uvec4 coordinates[3];
    Taps found[4][3];
    if (!AFFINE) unrolled(q, RANK) coordinates[q] = grid_load4((point_of(item) >> 2) + q, 0);
    unrolled(i, 4) {
        vec3 point;
        if (AFFINE) point = affine_point(item.n, item.pixel.at + ivec3(i, 0, 0));
        else unrolled(axis, RANK) {
            int n = i * RANK + axis;
            point[axis] = grid_decode(coordinates[n / 4][n % 4]);
        }
        find_taps(point);
        found[i] = taps;
    }
    int step = 0;
    do {
        int group = group_of(item, step);
        uvec4 bits;
        unrolled(i, 4) {
            taps = found[i];
            bits[i] = sampled(item.n, group);
        }
        if (has_group(item, step)) dst_store4(dst_at(item.n, group, item.pixel) >> 2, bits, uvec4(0));
    } while (++step < p.steps);
}
{% endif %}
{% elif role == "scatter" %}
void run(Item item, int step) {
    int group = group_of(item, step);
    Bits bits = src_load(src_at(item.n, group, item.pixel));
    Real gradient = decode(bits & (has_group(item, step) ? ~0u : 0u));
    unrolled(z, LAYERS) unrolled(y, TAPS) unrolled(x, TAPS) {
        precise Real term = gradient * (taps[0].weight[x] * taps[1].weight[y] * taps[2].weight[z]);
        Real live_term = uintBitsToFloat(floatBitsToUint(term) & tap_live(x, y, z));
        scatter(dst_at(item.n, group, tap_at(x, y, z)), live_term);
    }
}
{% else %}
vec3 totals;

// Channels are added one at a time, so that no layout or split changes a bit.
void run(Item item, int step) {
    int group = p.first_group + step;
    precise Real slopes[3] = Real[3](Real(0), Real(0), Real(0));
    unrolled(z, LAYERS) unrolled(y, TAPS) {
        precise Real row = Real(0), rise = Real(0);
        unrolled(x, TAPS) {
            Real value = decode(src_load(src_at(item.n, group, tap_at(x, y, z))) & tap_live(x, y, z));
            row += value * taps[0].weight[x];
            rise += value * taps[0].slope[x];
        }
        slopes[0] += rise * (taps[1].weight[y] * taps[2].weight[z]);
        slopes[1] += row * (taps[1].slope[y] * taps[2].weight[z]);
        slopes[2] += row * (taps[1].weight[y] * taps[2].slope[z]);
    }
    Real gradient = gradient_decode(gradient_load(gradient_at(item.n, group, item.pixel)));
    unrolled(lane, LANES) unrolled(axis, RANK) {
        precise float total = totals[axis] + lane_of(slopes[axis] * gradient, lane);
        totals[axis] = mix(totals[axis], total, group * LANES + lane < p.channels);
    }
}
{% endif %}

void invoke(uint id) {
{% if role == "forward" and variant.lanes == 1 %}
    if (IN_QUADS) {
        run_quad(item_of(id * 4, p.dst_size));
        return;
    }
{% endif %}
    Item item = item_of(id, p.{{ points }}_size);
    find_taps(grid_point(item));
    int step = 0;
{% if role == "slopes" %}
    unrolled(axis, RANK) totals[axis] = uintBitsToFloat(dst_load1(point_of(item) + axis, 0) & -p.resumes);
    do run(item, step); while (++step < p.steps);
    unrolled(axis, RANK) dst_store1(point_of(item) + axis, floatBitsToUint(totals[axis]), 0);
{% else %}
    do run(item, step); while (++step < p.steps);
{% endif %}
}
