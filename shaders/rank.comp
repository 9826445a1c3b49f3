{# The k best values along an axis, in order. The candidates are the groups that `picks` names, or all
   of them. An invocation counts those that beat its own, which is its place in the result. #}
{% block kernels %}
{% do kernel_of("rank",
    [reads("src", buffer=true), reads("picks", buffer=true), writes("dst", buffer=true), writes("dst_index", buffer=true)],
    ["int size inner groups k"], ["int TYPE GROUP SRC_FORMAT PICKS_FORMAT DST_FORMAT", "bool HAS_PICKS EXACT_DIVISION"], lanes=[1]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/pointwise.glsl" %}

int outer, inner;

int first_of(int group) {
    return (HAS_PICKS ? int(picks_load1((outer * p.k + group) * p.inner + inner, 0)) : group) * GROUP;
}

Word value_at(int index) {
    int at = (outer * p.size + min(index, p.size - 1)) * p.inner + inner;
    return Word(src_load1(at, 0), SRC_BYTES == 8 ? src_load1(at, 1) : 0);
}

Word key_of(Word value) {
    Word key = order_of(TYPE, value);
    return Word(key.low, is_nan(TYPE, value) ? 0x7fffffff : key.high);
}

void invoke(uint id) {
    inner = next_digit(id, p.inner);
    int member = next_digit(id, GROUP), own_group = next_digit(id, p.groups), group = 0, place = 0;
    outer = int(id);
    int index = first_of(own_group) + member;
    Word value = value_at(index), key = key_of(value);
    do {
        int first = first_of(group);
        unrolled(i, GROUP) {
            Word rival = key_of(value_at(first + i));
            bool wins = first + i < index ? !precedes(rival, key) : precedes(key, rival);
            place += int(wins) & int(first + i < p.size);
        }
    } while (++group < p.groups);
    if (index < p.size && place < p.k) {
        int at = (outer * p.k + place) * p.inner + inner;
        dst_store1(at, value.low, value.high);
        dst_index_store1(at, index, 0);
    }
}
