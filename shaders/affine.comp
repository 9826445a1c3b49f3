{# A B-spline of ORDER 0, 1 or 3 at the positions that a matrix gives, or the label with the most
   linear weight there. The table has each index's share of each coordinate. They are added in float64
   as SciPy adds them, since the last bit decides a tie or an edge. #}
{% block kernels %}
{% do kernel_of("affine", [reads("src", buffer=true), TABLE, writes("dst", buffer=true)],
    ["Size size origin src_size dst_size", "int margin lanes fill_low fill_high"],
    ["int SRC_FORMAT DST_FORMAT RANK ORDER EXTENSION", "bool FILLS VOTES EXACT_DIVISION"], lanes=[1]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/real.glsl" %}
{% include "lib/doubles.glsl" %}

const int NEAREST = 0, MIRROR = 1, COLUMNS = 8, FIRST_AXIS = 3 - RANK, TAPS = ORDER + 1;
const int TAPS_D = RANK > 2 ? TAPS : 1, TAPS_H = RANK > 1 ? TAPS : 1;
#define along(size, axis) ivec3(size.d, size.h, size.w)[axis]

ivec4 cells[3];  // For each axis, the offset of each tap.
vec4 weights[3];

Word term(int index, int axis) {
    uvec2 bits = table_pairs(p.table_base * 2 + index * 4 + axis);
    return Word(bits.x, bits.y);
}

// With 32 bits of fraction. SciPy adds a half, which the last double below a half rounds up to 1.
Word as_fixed(Word a) {
    Word size = shift_down_sticky(digits_of(a), 1023 + 31 - (a.high >> 20 & 0x7ff));
    size.low += uint(a.low == ~0u && a.high << 1 == 0x3fdfffffu << 1);
    return choose(a.high >> 31 == 0, size, negate(size));
}

ivec4 wrapped(ivec4 indices, int period) {
    ivec4 sign = indices >> 31;
    return (ivec4(uvec4(indices ^ sign) % period) ^ sign) + (period & sign);
}

// Returns whether the position is inside.
bool find_taps(int axis, Word position) {
    int size = along(p.size, axis), whole = int(position.high) + p.margin;
    int period = EXTENSION == MIRROR ? max(2 * size - 2, 1) : 2 * size;
    bool rounds_up = position.low >= 0x80000000u;
    if (ORDER == 0 && EXTENSION != NEAREST && position.low == 0x80000000u) {
        // Where the extension runs backwards, a tie goes the other way.
        rounds_up = wrapped(ivec4(whole), period).x < size - int(EXTENSION == MIRROR && whole < 0);
    }
    ivec4 at = whole + (ORDER == 0 ? int(rounds_up) : -(ORDER / 2)) + ivec4(0, 1, 2, 3);
    if (EXTENSION != NEAREST) at = wrapped(at, period), at = min(at, period - at - int(EXTENSION != MIRROR));
    int stride = ivec3(p.src_size.h * p.src_size.w, p.src_size.w, 1)[axis];
    cells[axis] = clamp(at - along(p.origin, axis), 0, along(p.src_size, axis) - 1) * stride;
    float t = float(position.low >> 1) / 2147483648.0;
    vec2 sides = vec2(t, 1 - t), near = 2.0 / 3 - sides * sides * (1 - sides / 2), far = sides * sides * sides / 6;
    weights[axis] = ORDER == 1 ? sides.yxxx : vec4(far.y, near, far.x);
    return whole >= 0 && whole + int(any_bit(position.low)) < size;
}

Word element(int at) { return Word(src_load1(at, 0), SRC_BYTES == 8 ? src_load1(at, 1) : 0); }

Word weighted_sum(int plane) {
    float total = 0;
    int z = 0;
    do {
        float sheet = 0;
        unrolled(y, TAPS_H) {
            float row = 0;
            unrolled(x, TAPS) row += decode(src_load1(plane + cells[0][z] + cells[1][y] + cells[2][x], 0)) * weights[2][x];
            sheet += row * weights[1][y];
        }
        total += sheet * weights[0][z];
    } while (++z < TAPS_D);
    return Word(floatBitsToUint(total), 0);
}

// In the order of the labels, as an unsigned number.
uvec2 key_of(Word a) {
    uvec2 key = SRC_BYTES == 8 ? uvec2(a.low, a.high) : uvec2(0, a.low << (32 - SRC_BYTES * 8 & 31));
    if (SRC_FORMAT <= BFLOAT && key.y >> 31 > 0) return ~key;
    return key ^ uvec2(0, SRC_FORMAT <= SIGNED ? 0x80000000 : 0);
}

bool is_less(Word a, Word b) {
    uvec2 x = key_of(a), y = key_of(b);
    return x.y == y.y ? x.x < y.x : x.y < y.y;
}

// Weights that differ only by their rounding are a tie, which the smaller label wins.
Word vote(int plane) {
    const int CORNERS = 1 << RANK;
    const float TIE = 1e-6;
    Word labels[8], best = Word(0, 0);
    float shares[8], most = -1;
    unrolled(i, CORNERS) {
        labels[i] = element(plane + cells[0][i >> 2] + cells[1][i >> 1 & 1] + cells[2][i & 1]);
        shares[i] = weights[0][i >> 2] * weights[1][i >> 1 & 1] * weights[2][i & 1];
    }
    unrolled(i, CORNERS) {
        float total = 0;
        unrolled(j, CORNERS) total += labels[i] == labels[j] ? shares[j] : 0;
        bool wins = total > most + (is_less(labels[i], best) ? -TIE : TIE);
        best = choose(wins, labels[i], best), most = wins ? total : most;
    }
    return best;
}

void invoke(uint id) {
    int lane = next_digit(id, p.lanes), row = int(id), y = next_digit(id, p.dst_size.h), z = next_digit(id, p.dst_size.d);
    int plane = int(id) * p.src_size.d * p.src_size.h * p.src_size.w;
    int rows_at = RANK > 2 ? p.dst_size.d : 0, columns_at = rows_at + (RANK > 1 ? p.dst_size.h : 0), step = 0;
    Word starts[3];
    unrolled(axis, 3) {
        cells[axis] = ivec4(0), weights[axis] = vec4(1);
        starts[axis] = RANK > 1 ? term(rows_at + y, axis) : Word(0, 0);
        if (RANK > 2) starts[axis] = add_doubles(term(z, axis), starts[axis]);
    }
    do {
        int wanted = lane + step * p.lanes, x = min(wanted, p.dst_size.w - 1), outside = 0;
        unrolled(axis, 3) if (axis >= FIRST_AXIS) {
            outside |= int(!find_taps(axis, as_fixed(add_doubles(starts[axis], term(columns_at + x, axis)))));
        }
        Word value;
        if (VOTES) value = vote(plane);
        else if (ORDER > 0) value = weighted_sum(plane);
        else value = element(plane + cells[0].x + cells[1].x + cells[2].x);
        if (FILLS) value = choose(outside > 0, Word(p.fill_low, p.fill_high), value);
        if (wanted == x) dst_store1(row * p.dst_size.w + x, value.low, value.high);
    } while (++step < COLUMNS);
}
