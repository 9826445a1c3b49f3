// Turns a grid's coordinate into taps along one axis, as operators/sampling/coordinates.py does.
{% include "lib/cubic.glsl" %}
const int ZEROS = 0, BORDER = 1, REFLECTION = 2;
const float FARTHEST = 1073741824.0;

// `at` is within the part that is held, and `live` masks out the taps that were not.
struct Taps { ivec4 at; uvec4 live; vec4 weight, slope; };

// Returns the position once the padding has folded it into the axis, and its derivative.
vec2 padded(float position, int size) {
    float last = float(size - 1), slope = 1;
    if (PADDING == ZEROS) return vec2(position, 1);
    if (PADDING == REFLECTION) {
        float low = ALIGNED ? 0 : -0.5, period = max(2 * (ALIGNED ? last : last + 1), 1);
        precise float distance = abs(position - low);
        precise float rest = distance - floor(quotient(distance, period)) * period;
        precise float back = period - rest, folded = min(abs(rest), abs(back)) + low;
        slope = (position < low) != (rest > back) ? -1 : 1;
        position = folded;
    }
    return vec2(clamp(position, 0, last), position > 0 && position < last ? slope : 0);
}

Taps taps_of(float coordinate, int size, int origin, int held) {
    float scale = 0.5 * float(ALIGNED ? size - 1 : size);
    precise float scaled = (tamed(coordinate) + 1) * scale - (ALIGNED ? 0 : 0.5);
    vec2 position = vec2(clamp(scaled, -FARTHEST, FARTHEST), 1);
    if (TAPS < 4) position = padded(position.x, size);
    float first = TAPS == 1 ? roundEven(position.x) : floor(position.x);
    precise float t = position.x - first;
    precise vec4 weight = TAPS == 1 ? vec4(1) : vec4(1 - t, t, 0, 0), slope = vec4(-1, 1, 0, 0);
    ivec4 at = int(first) + ivec4(0, 1, 2, 3);
    if (TAPS == 4) {
        precise vec2 near = vec2(t, 1 - t), far = near + 1;
        weight.yz = keys_near(near);
        weight.xw = keys_far(far);
        slope.yz = (3.75 * near - 4.5) * near * vec2(1, -1);
        slope.xw = ((-2.25 * far + 7.5) * far - 6) * vec2(1, -1);
        unrolled(k, 4) at[k] = int(padded(float(at[k] - 1), size).x);
    }
    ivec4 within = clamp(at - origin, 0, held - 1);
    uvec4 live = mix(uvec4(0), uvec4(~0u), equal(within, at - origin));
    return Taps(within, live, weight, slope * (scale * position.y));
}
