{# Resizes columns of bytes before their rows, as Pillow 13 does for some sizes. An invocation does
   one word. The batch's other images have no taps here, and are copied. #}
{% block kernels %}
{% do kernel_of("resize_early", [reads("src", buffer=true), TABLE, writes("dst", buffer=true)],
    ["int owners pitch last_word"], lanes=[1]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/batch.glsl" %}

#define pixels(word) src_words(p.src_base * 4 + min(word, p.last_word))

void invoke(uint id) {
    int column = next_digit(id, p.pitch), row = int(id), image = entry(p.owners + row / ROW_GROUP);
    ivec4 source = descriptor(image, EARLY_ROWS), target = descriptor(image, ACROSS_ROWS);
    Taps taps = taps_of(image, EARLY_TAPS);
    int y = min(row - target.w, target.z - 1), x = min(column * 4, target.y - 4);
    bool copies = taps.count == 0;
    int first = copies ? y : entry(taps.firsts + y), weights = weights_of(taps, y), tap = 0;
    ivec4 sums = ivec4(1 << taps.shift - 1);
    do {
        int at = source.x + clamp(first + tap, 0, source.z - 1) * source.y + x;
        uint word = straddled(pixels(at >> 2), pixels((at >> 2) + 1), at);
        sums += bytes_of(word) * (copies ? 1 << taps.shift : entry(weights + tap));
    } while (++tap < taps.count);
    if (row - target.w == y && column * 4 == x) {
        dst_words(p.dst_base * 4 + (target.x + y * target.y + x >> 2)) = word_of(sums >> taps.shift);
    }
}
