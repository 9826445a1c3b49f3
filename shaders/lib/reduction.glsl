// The maximum over a segment of the channels, or where it is. The kernel runs once for each
// channel, and the best so far stays in registers. The first of equals wins, and so does a NaN.
// A cluster's members take the channels in turn.
Word best[ROWS * RUN];  // These are keys, and not values.
Int winners[ROWS * RUN];

// Flips all but the sign of a negative float, so that it sorts as an integer. It is its own
// inverse.
Word mirror_negative(Word top) {
    Bits negative = Bits(Int(top.high) >> 31);
    return Word(REDUCED_TYPE == DOUBLE ? top.low ^ negative : top.low, top.high ^ negative >> 1);
}

Word rank_of(Word a) {
    Word key = order_of(REDUCED_TYPE, a);
    if (REDUCES == AMAX && is_real(REDUCED_TYPE)) {  // This key can be undone, even for -0.
        key = mirror_negative(REDUCED_TYPE == DOUBLE ? a : Word(Bits(0), a.low << unused_bits(REDUCED_TYPE)));
    }
    return choose(is_nan(REDUCED_TYPE, a), NAN_KEY, key);
}

Word value_of(Word key) {
    if (format_of(REDUCED_TYPE) == UNSIGNED) key.high ^= 0x80000000u;
    if (is_real(REDUCED_TYPE)) key = mirror_negative(key);
    if (bits_in(REDUCED_TYPE) == 64) return key;
    if (is_real(REDUCED_TYPE)) return word(key.high >> unused_bits(REDUCED_TYPE));
    return wrapped(REDUCED_TYPE, word(key.high));
}

// Rows are chosen by comparing, since an index that varies would put the arrays in memory.
void accumulate(int row, Word results[RUN]) {
    Int numbered = channel + LANE_NUMBERS;
    unrolled(c, RUN) {
        Word key = rank_of(results[c]);
        if (LANES > 1) key = choose(above(Int(channels), numbered), key, LOWEST_KEY);
        unrolled(r, ROWS) {
            Mask wins = mix(Mask(false), precedes(best[r * RUN + c], key), Mask(ROWS == 1 || r == row));
            best[r * RUN + c] = choose(wins, key, best[r * RUN + c]);
            winners[r * RUN + c] = mix(winners[r * RUN + c], numbered, wins);
        }
    }
}

void keep_better(inout Word key, inout Int winner, Word other, Int rival) {
    Mask earlier = mix(above(winner, rival), Mask(false), precedes(other, key));
    Mask wins = either(precedes(key, other), earlier);
    key = choose(wins, other, key), winner = mix(winner, rival, wins);
}

Word outcome(int at, int first_index) {
    Word key = best[at];
    Int winner = winners[at];
{% if variant.lanes == 4 %}
{% for turn in ("yxwz", "zwxy") %}
    keep_better(key, winner, Word(key.low.{{ turn }}, key.high.{{ turn }}), winner.{{ turn }});
{% endfor %}
{% endif %}
{% if kernel.in_clusters %}
    for (int distance = 1; distance < CLUSTER; distance *= 2) {
        Bits low = bits_in(REDUCED_TYPE) == 64 ? partners(key.low, distance) : key.low;
        Word other = Word(low, partners(key.high, distance));
        keep_better(key, winner, other, Int(partners(Bits(winner), distance)));
    }
{% endif %}
    if (REDUCES == RANKED) return Word(~Bits(winner + first_index), key.high);
    return REDUCES == ARGMAX ? word(Bits(winner + first_index)) : value_of(key);
}

void reduce_channels(Item item, int segment, int size, int first_index) {
{% set cluster, member = ("CLUSTER", "member") if kernel.in_clusters else (1, 0) %}
    // A step that only loads is shorter than a turn of the loop, so several go in each.
    const int TURNS = {{ 'COLUMNS == 1 && LANES == 4 ? 4 : 1' if kernel.name == 'map_fused' else 1 }};
    int first = segment * size, k = 0;
    unrolled(i, ROWS * RUN) best[i] = LOWEST_KEY, winners[i] = Int(first);
    do {  // A short segment repeats its last channels: see the note on loops in lib/table.glsl.
        unrolled(turn, TURNS) {
            int offset = k + (turn * {{ cluster }} + {{ member }}) * LANES;
            channel = min(first + min(offset, size - LANES), channels - 1 & ~(LANES - 1));
            run(item);
        }
    } while ((k += TURNS * {{ cluster }} * LANES) < size);
    Word results[RUN], none[{{ inputs | length }}];
    unrolled(r, ROWS) if (r == 0 || item.h + r < item.stop) {
        Position at = Position(image, segment, item.d, item.h + r, item.w);
        unrolled(c, RUN) results[c] = last(outcome(r * RUN + c, first_index), none, at);
        {{ "if (member == 0 && !is_spare) " if kernel.in_clusters }}write_columns(at, results);
    }
}
