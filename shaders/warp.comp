{# Warps a batch of images of bytes, each by its own matrix. An invocation does four pixels of a row. #}
{% block kernels %}
{% do kernel_of("warp", [reads("src", buffer=true), TABLE, writes("dst", buffer=true)],
    ["int width height last_word", "float white"],
    ["int CHANNELS YUV DST_FORMAT TAPS EDGES", "bool SWAPS INTERLEAVED PACKED EXACT_DIVISION"], lanes=[4]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/batch.glsl" %}
{% include "lib/yuv.glsl" %}
{% include "lib/normalise.glsl" %}
{% include "lib/cubic.glsl" %}

// The rest of a descriptor: (start, pitch, width, height); the pixels that are held, as (left, top,
// columns, rows); and for x, y and w, the low and then the high words of the matrix's row.
#define part(image, quad) descriptor(image, SHARED_QUADS + (quad))
const int CONSTANT = 0, BORDER = 1, REFLECT = 2;

// Positions are 64-bit integers. In float32, nearest would often take the wrong pixel.
struct Wide { uvec4 low, high; };

Wide multiply_add(Wide a, ivec4 factor, Wide b) {
    uvec4 low, high, carry;
    umulExtended(a.low, uvec4(factor), high, low);
    low = uaddCarry(low, b.low, carry);
    return Wide(low, high + a.high * uvec4(factor) - (a.low & uvec4(factor >> 31)) + b.high + carry);
}

vec4 rounded(Wide a) { return vec4(ivec4(a.high + (a.low >> 31))) * 4294967296.0 + vec4(ivec4(a.low)); }

Wide form(int image, int row, ivec4 x, int y) {
    uvec4 low = uvec4(part(image, 2 + 2 * row)), high = uvec4(part(image, 3 + 2 * row));
    Wide start = multiply_add(Wide(low.yyyy, high.yyyy), ivec4(y), Wide(low.zzzz, high.zzzz));
    return multiply_add(Wide(low.xxxx, high.xxxx), x, start);
}

struct Position { ivec4 first; vec4 fraction; };
struct Tap { ivec4 at; bvec4 inside; vec4 weight; };

Position position_of(Wide numerator, Wide w) {
    const float FARTHEST = 4194304.0;
    bvec4 at_infinity = equal(w.low | w.high, uvec4(0));
    vec4 divisor = mix(rounded(w), vec4(1), at_infinity);
    vec4 rough = mix(clamp(rounded(numerator) / divisor, -FARTHEST, FARTHEST), vec4(-FARTHEST), at_infinity);
    ivec4 first = ivec4(roundEven(rough * 0.5)) * 2;  // Even, so that a tie still goes to even.
    vec4 rest = divide(rounded(multiply_add(w, -first, numerator)), divisor);
    rest = mix(rest, vec4(0), equal(abs(rough), vec4(FARTHEST)));
    vec4 whole = TAPS == 1 ? roundEven(rest) : floor(rest);
    return Position(first + ivec4(whole), rest - whole);
}

Tap tap_of(Position position, int k, int size, int origin, int held) {
    ivec4 at = position.first + k - int(TAPS == 4);
    vec4 x = abs(position.fraction - float(k - int(TAPS == 4))), weight = TAPS == 1 ? vec4(1) : 1 - x;
    vec4 near = keys_near(x), far = keys_far(x);
    if (TAPS == 4) weight = mix(near, far, bvec4(k == 0 || k == 3));
    bvec4 inside = lessThan(uvec4(at), uvec4(size));
    if (EDGES == REFLECT) {
        int period = max(2 * size - 2, 1);
        at = ivec4(uvec4(abs(at)) % period);
        at = min(at, period - at);
    }
    return Tap(clamp(at - origin, 0, held - 1), inside, weight);
}

uint pixel(int byte) {
    return straddled(word_with(byte), CHANNELS > 1 ? word_with(byte + 4) : 0, byte);
}

void invoke(uint id) {
    int x = next_digit(id, p.width + 3 >> 2) * 4, y = next_digit(id, p.height), image = int(id);
    ivec4 source = part(image, 0), held = part(image, 1), columns = min(x + LANE_NUMBERS, p.width - 1);
    Header header = read_header(image);
    Frame frame = frame_of(image, source);
    Wide w = form(image, 2, columns, y);
    Position xs = position_of(form(image, 0, columns, y), w), ys = position_of(form(image, 1, columns, y), w);
    vec4 sums[4] = vec4[4](vec4(0), vec4(0), vec4(0), vec4(0));
    int k = 0;
    do {  // Two taps at a time. All sixteen would take too many registers.
        Tap down = tap_of(ys, k / TAPS, source.w, held.y, held.w);
        unrolled(i, TAPS > 1 ? 2 : 1) {
            Tap across = tap_of(xs, k % TAPS + i, source.z, held.x, held.z);
            uvec4 words;
            unrolled(lane, 4) {
                int byte = source.x + down.at[lane] * source.y + across.at[lane] * CHANNELS;
                words[lane] = pixel(byte);
            }
            if (YUV > 0) if (is_yuv(frame)) words = pixels_at(frame, down.at, across.at);
            bvec4 inside = mix(down.inside, across.inside, down.inside);
            unrolled(c, CHANNELS) {
                ivec4 values = ivec4(words >> c * 8 & 0xff);
                if (EDGES == CONSTANT) values = mix(ivec4(header.fill[c]), values, inside);
                sums[c] += vec4(values) * (down.weight * across.weight);
            }
        }
    } while ((k += 2) < TAPS * TAPS);
    ivec4 bytes[4];
    unrolled(c, CHANNELS) {  // An empty box has no width.
        bytes[c] = mix(ivec4(roundEven(clamp(sums[c], 0, 255))), ivec4(header.fill[c]), bvec4(source.z == 0));
    }
    normalise_and_store(header, image, y, x, bytes);
}
