{# Pooling over a small, dense window. Each input row is read and reduced once, for all the columns
   and all the rows that need it. #}
{% block kernels %}
{% set plain = [reads("src"), writes("dst")] %}
{% set window = ["int KERNEL_D KERNEL_H KERNEL_W STRIDE_D STRIDE_H STRIDE_W SKEW",
    "bool SRC_QUADS SHIFTS PADDED"] %}
{% do on_grid("average_tile", plain, ["float divisor", "Size counted_to start"],
    window + ["bool COUNTS COUNTS_PADDING"], ALL_FORMS, reducer="average") %}
{% do on_grid("maximum_tile", plain, ["Size start"], window, ALL_FORMS, "key", reducer="maximum") %}
{% do on_grid("argmax_tile", plain + [writes("dst_index")], [INDEX_FIELDS, "Size start"],
    window, ALL_FORMS, "key", reducer="argmax") %}
{% endblock %}
{% from "lib/runs.glsl" import store_run with context %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}
{% include "lib/average.glsl" if reducer == "average" else "lib/maximum.glsl" %}
{% include "lib/unaligned.glsl" %}
{{ store_run("dst", "COLUMNS") }}
{% if reducer == "argmax" %}
{{ store_run("dst_index", "COLUMNS") }}
{% endif %}

const int SPAN = (COLUMNS - 1) * STRIDE_W + KERNEL_W;
Partial line[SPAN];  // The part of one input row under all the columns.
Partial ring[KERNEL_D * KERNEL_H * COLUMNS];  // The last rows, each reduced along W.
#define RING(z, y, c) ring[((z) * KERNEL_H + (y)) * COLUMNS + (c)]

{% if kernel.holds %}
Size first_inputs() {
    return Size(
        corner[1] * STRIDE_D + p.start.d,
        corner[2] * STRIDE_H + p.start.h,
        corner[3] * STRIDE_W + p.start.w);
}

{% endif %}
// A tap in the padding reads the nearest input, which is in its window and changes no maximum.
void read_line(Item item, int d, int h) {
    int left = item.w * STRIDE_W + p.start.w;
    int z = DEEP ? clamp(d, 0, p.src_size.d - 1) : 0, y = clamp(h, 0, p.src_size.h - 1);
{% if variant.lanes == 1 and not kernel.holds %}
    if (SRC_QUADS) {  // The line starts SKEW into a quad.
        unrolled(q, (SKEW + SPAN + 3) / 4) {
            int wanted = left - SKEW + q * 4, x = clamp(wanted, 0, p.src_size.w - 4);
            uvec4 quad = src_read_quad(item, z, y, x);
            ivec4 places = x + ivec4(0, 1, 2, 3);
            if (PADDED) {
{% if reducer == "average" %}
                quad &= (x ^ wanted | y ^ h | z ^ d) == 0 ? ~0u : 0u;
{% else %}
                quad = mix(quad, uvec4(wanted < 0 ? quad.x : quad.w), bvec4(x != wanted));
                places = clamp(wanted + ivec4(0, 1, 2, 3), 0, p.src_size.w - 1);
{% endif %}
            }
            unrolled(i, 4) if (uint(q * 4 + i - SKEW) < SPAN) {
                line[q * 4 + i - SKEW] = tap(quad[i], z, y, places[i]);
            }
        }
        return;
    }
{% if not kernel.is_fused %}
    // A row may start anywhere in a quad. The edge's input may not be among the quads that are loaded,
    // so padding takes a value that cannot change the result.
    if (SHIFTS) {
        const int QUADS = (SPAN + 6) / 4;  // A line straddles at most this many quads.
        int row = src_at(item, z, y, 0), at = row + left;
        uvec4 quads[QUADS];
        unrolled(q, QUADS) quads[q] = src_load4(clamp(at + q * 4, row, row + p.src_size.w - 1) >> 2, 0);
        unrolled(q, (SPAN + 3) / 4) {
            uvec4 quad = shifted(quads[q], quads[q + 1 < QUADS ? q + 1 : q], at);
            unrolled(i, 4) if (q * 4 + i < SPAN) {
                int wanted = left + q * 4 + i, x = clamp(wanted, 0, p.src_size.w - 1);
                bool is_padding = PADDED && (x != wanted || !SELECTS && (y ^ h | z ^ d) != 0);
{% set neutral = "0u" if reducer == "average" else "bits_of(LOWEST)" %}
                line[q * 4 + i] = tap(is_padding ? {{ neutral }} : quad[i], z, y, x);
            }
        }
        return;
    }
{% endif %}
{% endif %}
    unrolled(i, SPAN) {
        int x = clamp(left + i, 0, p.src_size.w - 1);
        Bits bits = src_read(item, z, y, x);
{% if reducer == "average" %}
        bits &= (x ^ left + i | y ^ h | z ^ d) == 0 ? ~0u : 0u;
{% endif %}
        line[i] = tap(bits, z, y, x);
    }
}

void reduce_line(int z) {
    if (SELECTS && STRIDE_W == 1 && COLUMNS <= KERNEL_W) {
        // Each window is a suffix of the first one and a prefix of what follows it.
        const int K = KERNEL_W;
        unrolled(i, K - 1) line[K - 2 - i] = merge(line[K - 2 - i], line[K - 1 - i]);
        unrolled(i, COLUMNS - 2) line[K + i + 1] = merge(line[K + i], line[K + i + 1]);
        RING(z, KERNEL_H - 1, 0) = line[0];
        unrolled(i, COLUMNS - 1) RING(z, KERNEL_H - 1, i + 1) = merge(line[i + 1], line[K + i]);
        return;
    }
    unrolled(c, COLUMNS) {
        Partial row = line[c * STRIDE_W];
        unrolled(x, KERNEL_W - 1) row = merge(row, line[c * STRIDE_W + x + 1]);
        RING(z, KERNEL_H - 1, c) = row;
    }
}

// At stride 1, a row widens in the ring to the maximum of 2, 4 and 8 rows as it moves up.
const int DOUBLINGS = !SELECTS || STRIDE_H > 1 || KERNEL_H < 4 ? 0 : KERNEL_H < 8 ? 2 : 3;

void shift(int z) {
    unrolled(y, KERNEL_H - 1) unrolled(c, COLUMNS) RING(z, y, c) = RING(z, y + 1, c);
    unrolled(c, COLUMNS) RING(z, KERNEL_H - 1, c) = NOTHING;
}

void widen(int z) {
    unrolled(level, DOUBLINGS) unrolled(c, COLUMNS) {
        int y = KERNEL_H - (2 << level);
        RING(z, y, c) = merge(RING(z, y, c), RING(z, y + (1 << level), c));
    }
}

void advance(Item item, int h) {
    unrolled(z, KERNEL_D) {
        shift(z);
        read_line(item, item.d * STRIDE_D + p.start.d + z, h);
        reduce_line(z);
        widen(z);
    }
}

Partial reduce_layer(int z, int c) {
    Partial layer = RING(z, 0, c);
    if (DOUBLINGS > 0) return merge(layer, RING(z, KERNEL_H - (1 << DOUBLINGS), c));
    unrolled(y, KERNEL_H - 1) layer = merge(layer, RING(z, y + 1, c));
    return layer;
}

{% if reducer == "average" %}
{% for axis in "dhw" %}
float count_{{ axis }}(int position) {
    int start = position * STRIDE_{{ axis | upper }} + p.start.{{ axis }};
    int stop = min(start + KERNEL_{{ axis | upper }}, p.counted_to.{{ axis }});
    return COUNTS ? float(stop - (COUNTS_PADDING ? start : max(start, 0))) : 1.0;
}

{% endfor %}
{% endif %}
void write_row(Item item, int h) {
    Bits values[COLUMNS], indices[COLUMNS];
    unrolled(c, COLUMNS) {
        Partial total = reduce_layer(0, c);
        unrolled(z, KERNEL_D - 1) total = merge(total, reduce_layer(z + 1, c));
{% if reducer == "average" %}
        float divisor = p.divisor * count_d(item.d) * count_h(h) * count_w(item.w + c);
        // A sum that started at 0, as the general kernel's does, is never -0.
        total = mix(total, Real(0), same(floatBitsToUint(total), Bits(0x80000000u)));
        values[c] = encode(divide(total, Real(divisor)));
{% else %}
        values[c] = bits_of(key(total));
{% endif %}
{% if reducer == "argmax" %}
        indices[c] = Bits(total.index);
{% endif %}
    }
    dst_store_run(item, item.d, h, item.w, values);
{% if reducer == "argmax" %}
    dst_index_store_run(item, item.d, h, item.w, indices);
{% endif %}
}

void run(Item item) {
    int h = item.h, next = h * STRIDE_H + p.start.h;
    // Rows of padding are skipped only where all invocations cover the same rows: see the note on
    // loops in lib/table.glsl.
    bool skips_padding = {{ "false" if reducer == "argmax" else "DOUBLINGS > 0 && ONE_STRIP" }};
    if (KERNEL_H > STRIDE_H) {
        int primed = next + KERNEL_H - STRIDE_H;
        unrolled(i, KERNEL_D * KERNEL_H * COLUMNS) ring[i] = NOTHING;
        if (skips_padding) next = clamp(0, next, primed - 1);
        do advance(item, next); while (++next < primed);
    }
    do {
        unrolled(y, STRIDE_H) advance(item, next++);
        write_row(item, h);
    } while (++h < item.stop && !(skips_padding && next >= p.src_size.h));
    if (DOUBLINGS > 0) if (skips_padding && h < item.stop) do {
        unrolled(z, KERNEL_D) shift(z), widen(z);
        write_row(item, h);
    } while (++h < item.stop);
}
