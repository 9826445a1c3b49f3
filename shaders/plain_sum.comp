{# Averages and weighted sums in float64, or with cells that hold nothing. With those, the weights of
   the other cells are summed beside the values. A pass that is not the last KEEPS both sums, and the
   next CARRIES them on. #}
{% block kernels %}
{% for precision in ("single", "double") %}
{% do on_grid("plain_sum_" ~ precision,
    [reads("src"), reads("src_weight", buffer=true), TABLE, writes("dst"), writes("dst_weight")],
    ["int divisor_low divisor_high nodata_low nodata_high"],
    ["int TYPE TAPS_H TAPS_W", "bool WEIGHTED DIVIDES MASKED CARRIES KEEPS"], precision=precision) %}
{% endfor %}
{% endblock %}
{% from "lib/taps.glsl" import each_tap %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}
{% include "lib/numbers.glsl" %}
{% set weight_words = "(WEIGHTED ? NUMBER_WORDS : 0)" %}
{% include "lib/table.glsl" %}
{% include "lib/nodata.glsl" %}

struct Sums { Number value, weight; };
const Sums NOTHING = Sums(NOUGHT, NOUGHT);

Sums read(Item item, int d, int h, int w, bool is_live) {
    Word element = load_whole(src, SRC, src_at(item, d, h, w));
    Mask counts = both(Mask(is_live), CARRIES ? Mask(true) : negated(is_nodata(element)));
    Number weight = UNITY;
    if (CARRIES) weight = number_in(load_whole(src_weight, SRC_WEIGHT, src_weight_at(item, d, h, w)));
    return Sums(pick(counts, number_in(element), NOUGHT), pick(counts, weight, NOUGHT));
}

Sums add_tap(Sums total, Sums term, bool has_table, Window window, int tap) {
    if (!has_table) return term;
    if (WEIGHTED) {
        uvec2 bits = NUMBER_WORDS == 1
            ? uvec2(row_word(window.row * 4 + 2 + tap))
            : table_pairs(window.row * 2 + 1 + tap);
        Number share = from_words(bits);
        term = Sums(times(term.value, share), times(term.weight, share));
    }
    return Sums(plus(total.value, term.value), plus(total.weight, term.weight));
}

Sums sum(Item item, Window layers, Window rows, Window columns) {
    Sums total = NOTHING;
    int z = 0;
    do {
        Sums layer = NOTHING;
        int d = clamp(tap_position(layers, z, p.step.d), 0, p.src_size.d - 1);
        {% call each_tap("y", "h") %}
            Sums row = NOTHING;
            int h = clamp(tap_position(rows, y, p.step.h), 0, p.src_size.h - 1);
            {% call each_tap("x", "w") %}
                int w = clamp(tap_position(columns, x, p.step.w), 0, p.src_size.w - 1);
                bool is_live = (live(layers, z) & live(rows, y) & live(columns, x)) != 0;
                row = add_tap(row, read(item, d, h, w, is_live), TABLE_W, columns, x);
            {% endcall %}
            layer = add_tap(layer, row, TABLE_H, rows, y);
        {% endcall %}
        total = add_tap(total, layer, TABLE_D, layers, z);
    } while (TABLE_D && ++z < p.taps.d);
    return total;
}

// An unweighted window has its axis's share of the divisor in the table.
Number divisor_of(Window layers, Window rows, Window columns) {
    Number divisor = from_words(uvec2(p.divisor_low, p.divisor_high));
    if (TABLE_D && !WEIGHTED) divisor = times(divisor, from_words(layers.head));
    if (TABLE_H && !WEIGHTED) divisor = times(divisor, from_words(rows.head));
    if (TABLE_W && !WEIGHTED) divisor = times(divisor, from_words(columns.head));
    return divisor;
}

// A mean that would be taken for `nodata` moves by one step.
Word mean_of_the_rest(Sums total) {
    Number mean = over(total.value, total.weight);
    Word found = element_for(mean), moved = Word(found.low ^ 1, found.high);
{% if precision == "single" %}
    if (!is_real(TYPE)) {  // An integer moves towards the mean before it was rounded.
        Bits towards_mean = mix(Bits(1), Bits(~0u), above(roundEven(mean), mean));
        moved = wrapped(TYPE, word(found.low + towards_mean));
    }
    Mask is_empty = same(floatBitsToUint(total.weight), Bits(0));
{% else %}
    Mask is_empty = is_zero(total.weight);
{% endif %}
    Mask is_mistakable = both(is_nodata(found), negated(is_nan(TYPE, found)));
    return choose(is_empty, nodata(), choose(is_mistakable, moved, found));
}

void run(Item item) {
    Window layers = window_d(item.d, 0), columns = window_w(item.w, 0);
    int h = item.h;
    do {
        Window rows = window_h(h, 0);
        Sums total = sum(item, layers, rows, columns);
        if (DIVIDES) total.value = over(total.value, divisor_of(layers, rows, columns));
        Word result = element_for(total.value);
        if (MASKED) if (!KEEPS) result = mean_of_the_rest(total);
        store_whole(dst, dst_at(item, item.d, h, item.w), result);
        if (KEEPS) store_whole(dst_weight, dst_weight_at(item, item.d, h, item.w), element_for(total.weight));
    } while (++h < item.stop);
}
