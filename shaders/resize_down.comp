{# Resizes columns, fills the margins, normalises and stores. An invocation does four pixels of each
   of its rows, which are whole words of the result. A filter of one or two taps needs no pass
   before this one: with DIRECT_TAPS, it reads the image itself. #}
{% block kernels %}
{% do kernel_of("resize_down", [reads("src", buffer=true), TABLE, writes("dst", buffer=true)],
    ["int width height rows pitch per_image last_word", "float white"],
    ["int CHANNELS YUV DST_FORMAT DIRECT_TAPS",
     "bool NEAR WIDE TRUNCATES SWAPS INTERLEAVED PACKED EXACT_DIVISION"],
    lanes=[4]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/batch.glsl" %}
{% include "lib/yuv.glsl" %}
{% include "lib/normalise.glsl" %}

ivec4 sums[4];  // There is one for each channel, with a pixel in each lane.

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

ivec4 lefts, across[2];  // These hold each pixel's first column and its two weights.
int across_shift;
Frame frame;

void find_taps_across(int image, int x) {
    Taps taps = taps_of(image, ACROSS_TAPS);
    across_shift = taps.shift;
    unrolled(i, 4) {
        int column = min(x + i, p.width - 1);
        ivec4 weights = four_entries(weights_of(taps, column) >> 2);
        lefts[i] = entry(taps.firsts + column);
        unrolled(k, 2) across[k][i] = weights[k];
    }
}

#define pair_with(byte) src_pairs(p.src_base * 2 + min((byte) >> 3, p.last_word >> 1))

void add_image_row(int row, int weight) {
    uvec4 words[2];
    if (YUV < 2) unrolled(i, 4) {
        int at = frame.luma.x + row * frame.luma.y + lefts[i] * CHANNELS;
        uvec2 low = pair_with(at), high = pair_with(at + DIRECT_TAPS * CHANNELS - 1);
        uvec3 near = mix(uvec3(low, high.x), uvec3(low.y, high), bvec3((at & 4) != 0));
        unrolled(k, 2) words[k][i] = straddled(near[k], near[k + 1], at);
    }
    if (YUV > 0) if (is_yuv(frame)) {
        uvec4 left, right;
        if (NEAR) pairs_near(frame, row, lefts, left, right);
        else left = pixels_at(frame, ivec4(row), lefts), right = pixels_at(frame, ivec4(row), lefts + 1);
        words[0] = left | right << 24, words[1] = right >> 8;
    }
    unrolled(c, CHANNELS) {
        ivec4 values = ivec4(0);
        unrolled(k, DIRECT_TAPS) {
            int byte = k * CHANNELS + c;
            values += ivec4(words[byte / 4] >> byte % 4 * 8 & 0xff) * across[k];
        }
        sums[c] += (values >> across_shift) * weight >> (TRUNCATES ? 16 : 0);
    }
}

void sum_column(Taps taps, ivec4 rows, int y, int x) {
    int first = entry(taps.firsts + y), weights = weights_of(taps, y) >> 2, tap = 0;
    unrolled(c, 4) sums[c] = ivec4(1 << taps.shift - 1);
    do {
        ivec4 four = four_entries(weights + (tap >> 2));
        unrolled(i, DIRECT_TAPS > 0 ? DIRECT_TAPS : 4) {
            int row = clamp(first + tap + i, 0, rows.z - 1);
            if (DIRECT_TAPS > 0) add_image_row(row, four[i]);
            else add_row((rows.w + row) * p.pitch + x >> 2, four[i]);
        }
    } while (DIRECT_TAPS == 0 && (tap += 4) < taps.count);
}

void invoke(uint id) {
    uint place = next_digit(id, p.per_image);
    int image = int(id), x = next_digit(place, p.width + 3 >> 2) * 4, top = int(place) * p.rows, row = 0;
    ivec4 rows = descriptor(image, ACROSS_ROWS), picture = descriptor(image, PICTURE);
    Header header = read_header(image);
    uvec4 offsets = uvec4(x + LANE_NUMBERS - picture.x);
    Taps taps = taps_of(image, DOWN_TAPS);
    if (DIRECT_TAPS > 0) frame = frame_of(image, rows), find_taps_across(image, x);
    do {
        int y = min(top + row, p.height - 1);
        sum_column(taps, rows, y, x);
        bvec4 shown = lessThan(offsets, uvec4(y >= picture.z && y < picture.w ? picture.y - picture.x : 0));
        ivec4 bytes[4];
        unrolled(c, CHANNELS) bytes[c] = mix(ivec4(header.fill[c]), clamp(sums[c] >> taps.shift, 0, 255), shown);
        if (top + row == y) normalise_and_store(header, image, y, x, bytes);
    } while (++row < p.rows);
}
