// Each output of an axis has a row in the table: its first tap, its number of taps, and then what
// the kernel needs (a divisor, an owner or weights). An axis without a table passes through.
struct Window { int first, count, row; uvec2 head; };

int row_quads(int taps) {
    return {{ "(2 + taps + 3) >> 2" if kernel.name.startswith("filter") else 1 }};
}

{% for axis in "dhw" %}
Window window_{{ axis }}(int position, uint neutral) {
    if (!TABLE_{{ axis | upper }}) return Window(position, 1, 0, uvec2(neutral));
    int row = p.table_base + TABLE_START + position * row_quads(p.taps.{{ axis }});
{% for other in "dhw"[:loop.index0] %}
    if (TABLE_{{ other | upper }}) row += p.dst_size.{{ other }} * row_quads(p.taps.{{ other }});
{% endfor %}
    uvec4 quad = table_quads(row);
    return Window(int(quad.x), int(quad.y), row, quad.zw);
}

{% endfor %}
const uint ONE = 0x3f800000;  // As a float.

float weight(Window window, int tap) {
    return uintBitsToFloat(table_words(window.row * 4 + 2 + tap));
}

// Loops over taps run to the widest window's count, the same in every invocation. SwiftShader and
// lavapipe 22 both spoil the sum of an invocation that leaves such a loop before its neighbours.
// A shorter window repeats its last tap, and `live` is the mask that keeps repeats out of a sum.
int tap_position(Window window, int tap, int step) {
    return window.first + max(min(tap, window.count - 1), 0) * step;
}

uint live(Window window, int tap) { return tap < window.count ? ~0u : 0u; }
