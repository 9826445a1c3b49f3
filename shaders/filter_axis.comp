{# A wide filter along one axis of a buffer seen as outer x axis x inner. A workgroup has POSITIONS
   outputs of each of its lines, and on a GPU it SHARES their weights. An invocation has four lines,
   which are rows if they run ALONG memory, and otherwise columns of quads. Where `inner` is not whole
   quads, the four are neighbours, and it SHIFTS them out of five. Sums keep filter.comp's order. #}
{% block kernels %}
{% do kernel_of("filter_axis", [reads("src", buffer=true), TABLE, writes("dst", buffer=true)],
    ["int size_in size_out lines columns inner row_quads step last", "float divisor"],
    ["int SRC_FORMAT DST_FORMAT SHARED_QUADS", "bool ALONG SHIFTS POSITIONS_FIRST SHARES EXACT_DIVISION"],
    lanes=[4]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/real.glsl" %}
{% include "lib/unaligned.glsl" %}

const int POSITIONS = 8, SLOTS = 16, APART = SHIFTS ? 1 : SLOTS;
shared uvec4 rows[POSITIONS * SHARED_QUADS];

// Returns quad `q` of an output's row in the table: see lib/table.glsl. The first quad ends with
// two weights, so quad `q` starts at tap 4q - 2.
uvec4 row_quad(int position, int q) {
    if (SHARES) return rows[position % POSITIONS * p.row_quads + q];
    return table_quads(p.table_base + position * p.row_quads + q);
}

void invoke(uint id) {
    int local = next_digit(id, POSITIONS * SLOTS);
    int stretch = next_digit(id, (p.size_out + POSITIONS - 1) / POSITIONS);
    int wanted = stretch * POSITIONS + (POSITIONS_FIRST ? local % POSITIONS : local / SLOTS);
    int position = min(wanted, p.size_out - 1);
    int slot = POSITIONS_FIRST ? local / POSITIONS : local % SLOTS;
    int line = int(id) * SLOTS * 4 + slot * (SHIFTS ? 4 : 1);
    if (SHARES) {
        int first = stretch * POSITIONS * p.row_quads;
        int count = min(p.size_out - stretch * POSITIONS, POSITIONS) * p.row_quads;
        barrier();
        for (int q = local; q < count; q += POSITIONS * SLOTS) rows[q] = table_quads(p.table_base + first + q);
        barrier();
    }
    ivec2 window = ivec2(row_quad(position, 0).xy);
    int starts[4], places[4], left[4], q = 0;
    uvec4 carried[4];
    precise vec4 sums[4];
    unrolled(r, 4) {
        uint outer = min(line + r * APART, p.lines - 1);
        int within = ALONG ? 0 : next_digit(outer, p.columns) * 4;
        starts[r] = (int(outer) * p.size_in + window.x) * p.inner + within;
        places[r] = (int(outer) * p.size_out + position) * p.inner + within;
        left[r] = p.inner - within;
        if (ALONG) carried[r] = element_quad(starts[r] - 2);
        sums[r] = vec4(0);
    }
    do {
        ivec4 taps = q * 4 - 2 + LANE_NUMBERS;
        uvec4 live = mix(uvec4(0), uvec4(~0u), lessThan(uvec4(taps), uvec4(window.y)));
        vec4 weights = uintBitsToFloat(row_quad(position, q) & live);
        ivec4 offsets = max(min(taps, window.y - 1), 0) * p.step * p.inner;
        if (ALONG) unrolled(r, 4) {
            uvec4 next = element_quad(starts[r] + taps.x + 4);
            precise vec4 terms = decode(shifted(carried[r], next, starts[r] + 2) & live) * weights;
            unrolled(i, 4) sums[r].x += terms[i];
            carried[r] = next;
        }
        if (SHIFTS) unrolled(i, 4) {
            int at = starts[0] + offsets[i];
            uvec4 low = element_quad(at);
            unrolled(r, 4) {
                uvec4 high = element_quad(at + r * 4 + 4);
                sums[r] += decode(shifted(low, high, at) & live[i]) * weights[i];
                low = high;
            }
        }
        if (!ALONG && !SHIFTS) unrolled(r, 4) unrolled(i, 4) {
            sums[r] += decode(src_load((starts[r] >> 2) + (offsets[i] >> 2)) & live[i]) * weights[i];
        }
    } while (++q < p.row_quads);
    unrolled(r, 4) if (wanted == position && line + r * APART < p.lines) {
        uvec4 bits = encode(divide(sums[r], vec4(p.divisor)));
        if (ALONG) dst_store1(places[r], bits.x, 0);
        else if (!SHIFTS) dst_store(places[r] >> 2, bits);
        else unrolled(i, 4) if (i < left[r]) dst_store1(places[r] + i, bits[i], 0);
    }
}
