// The table that describes a batch of images of any sizes. vkops/vision/tables.py writes it: a
// header, a descriptor for each image, and then the taps.
const int MEAN = 0, DEVIATION = 1, DESCRIPTORS = 2;
// These number the quads of a descriptor. A warp's descriptor also starts with the SHARED_QUADS.
const int FILL = 0, CHROMA = 1, PHASE = 2, GAINS = 3, SHARED_QUADS = 4;
const int EARLY_ROWS = 4, EARLY_TAPS = 5, ACROSS_ROWS = 6, ACROSS_TAPS = 7;
const int DOWN_TAPS = 8, PICTURE = 9;
const int QUADS = {{ 12 if kernel.name == "warp" else 10 }};
const int ROW_GROUP = 4;

#define entry(at) int(table_words(p.table_base * 4 + (at)))
#define four_entries(at) ivec4(table_quads(p.table_base + (at)))
#define word_with(byte) src_words(p.src_base * 4 + min((byte) >> 2, p.last_word))
#define quad_with(byte) src_quads(p.src_base + min((byte) >> 4, p.last_word >> 2))
#define descriptor(image, part) four_entries(DESCRIPTORS + (image) * QUADS + (part))

// Grids are padded so that a subgroup never spans two images. Its loops then have one trip count:
// see the note in lib/table.glsl.
struct Taps { int firsts, weights, count, shift; };

Taps taps_of(int image, int part) {
    ivec4 taps = descriptor(image, part);
    return Taps(taps.x, taps.y, taps.z, taps.w);
}

// Returns the word at which an output's weights start. They always start on a quad.
int weights_of(Taps taps, int position) { return taps.weights + position * (taps.count + 3 & ~3); }

ivec4 bytes_of(uint word) { return ivec4(uvec4(word) >> uvec4(0, 8, 16, 24) & 0xff); }

uint word_of(ivec4 values) {
    uvec4 bytes = uvec4(clamp(values, 0, 255));
    return bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
}

{% include "lib/straddled.glsl" %}
