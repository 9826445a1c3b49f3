{# Resizes a batch of images of bytes in one dispatch, as resize_early.comp, resize_across.comp and
   resize_down.comp do in three. A workgroup has a block of one result. The bytes that it reads come
   through shared memory a chunk at a time, and only what the first pass makes of them stays. #}
{% block kernels %}
{% do kernel_of("resize", [reads("src", buffer=true), TABLE, writes("dst", buffer=true)],
    ["int width height rows columns last_word", "float white", "int between_at early_at chunk_at"],
    ["int CHANNELS YUV DST_FORMAT SHARED_WORDS",
     "bool WIDE TRUNCATES HAS_EARLY SWAPS INTERLEAVED PACKED EXACT_DIVISION"],
    holds="bits") %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/batch.glsl" %}
{% include "lib/yuv.glsl" %}
{% include "lib/normalise.glsl" %}
const bool ONE_RUN = false;
{% set moved = kernel.bindings | selectattr("writes") | list %}
{% include "lib/boxes.glsl" %}

// Shared memory has the header and the descriptor, each axis's taps, and then the parts that `p` names.
const int DESCRIPTOR_AT = DESCRIPTORS * 4, TAPS_AT = DESCRIPTOR_AT + QUADS * 4;
#define shared_quad(at) ivec4(word_at(at), word_at((at) + 1), word_at((at) + 2), word_at((at) + 3))
#define part(name) shared_quad(DESCRIPTOR_AT + (name) * 4)

// A block's taps along one axis. An odd pitch puts neighbours' weights in different banks.
struct Axis { int firsts, weights, pitch, end, count, shift, outputs; };
Axis across, down;

Axis load_axis(ivec4 taps, int first, int outputs, int at) {
    int quads = taps.z + 3 >> 2;
    int weights = at + outputs, pitch = quads * 4 + 1, end = at + outputs * (quads * 4 + 2);
    Axis axis = Axis(at, weights, pitch, end, taps.z, taps.w, outputs);
    for (int n = LOCAL; n < outputs; n += WORKGROUP) word_at(at + n) = entry(taps.x + first + n);
    for (int n = LOCAL; n < outputs * quads; n += WORKGROUP) {
        ivec4 four = four_entries((taps.y >> 2) + first * quads + n);
        int position = n, quad = next_small_digit(position, quads);
        unrolled(i, 4) word_at(axis.weights + position * axis.pitch + quad * 4 + i) = four[i];
    }
    return axis;
}

#define first_of(axis, position) int(word_at(axis.firsts + (position)))
#define weight_of(axis, position, tap) int(word_at(axis.weights + (position) * axis.pitch + (tap)))

// Returns the first input that a block reads, and how many it reads. A flip reverses their order.
ivec2 span_of(Axis axis) {
    int a = first_of(axis, 0), b = first_of(axis, axis.outputs - 1);
    return ivec2(min(a, b), abs(a - b) + axis.count);
}

ivec4 source;  // The image's first byte, pitch and rows.
ivec2 row_span;
bool skips_rows;  // If so, each output has rows of its own.

int image_row(int row) {
    int tap = skips_rows ? next_small_digit(row, down.count) : row;
    return clamp((skips_rows ? first_of(down, row) : row_span.x) + tap, 0, source.z - 1);
}

int row_start(int row) { return source.x + image_row(row) * source.y; }

int row_of(int y) { return skips_rows ? y * down.count : first_of(down, y) - row_span.x; }

#define FRAME Frame(source, part(CHROMA), part(PHASE), part(GAINS))

// A frame is converted as it is loaded, from the four pixels that hold byte `left` of its RGB.
void convert_chunk(int top, int count, int left, int quads) {
    int runs = (quads * 4 + 2) / 3;
    for (int n = LOCAL; n < count * runs; n += WORKGROUP) {
        int row = n, run = next_small_digit(row, runs);
        uvec3 bytes = run_at(FRAME, image_row(top + row), (left / 12 + run) * 4);
        unrolled(i, 3) if (run * 3 + i < quads * 4) {
            word_at(p.chunk_at + row * quads * 4 + run * 3 + i) = bytes[i];
        }
    }
}

// Copies whole quads of `count` rows, from the quad that holds byte `left` of each. Every eight
// invocations have one cache line, so that no two subgroups ask for the same one.
void copy_chunk(int top, int count, int left, int quads) {
    int slots = quads + 14 & ~7;
    for (int first = LOCAL; first < count * slots; first += BURST * WORKGROUP) {
        uvec4 loaded[BURST];
        int places[BURST];
        unrolled(k, BURST) {
            int row = min(first + k * WORKGROUP, count * slots - 1), slot = next_small_digit(row, slots);
            int start = row_start(top + row) + left >> 4, quad = slot - (start & 7);
            places[k] = first + k * WORKGROUP < count * slots && uint(quad) < quads ? row * quads + quad : -1;
            if (places[k] >= 0) loaded[k] = src_quads(p.src_base + min(start + quad, p.last_word >> 2));
        }
        unrolled(k, BURST) if (places[k] >= 0) {
            unrolled(i, 4) words[skipping(p.chunk_at + places[k] * 4) + i] = loaded[k][i];
        }
    }
}

void load_chunk(int top, int count, int left, int quads) {
    if (YUV > 0 && is_yuv(FRAME)) convert_chunk(top, count, left, quads);
    else copy_chunk(top, count, left, quads);
    barrier();
}

// Returns the byte of shared memory that holds byte `left` of a row.
int chunk_byte(int top, int row, int left, int quads) {
    int row_at = (p.chunk_at + row * quads * 4) * 4;
    int skew = YUV > 0 && is_yuv(FRAME) ? left % 12 : (row_start(top + row) + left) & 15;
    return row_at + skew;
}

// Computes one pixel of the pass across, whose taps start at `byte` of shared memory.
void sum_across(int byte, int row, int x) {
    ivec4 sums = ivec4(TRUNCATES ? 0 : 1 << across.shift - 1);
    uint carried = word_at(byte >> 2);
    int tap = 0;
    do {
        ivec4 weights;
        unrolled(i, 4) weights[i] = weight_of(across, x, tap + i);
        unrolled(k, CHANNELS) {
            uint next = word_at((byte >> 2) + (tap >> 2) * CHANNELS + k + 1);
            ivec4 bytes = bytes_of(straddled(carried, next, byte));
            unrolled(i, 4) if (!TRUNCATES || k * 4 + i < 2 * CHANNELS) {
                sums[(k * 4 + i) % CHANNELS] += bytes[i] * weights[(k * 4 + i) / CHANNELS];
            }
            carried = next;
        }
    } while ((tap += 4) < across.count);
    sums >>= across.shift;
    int at = row * across.outputs + x;
    if (!WIDE) word_at(p.between_at + at) = word_of(sums);
    else unrolled(k, 2) {
        uint pair = uint(sums[k * 2] & 0xffff) | uint(sums[k * 2 + 1]) << 16;
        word_at(p.between_at + at * 2 + k) = pair;
    }
}

ivec4 pixel_between(int row, int x) {
    int at = row * across.outputs + x;
    if (!WIDE) return bytes_of(word_at(p.between_at + at));
    uvec4 pairs = uvec2(word_at(p.between_at + at * 2), word_at(p.between_at + at * 2 + 1)).xxyy;
    return ivec4(pairs << uvec4(16, 0, 16, 0)) >> 16;
}

// The last taps' words, and one after them, are read even where they have no weight.
#define quads_for(bytes) ((bytes) + 4 * CHANNELS + 34 >> 4)

void rows_first(ivec2 columns, int rows) {
    int left = columns.x * CHANNELS, quads = quads_for(columns.y * CHANNELS);
    int chunk = (ROOM - p.chunk_at) / (quads * 4);
    for (int top = 0; top < rows; top += chunk) {
        int count = min(chunk, rows - top);
        load_chunk(top, count, left, quads);
        for (int n = LOCAL; n < count * across.outputs; n += WORKGROUP) {
            int row = n, x = next_small_digit(row, across.outputs);
            sum_across(chunk_byte(top, row, left, quads) + first_of(across, x) * CHANNELS - left, top + row, x);
        }
        barrier();
    }
}

// Filters down before it filters across, as Pillow 13 does for some sizes. Each chunk is then a
// narrow strip of all the rows.
void columns_first(ivec2 columns, int rows) {
    int pitch = quads_for(columns.y * CHANNELS) * 4, length = columns.y * CHANNELS + 3 >> 2;
    int quads = min((ROOM - p.chunk_at) / (rows * 4), (length + 11) / 4), strip = quads * 4 - 5;
    for (int done = 0; done < length; done += strip) {
        int left = columns.x * CHANNELS + done * 4, count = min(strip, length - done);
        load_chunk(0, rows, left, quads);
        for (int n = LOCAL; n < count * down.outputs; n += WORKGROUP) {
            int y = n, word = next_small_digit(y, count), tap = 0;
            ivec4 sums = ivec4(1 << down.shift - 1);
            do {
                int byte = chunk_byte(0, row_of(y) + tap, left, quads) + word * 4;
                uint four_bytes = straddled(word_at(byte >> 2), word_at((byte >> 2) + 1), byte);
                sums += bytes_of(four_bytes) * weight_of(down, y, tap);
            } while (++tap < down.count);
            word_at(p.early_at + y * pitch + done + word) = word_of(sums >> down.shift);
        }
        barrier();
    }
    for (int n = LOCAL; n < down.outputs * across.outputs; n += WORKGROUP) {
        int y = n, x = next_small_digit(y, across.outputs);
        sum_across((p.early_at + y * pitch) * 4 + (first_of(across, x) - columns.x) * CHANNELS, y, x);
    }
    barrier();
}

ivec4 sum_down(int y, int x) {
    ivec4 sums = ivec4(1 << down.shift - 1);
    int tap = 0, row = row_of(y);
    do sums += pixel_between(row + tap, x) * weight_of(down, y, tap) >> (TRUNCATES ? 16 : 0);
    while (++tap < down.count);
    return clamp(sums >> down.shift, 0, 255);
}

void invoke(uint id) {
    uint image = workgroup;
    int left = next_digit(image, (p.width + p.columns - 1) / p.columns) * p.columns;
    int top = next_digit(image, (p.height + p.rows - 1) / p.rows) * p.rows;
    int columns = min(p.columns, p.width - left), rows = min(p.rows, p.height - top);
    if (SHARES_GROUPS) barrier();  // Wait until the last block's shared memory is free.
    for (int n = LOCAL; n < TAPS_AT; n += WORKGROUP) {
        int other_descriptors = n < DESCRIPTOR_AT ? 0 : int(image) * QUADS * 4;
        word_at(n) = entry(n + other_descriptors);
    }
    barrier();
    bool is_early = HAS_EARLY && part(EARLY_TAPS).z > 0;
    source = part(HAS_EARLY ? EARLY_ROWS : ACROSS_ROWS);
    across = load_axis(part(ACROSS_TAPS), left, columns, TAPS_AT);
    down = load_axis(part(is_early ? EARLY_TAPS : DOWN_TAPS), top, rows, across.end);
    barrier();
    row_span = span_of(down), skips_rows = rows * down.count < row_span.y;
    if (HAS_EARLY) if (is_early) columns_first(span_of(across), min(rows * down.count, row_span.y));
    if (!is_early) rows_first(span_of(across), min(rows * down.count, row_span.y));

    const bool PLANAR = !PACKED && !INTERLEAVED;
    const int PLANES = PLANAR ? CHANNELS : 1, CELL = PACKED ? 4 : PLANAR ? 1 : CHANNELS;
    Box box = box_of(int[5](int(image), 0, top, left, 0), int[5](1, PLANES, rows, columns, CELL),
        int[5](0, PLANES, p.height, p.width, CELL), 16 / DST_BYTES, p.chunk_at);
    vec4 mean = intBitsToFloat(shared_quad(MEAN * 4));
    vec4 deviation = intBitsToFloat(shared_quad(DEVIATION * 4));
    Header header = Header(mean, deviation, part(FILL));
    ivec4 picture = part(PICTURE) - ivec4(left, left, top, top);
    for (int n = LOCAL; n < rows * columns; n += WORKGROUP) {
        int y = n, x = next_small_digit(y, columns);
        bool is_shown = x >= picture.x && x < picture.y && y >= picture.z && y < picture.w;
        ivec4 bytes = mix(header.fill, is_early ? pixel_between(y, x) : sum_down(y, x), bvec4(is_shown));
        unrolled(c, PLANES * CELL) {
            int at = place_in(box, int(image), PLANAR ? c : 0, top + y, left + x, PLANAR ? 0 : c);
            word_at(at) = normalised(header, c, bytes[channel_for(c)]);
        }
    }
    barrier();
    dst_store_box(box);
}
