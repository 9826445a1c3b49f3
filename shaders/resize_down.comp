{# Resizes columns, fills the margins, normalises and stores. An invocation does four pixels of a
   row, which are whole words of the result. #}
{% block kernels %}
{% do kernel_of("resize_down", [reads("src", buffer=true), TABLE, writes("dst", buffer=true)],
    ["int width height pitch per_image", "float white"],
    ["int CHANNELS DST_FORMAT", "bool WIDE TRUNCATES SWAPS INTERLEAVED PACKED EXACT_DIVISION"],
    lanes=[4]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/batch.glsl" %}
const int SRC_FORMAT = UNSIGNED;
{% include "lib/real.glsl" %}

ivec4 sums[4];  // By channel, with a pixel in each lane.

void add_row(int at, int weight) {
    uvec4 first = src_quads(p.src_base + (WIDE ? at * 2 : at));
    uvec4 second = WIDE ? src_quads(p.src_base + at * 2 + 1) : first;
    unrolled(c, CHANNELS) {
        ivec4 values = ivec4(first >> c * 8 & 0xff);
        if (WIDE) {
            uvec4 pairs = c < 2 ? uvec4(first.xz, second.xz) : uvec4(first.yw, second.yw);
            values = ivec4(pairs << 16 - (c & 1) * 16) >> 16;
        }
        sums[c] += values * weight >> (TRUNCATES ? 16 : 0);
    }
}

void store(int image, int y, int x, uvec4 bits[4]) {
    int pixel = (image * p.height + y) * p.width + x;
    if (PACKED) {
        unrolled(i, 4) if (x + i < p.width) {
            dst_store(pixel + i, uvec4(bits[0][i], bits[1][i], bits[2][i], bits[3][i]));
        }
    } else if (INTERLEAVED) {
        unrolled(q, CHANNELS) {
            uvec4 quad;
            unrolled(i, 4) quad[i] = bits[(q * 4 + i) % CHANNELS][(q * 4 + i) / CHANNELS];
            dst_store((pixel >> 2) * CHANNELS + q, quad);
        }
    } else {
        unrolled(c, CHANNELS) dst_store(((image * CHANNELS + c) * p.height + y) * p.width + x >> 2, bits[c]);
    }
}

void invoke(uint id) {
    uint place = next_digit(id, p.per_image);
    int image = int(id), x = next_digit(place, p.width + 3 >> 2) * 4, y = min(int(place), p.height - 1);
    ivec4 rows = descriptor(image, ACROSS_ROWS), picture = descriptor(image, PICTURE);
    Taps taps = taps_of(image, DOWN_TAPS);
    int first = entry(taps.firsts + y), weights = p.table_base * 2 + (weights_of(taps, y) >> 1), tap = 0;
    unrolled(c, 4) sums[c] = ivec4(1 << taps.shift - 1);
    do {
        ivec2 pair = ivec2(table_pairs(weights + (tap >> 1)));
        unrolled(i, 2) add_row((rows.w + clamp(first + tap + i, 0, rows.z - 1)) * p.pitch + x >> 2, pair[i]);
    } while ((tap += 2) < taps.count);

    vec4 mean = intBitsToFloat(four_entries(MEAN)), deviation = intBitsToFloat(four_entries(DEVIATION));
    ivec4 fill = four_entries(FILL);
    uvec4 offsets = uvec4(x + LANE_NUMBERS - picture.x);
    bvec4 shown = lessThan(offsets, uvec4(y >= picture.z && y < picture.w ? picture.y - picture.x : 0));
    uvec4 bits[4];
    unrolled(c, 4) {
        int from = min(SWAPS && (c & 1) == 0 ? 2 - c : c, CHANNELS - 1);
        ivec4 bytes = mix(ivec4(fill[from]), clamp(sums[from] >> taps.shift, 0, 255), shown);
        // `white` is 255. As a constant, compilers would multiply by its reciprocal.
        precise vec4 centred = divide(vec4(bytes), vec4(p.white)) - mean[c];
        bits[c] = DST_FORMAT == UNSIGNED ? uvec4(bytes) : encode(divide(centred, vec4(deviation[c])));
    }
    if (place < p.height) store(image, y, x, bits);
}
