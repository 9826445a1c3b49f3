// Each output of an axis has a row in the table: its first tap, its number of taps, and then what
// the kernel needs (a divisor, an owner or weights). An axis without a table passes through.
struct Window { int first, count, row; uvec2 head; };

{% for axis in "dhw" %}
Window window_{{ axis }}(int position, uint neutral) {
    if (!TABLE_{{ axis | upper }}) return Window(position, 1, 0, uvec2(neutral));
    int row = p.table_base + p.table_start.{{ axis }} + position * p.table_pitch.{{ axis }};
    uvec4 quad = table_quads[row];
    return Window(int(quad.x), int(quad.y), row, quad.zw);
}

{% endfor %}
const uint ONE = 0x3f800000;  // As a float.

float weight(Window window, int tap) { return uintBitsToFloat(table_words[window.row * 4 + 2 + tap]); }
