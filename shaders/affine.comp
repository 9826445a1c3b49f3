{# A B-spline of ORDER 0, 1 or 3 at the positions that a matrix gives, or the label with the most
   linear weight there. The table has each index's share of each coordinate. They are added in float64
   as SciPy adds them, since the last bit decides a tie or an edge. #}
{% block kernels %}
{% for name, precision in [("affine", "single"), ("affine_double", "double")] %}
{% do kernel_of(name, [reads("src", buffer=true), TABLE, writes("dst", buffer=true)],
    ["Size size origin src_size dst_size", "int margin lanes fill_low fill_high"],
    ["int SRC_FORMAT DST_FORMAT RANK ORDER EXTENSION", "bool FILLS VOTES EXACT_DIVISION"], lanes=[1], options={"precision": precision}) %}
{% endfor %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/numbers.glsl" %}

const int NEAREST = 0, MIRROR = 1, COLUMNS = 8, FIRST_AXIS = 3 - RANK, TAPS = ORDER + 1;
const int TAPS_D = RANK > 2 ? TAPS : 1, TAPS_H = RANK > 1 ? TAPS : 1;
#define along(size, axis) ivec3(size.d, size.h, size.w)[axis]

ivec4 cells[3];  // For each axis, the offset of each tap.
Number weights[3][4];

Word term(int index, int axis) {
    uvec2 bits = table_pairs(p.table_base * 2 + index * 4 + axis);
    return Word(bits.x, bits.y);
}

// With 32 bits of fraction. SciPy adds a half, which the last double below a half rounds up to 1.
Word as_fixed(Word a) {
    Word size = shift_down_sticky(shift_up(digits_of(a), 11), 1023 + 31 - (a.high >> 20 & 0x7ff));
    size.low += uint(a.low == ~0u && a.high << 1 == 0x3fdfffffu << 1);
    return choose(a.high >> 31 == 0, size, negate(size));
}

ivec4 wrapped(ivec4 indices, int period) {
    ivec4 sign = indices >> 31;
    return (ivec4(uvec4(indices ^ sign) % period) ^ sign) + (period & sign);
}

{% if precision == "double" %}
const Number SIXTH = Word(0x55555555, 0x3fc55555), TWO_THIRDS = Word(0x55555555, 0x3fe55555), HALF = Word(0, 0x3fe00000);
#define minus(a, b) plus(a, opposite(b))
#define fraction_of(exact, position) minus(exact, double_of(int(position.high)))
{% else %}
const Number SIXTH = 1.0 / 6, TWO_THIRDS = 2.0 / 3, HALF = 0.5;
#define minus(a, b) ((a) - (b))
#define fraction_of(exact, position) (float(position.low >> 1) / 2147483648.0)
{% endif %}

// These are the cubic B-spline at the distances `t` and `2 - t`.
Number near_weight(Number t) { return minus(TWO_THIRDS, times(times(t, t), minus(UNITY, times(t, HALF)))); }
Number far_weight(Number t) { return times(times(t, t), times(t, SIXTH)); }

// Returns whether the position is inside.
bool find_taps(int axis, Word exact) {
    Word position = as_fixed(exact);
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
    Number t = fraction_of(exact, position), rest = minus(UNITY, t);
    if (ORDER == 1) weights[axis] = Number[4](rest, t, t, t);
    if (ORDER == 3) weights[axis] = Number[4](far_weight(rest), near_weight(t), near_weight(rest), far_weight(t));
    return whole >= 0 && whole + int(any_bit(position.low)) < size;
}

Word element(int at) { return load_whole(src, SRC, at); }

Word weighted_sum(int plane) {
    Number total = NOUGHT;
    int z = 0;
    do {
        Number sheet = NOUGHT;
        unrolled(y, TAPS_H) {
            Number row = NOUGHT;
            unrolled(x, TAPS) row = plus(row, times(number_in(element(plane + cells[0][z] + cells[1][y] + cells[2][x])), weights[2][x]));
            sheet = plus(sheet, times(row, weights[1][y]));
        }
        total = plus(total, times(sheet, weights[0][z]));
    } while (++z < TAPS_D);
    return element_for(total);
}

{% if precision == "single" %}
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
{% endif %}

void invoke(uint id) {
    int lane = next_digit(id, p.lanes), row = int(id), y = next_digit(id, p.dst_size.h), z = next_digit(id, p.dst_size.d);
    int plane = int(id) * p.src_size.d * p.src_size.h * p.src_size.w;
    int rows_at = RANK > 2 ? p.dst_size.d : 0, columns_at = rows_at + (RANK > 1 ? p.dst_size.h : 0), step = 0;
    Word starts[3];
    unrolled(axis, 3) {
        cells[axis] = ivec4(0), weights[axis] = Number[4](UNITY, UNITY, UNITY, UNITY);
        starts[axis] = RANK > 1 ? term(rows_at + y, axis) : Word(0, 0);
        if (RANK > 2) starts[axis] = add_moderate_doubles(term(z, axis), starts[axis]);
    }
    do {
        int wanted = lane + step * p.lanes, x = min(wanted, p.dst_size.w - 1), outside = 0;
        unrolled(axis, 3) if (axis >= FIRST_AXIS) {
            outside |= int(!find_taps(axis, add_moderate_doubles(starts[axis], term(columns_at + x, axis))));
        }
        Word value;
{% if precision == "single" %}
        if (VOTES) value = vote(plane);
        else
{% endif %}
        if (ORDER > 0) value = weighted_sum(plane);
        else value = element(plane + cells[0].x + cells[1].x + cells[2].x);
        if (FILLS) value = choose(outside > 0, Word(p.fill_low, p.fill_high), value);
        if (wanted == x) dst_store1(row * p.dst_size.w + x, value.low, value.high);
    } while (++step < COLUMNS);
}
