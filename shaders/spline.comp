{# A B-spline of ORDER 0, 1 or 3, or the label with the most linear weight, at positions that come
   from a matrix or from an array of coordinates. A matrix's terms are summed in float64 and in SciPy's
   order, since the last bit decides a tie or an edge. #}
{% block kernels %}
{% for name, precision in [("spline", "single"), ("spline_double", "double")] %}
{% do kernel_of(name,
    [reads("src", buffer=true), reads("positions", buffer=true), writes("dst", buffer=true)],
    ["Size size origin corner src_size dst_size", "int margin lanes runs fill_low fill_high"],
    ["int SRC_FORMAT POSITIONS_FORMAT DST_FORMAT SAMPLED_AXES ORDER EXTENSION COLUMNS",
     "bool HAS_MATRIX FILLS VOTES EXACT_DIVISION"],
    lanes=[1], options={"precision": precision}) %}
{% endfor %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/numbers.glsl" %}
{% include "lib/positions.glsl" %}

const int NEAREST = 0, MIRROR = 1;
// SAMPLED_AXES has a bit for each of D, H and W. Along any other axis, an output reads its own index.
#define is_sampled(axis) ((SAMPLED_AXES >> (axis) & 1) != 0)
const int TAPS_D = is_sampled(0) ? ORDER + 1 : 1;
const int TAPS_H = is_sampled(1) ? ORDER + 1 : 1;
const int TAPS_W = is_sampled(2) ? ORDER + 1 : 1;
#define along(size, axis) ivec3(size.d, size.h, size.w)[axis]

ivec4 cells[3];  // For each axis, the offset of each tap.
Number weights[3][4];
bool is_outside, is_held;  // Whether the position is past an edge, and whether `src` has all its taps.

{% if precision == "double" %}
const Number SIXTH = Word(0x55555555, 0x3fc55555), TWO_THIRDS = Word(0x55555555, 0x3fe55555);
const Number HALF = Word(0, 0x3fe00000);
#define minus(a, b) plus(a, opposite(b))
#define fraction_of(exact, position) minus(exact, double_of(int(position.high)))
{% else %}
const Number SIXTH = 1.0 / 6, TWO_THIRDS = 2.0 / 3, HALF = 0.5;
#define minus(a, b) ((a) - (b))
#define fraction_of(exact, position) (float(int(position.low >> 1)) / 2147483648.0)
{% endif %}

// These are the cubic B-spline at the distances `t` and `2 - t`.
Number near_weight(Number t) { return minus(TWO_THIRDS, times(times(t, t), minus(UNITY, times(t, HALF)))); }
Number far_weight(Number t) { return times(times(t, t), times(t, SIXTH)); }

// Returns the remainder that lies from 0 to `period - 1`.
int modulo(int index, int period) {
    int sign = index >> 31;
    return (int(uint(index ^ sign) % uint(period)) ^ sign) + (period & sign);
}

// Returns the cells that four taps read, once the array is extended past its edges.
ivec4 extended_taps(int whole, uint fraction, int size) {
    bool rounds_up = fraction >= 0x80000000u;
    int period = EXTENSION == MIRROR ? max(2 * size - 2, 1) : 2 * size, start = whole;
    if (EXTENSION != NEAREST && !FILLS) {
        start = modulo(whole, period);
        // Where the extension runs backwards, a tie goes the other way.
        bool is_backwards = start >= size - int(EXTENSION == MIRROR && whole < 0);
        if (ORDER == 0) rounds_up = rounds_up && !(fraction == 0x80000000u && is_backwards);
    }
    ivec4 taps = start + (ORDER == 0 ? int(rounds_up) : -(ORDER / 2)) + ivec4(0, 1, 2, 3);
    if (EXTENSION != NEAREST) {
        ivec4 is_before = taps >> 31, is_past = period - 1 - taps >> 31;
        taps += (is_before & period) - (is_past & period);
        taps = min(taps, period - taps - int(EXTENSION != MIRROR));
    }
    return clamp(taps, 0, size - 1);
}

int stride_of(int axis) { return ivec3(p.src_size.h * p.src_size.w, p.src_size.w, 1)[axis]; }

// `skipped` is how many cells of this axis were cropped off the front of `src`.
void find_taps(int axis, Word exact, int skipped) {
    Word position = as_fixed(exact);
    int size = along(p.size, axis), whole = int(position.high) + p.margin - skipped;
    ivec4 wanted = extended_taps(whole, position.low, size) - along(p.origin, axis);
    ivec4 held = clamp(wanted, 0, along(p.src_size, axis) - 1);
    unrolled(tap, ORDER + 1) is_held = both(is_held, held[tap] == wanted[tap]);
    cells[axis] = held * stride_of(axis);
    Number t = fraction_of(exact, position), rest = minus(UNITY, t);
    if (ORDER == 1) weights[axis] = Number[4](rest, t, t, t);
    if (ORDER == 3) weights[axis] = Number[4](far_weight(rest), near_weight(t), near_weight(rest), far_weight(t));
    if (FILLS) is_outside = either(is_outside, either(whole < 0, whole + int(any_bit(position.low)) >= size));
}

Word element(int plane, int z, int y, int x) {
    return load_whole(src, SRC, plane + cells[0][z] + cells[1][y] + cells[2][x]);
}

Word weighted_sum(int plane) {
    Number total = NOUGHT;
    int z = 0;
    do {
        Number sheet = NOUGHT;
        unrolled(y, TAPS_H) {
            Number row = NOUGHT;
            unrolled(x, TAPS_W) row = plus(row, times(number_in(element(plane, z, y, x)), weights[2][x]));
            sheet = plus(sheet, times(row, weights[1][y]));
        }
        total = plus(total, times(sheet, weights[0][z]));
    } while (++z < TAPS_D);
{% if precision == "single" %}
    // SciPy rounds halves away from zero.
    if (DST_FORMAT >= SIGNED) total = trunc(plus(total, total < 0 ? -0.5 : 0.5));
{% endif %}
    return element_for(total);
}

{% if precision == "single" %}
// Returns an unsigned number that sorts as the labels do. Unlike `order_of`, it tells -0 from 0,
// since those are two labels.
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
    const int CORNERS = VOTES ? TAPS_D * TAPS_H * TAPS_W : 1;
    const float TIE = 1e-6;
    Word labels[8], best = Word(0, 0);
    float shares[8], most = -1;
    unrolled(i, CORNERS) {
        int z = i / (TAPS_H * TAPS_W), y = i / TAPS_W % TAPS_H, x = i % TAPS_W;
        labels[i] = element(plane, z, y, x);
        shares[i] = weights[0][z] * weights[1][y] * weights[2][x];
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

Word sample_at_taps(int plane) {
    Word value;
{% if precision == "single" %}
    if (VOTES) value = vote(plane);
    else
{% endif %}
    if (ORDER > 0) value = weighted_sum(plane);
    else value = element(plane, 0, 0, 0);
    return choose(is_outside, Word(p.fill_low, p.fill_high), value);
}

void keep_index(int axis, int index) {
    cells[axis] = ivec4((index - along(p.origin, axis)) * stride_of(axis));
}

// A row is made of `p.runs` runs. An invocation makes COLUMNS outputs of one run, `p.lanes` apart.
void invoke(uint id) {
    int lane = next_digit(id, p.lanes);
    int first = next_digit(id, p.runs) * p.lanes * COLUMNS + lane, row = int(id);
    int y = next_digit(id, p.dst_size.h) + p.corner.h, z = next_digit(id, p.dst_size.d) + p.corner.d;
    int plane = int(id) * p.src_size.d * p.src_size.h * p.src_size.w, step = 0;
    Word row_starts[3], slopes[3], before;
    int skipped[3];
    is_outside = false, is_held = true;
    unrolled(axis, 3) weights[axis] = Number[4](UNITY, UNITY, UNITY, UNITY), cells[axis] = ivec4(0);
    if (HAS_MATRIX) {
        keep_index(0, z), keep_index(1, y);
        before = matrix_entry(2, BEFORE);
        unrolled(axis, 3) if (is_sampled(axis)) {
            Word start = matrix_entry(axis, OFFSET);
            if (is_sampled(0)) start = with_term(start, shifted(z, matrix_entry(0, BEFORE)), matrix_entry(axis, 0));
            if (is_sampled(1)) start = with_term(start, shifted(y, matrix_entry(1, BEFORE)), matrix_entry(axis, 1));
            row_starts[axis] = start, slopes[axis] = matrix_entry(axis, 2);
            skipped[axis] = int(as_fixed(matrix_entry(axis, SKIPPED)).high);
            if (!is_sampled(2)) find_taps(axis, start, skipped[axis]);  // The whole row shares these taps.
        }
    }
    do {
        int wanted = first + step * p.lanes, x = min(wanted, p.dst_size.w - 1), given = 0;
        if (is_sampled(2)) is_outside = false, is_held = true;
        if (!HAS_MATRIX) {
            unrolled(axis, 3) if (is_sampled(axis)) {
                Word exact = coordinate(given++ * p.dst_size.w + x);
                find_taps(axis, within_reach(exact), 0);
                is_outside = either(is_outside, is_nan_double(exact));
            }
        } else if (is_sampled(2)) {
            Word column = shifted(x + p.corner.w, before);
            unrolled(axis, 3) if (is_sampled(axis)) {
                Word exact = with_term(row_starts[axis], column, slopes[axis]);
                find_taps(axis, exact, skipped[axis]);
            }
        } else {
            keep_index(2, x + p.corner.w);
        }
        // A large `src` comes in parts. Coordinates may point at any part, and each part makes the
        // outputs whose taps it holds.
        bool is_ready = HAS_MATRIX ? true : either(is_held, is_outside);
        Word value = sample_at_taps(plane);
        if (both(wanted == x, is_ready)) dst_store1(row * p.dst_size.w + x, value.low, value.high);
    } while (++step < COLUMNS);
}
