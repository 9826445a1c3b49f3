{# One round of a merge sort that keeps the best k. The candidates along an axis are in sorted runs, and
   `fan` runs merge. An invocation counts those that beat its own, which is its place in the merged run.
   The candidates are the groups of GROUP elements that `picks` names, or else all the elements. #}
{% block kernels %}
{% do kernel_of("rank",
    [reads("src", buffer=true), reads("picks", buffer=true),
     writes("dst", buffer=true), writes("dst_index", buffer=true)],
    ["int size inner count run fan merged_run merged_count"],
    ["int TYPE GROUP SRC_FORMAT PICKS_FORMAT DST_FORMAT", "bool HAS_PICKS EXACT_DIVISION"], lanes=[1]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/pointwise.glsl" %}

int outer, inner;

// The last group may reach past the end of the axis.
int index_at(int candidate) {
    if (!HAS_PICKS) return candidate;
    int pick = (outer * (p.count / GROUP) + candidate / GROUP) * p.inner + inner;
    return int(picks_load1(pick, 0)) * GROUP + candidate % GROUP;
}

Word value_at(int index) {
    int at = (outer * p.size + min(index, p.size - 1)) * p.inner + inner;
    return load_whole(src, SRC, at);
}

// What is past the end gets the lowest key, and so comes last by its index.
Word key_at(int index) {
    Word value = value_at(index), key = order_of(TYPE, value);
    if (index >= p.size) return LOWEST_KEY;
    return choose(is_nan(TYPE, value), NAN_KEY, key);
}

// Counts the candidates that beat this one in the run from `first`, by bisection.
int beaten_by(Word key, int index, int first) {
    int length = min(p.run, p.count - first), winners = 0, step = 1 << findMSB(p.run);
    do {
        int rival = index_at(clamp(first + winners + step - 1, 0, p.count - 1));
        Word other = key_at(rival);
        bool wins = rival < index ? !precedes(other, key) : precedes(key, other);
        winners += wins && winners + step <= length ? step : 0;
    } while ((step >>= 1) > 0);
    return winners;
}

void invoke(uint id) {
    inner = next_digit(id, p.inner);
    int candidate = next_digit(id, p.count), merge = candidate / (p.run * p.fan);
    outer = int(id);
    int index = index_at(candidate), place = 0, run = 0;
    Word key = key_at(index);
    do place += beaten_by(key, index, (merge * p.fan + run) * p.run); while (++run < p.fan);
    if (place < p.merged_run) {
        int at = (outer * p.merged_count + merge * p.merged_run + place) * p.inner + inner;
        Word value = value_at(index);
        dst_store1(at, value.low, value.high);
        dst_index_store1(at, index, 0);
    }
}
