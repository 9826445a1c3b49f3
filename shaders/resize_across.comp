{# Resizes rows of bytes. An invocation does one column of four rows, four taps at a time, and
   leaves a word for each pixel; or two, where the library keeps more than a byte between passes. #}
{% block kernels %}
{% do kernel_of("resize_across", [reads("src", buffer=true), TABLE, writes("dst", buffer=true)],
    ["int owners width pitch last_word"], ["int CHANNELS YUV", "bool WIDE"], lanes=[1]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/batch.glsl" %}
{% include "lib/yuv.glsl" %}

void invoke(uint id) {
    int column = next_digit(id, p.pitch), group = int(id), x = min(column, p.width - 1);
    int image = entry(p.owners + group);
    // This holds the first byte, the pitch, the number of rows, and the first row that is stored.
    ivec4 rows = descriptor(image, ACROSS_ROWS);
    Taps taps = taps_of(image, ACROSS_TAPS);
    Frame frame = frame_of(image, rows);
    int first = entry(taps.firsts + x), weights = weights_of(taps, x) >> 2;
    int lines[ROW_GROUP], starts[ROW_GROUP];
    uvec4 carried[ROW_GROUP];
    ivec4 sums[ROW_GROUP];
    unrolled(r, ROW_GROUP) {
        lines[r] = min(group * ROW_GROUP + r - rows.w, rows.z - 1);
        starts[r] = rows.x + lines[r] * rows.y + first * CHANNELS;
        carried[r] = quad_with(starts[r]);
        sums[r] = ivec4(1 << taps.shift - 1);
    }
    int quad = 0;
    do {
        ivec4 weight = four_entries(weights + quad);
        unrolled(r, ROW_GROUP) {
            int at = starts[r] + quad * 4 * CHANNELS;
            uvec4 next = quad_with(at + 4 * CHANNELS - 1);
            uvec4 words = straddled(mix(carried[r], next, bvec4((at & 15) == 0)), next, at);
            if (YUV > 0) if (is_yuv(frame)) words.xyz = run_at(frame, lines[r], first + quad * 4);
            unrolled(b, 4 * CHANNELS) {
                sums[r][b % CHANNELS] += bytes_of(words[b / 4])[b % 4] * weight[b / CHANNELS];
            }
            carried[r] = next;
        }
    } while (++quad * 4 < taps.count);
    unrolled(r, ROW_GROUP) {
        int at = (group * ROW_GROUP + r) * p.pitch + column;
        ivec4 values = sums[r] >> taps.shift;
        if (WIDE) dst_pairs(p.dst_base * 2 + at) = uvec2(values.xz & 0xffff) | uvec2(values.yw) << 16;
        else dst_words(p.dst_base * 4 + at) = word_of(values);
    }
}
