// The last steps for a batch of images, which normalise its bytes and store them.
const int SRC_FORMAT = UNSIGNED;
{% include "lib/real.glsl" %}

struct Header { vec4 mean, deviation; ivec4 fill; };

Header read_header(int image) {
    vec4 mean = intBitsToFloat(four_entries(MEAN));
    vec4 deviation = intBitsToFloat(four_entries(DEVIATION));
    return Header(mean, deviation, descriptor(image, FILL));
}

// Returns the image's channel that gives channel `c` of the result. Padding repeats the last.
int channel_for(int c) { return min(SWAPS && (c & 1) == 0 ? 2 - c : c, CHANNELS - 1); }

// Returns the result's bits for bytes of channel `c`. A fill of -1 gives 0.
Bits normalised(Header header, int c, Int bytes) {
    // `white` is 255. As a constant, compilers would multiply by its reciprocal.
    precise Real centred = divide(Real(bytes), Real(p.white)) - header.mean[c];
    if (DST_FORMAT == UNSIGNED) return Bits(bytes);
    Bits scaled = encode(divide(centred, Real(header.deviation[c])));
    return mix(Bits(0), scaled, above(bytes, Int(-1)));
}

{% if variant.lanes == 4 %}
// Stores four pixels of a row, which are whole words of the result.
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

// `bytes` is by channel, with a pixel in each lane.
void normalise_and_store(Header header, int image, int y, int x, ivec4 bytes[4]) {
    uvec4 bits[4];
    unrolled(c, 4) bits[c] = normalised(header, c, bytes[channel_for(c)]);
    store(image, y, x, bits);
}
{% endif %}
