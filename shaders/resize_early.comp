{# Resizes columns of bytes before their rows, as Pillow 13 does for some sizes. An invocation does
   one word. The batch's other images have no taps here, and are copied. #}
{% block kernels %}
{% do kernel_of("resize_early", [reads("src", buffer=true), TABLE, writes("dst", buffer=true)],
    ["int owners pitch last_word"], ["int YUV"], lanes=[1]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/batch.glsl" %}
{% include "lib/yuv.glsl" %}

uint word_at(Frame image, int row, int byte) {
    if (YUV > 0) if (is_yuv(image)) {
        uvec3 run = run_at(image, row, byte / 3);
        return straddled(run.x, run.y, byte % 3);
    }
    int at = image.luma.x + row * image.luma.y + byte;
    return straddled(word_with(at), word_with(at + 4), at);
}

void invoke(uint id) {
    int column = next_digit(id, p.pitch), row = int(id), image = entry(p.owners + row / ROW_GROUP);
    ivec4 source = descriptor(image, EARLY_ROWS), target = descriptor(image, ACROSS_ROWS);
    Frame frame = frame_of(image, source);
    Taps taps = taps_of(image, EARLY_TAPS);
    int y = min(row - target.w, target.z - 1), x = min(column * 4, target.y - 4);
    bool copies = taps.count == 0;
    int first = copies ? y : entry(taps.firsts + y), weights = weights_of(taps, y), tap = 0;
    ivec4 sums = ivec4(1 << taps.shift - 1);
    do {
        uint word = word_at(frame, clamp(first + tap, 0, source.z - 1), x);
        sums += bytes_of(word) * (copies ? 1 << taps.shift : entry(weights + tap));
    } while (++tap < taps.count);
    if (row - target.w == y && column * 4 == x) {
        dst_words(p.dst_base * 4 + (target.x + y * target.y + x >> 2)) = word_of(sums >> taps.shift);
    }
}
