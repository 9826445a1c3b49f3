// Each output of an axis has a row in the table: its first tap, its number of taps, and then what
// the kernel needs (a divisor, an owner or weights). An axis without a table passes through.
struct Window { int first, count, row; uvec2 head; };

int row_quads(int taps) {
    const int WEIGHT_WORDS = {{ weight_words | default(kernel.name.startswith("filter") | int) }};
    return (2 + taps * WEIGHT_WORDS + 3) >> 2;
}

// Returns the quad of the table at which an axis's rows start. After the last axis, at `axis` 3,
// comes the first input of each block.
int rows_start(int axis) {
    int start = p.table_base + TABLE_START;
{% for axis in "dhw" %}
    if (TABLE_{{ axis | upper }} && axis > {{ loop.index0 }}) {
        start += p.dst_size.{{ axis }} * row_quads(p.taps.{{ axis }});
    }
{% endfor %}
    return start;
}

{% if kernel.holds %}
Size rows_at;  // This is the quad of shared memory where the row of each axis's output 0 would be.
#define row_word(at) word_at(at)
#define row_quad(at) uvec4( \
    word_at((at) * 4), word_at((at) * 4 + 1), word_at((at) * 4 + 2), word_at((at) * 4 + 3))

// Copies the block's rows of the table into shared memory. Those of W come first, where a block
// that is stacked on another still finds them.
int load_table() {
    int used = 0;
{% for axis in "whd" %}
    if (TABLE_{{ axis | upper }}) {
        int quads = row_quads(p.taps.{{ axis }});
        int first = corner[{{ loop.revindex }}] * quads, count = size[{{ loop.revindex }}] * quads;
        {{ "if (!is_stacked) " if axis == "w" }}for (int q = LOCAL; q < count; q += WORKGROUP) {
            uvec4 quad = table_quads(rows_start({{ loop.revindex0 }}) + first + q);
            unrolled(i, 4) word_at((used + q) * 4 + i) = quad[i];
        }
        rows_at.{{ axis }} = used - first, used += count;
    }
{% endfor %}
    return used * 4 + 15 & ~15;
}

Size first_inputs() {
    Size first = Size(corner[1], corner[2], corner[3]);
    int at = rows_start(3) * 4;
{% for axis in "dhw" %}
    if (TABLE_{{ axis | upper }} && p.block.{{ axis }} >> 16 < p.src_size.{{ axis }}) {
        first.{{ axis }} = int(table_words(at + numbers_of_block.{{ axis }}));
    }
    if (TABLE_{{ axis | upper }}) at += p.grid.{{ axis }};
{% endfor %}
    return first;
}
{% else %}
#define row_word(at) table_words(at)
#define row_quad(at) table_quads(at)
{% endif %}

{% for axis in "dhw" %}
Window window_{{ axis }}(int position, uint neutral) {
    if (!TABLE_{{ axis | upper }}) return Window(position, 1, 0, uvec2(neutral));
    int start = {{ "rows_at." ~ axis if kernel.holds else "rows_start(%d)" % loop.index0 }};
    int row = start + position * row_quads(p.taps.{{ axis }});
    uvec4 quad = row_quad(row);
    return Window(int(quad.x), int(quad.y), row, quad.zw);
}

{% endfor %}
const uint ONE = 0x3f800000;  // These are the bits of the float 1.

float weight(Window window, int tap) {
    return uintBitsToFloat(row_word(window.row * 4 + 2 + tap));
}

// Loops over taps run to the widest window's count, the same in every invocation. SwiftShader and
// lavapipe 22 both spoil the sum of an invocation that leaves such a loop before its neighbours.
// A shorter window repeats its last tap, and `live` is the mask that keeps repeats out of a sum.
int tap_position(Window window, int tap, int step) {
    return window.first + max(min(tap, window.count - 1), 0) * step;
}

uint live(Window window, int tap) { return tap < window.count ? ~0u : 0u; }
