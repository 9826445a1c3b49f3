{# An average along one axis, over a wide window that moves a little at a time. The axis is cut into
   sections, and an invocation has the windows that start in one. Each window is a suffix of that
   section, a sum of whole sections that an earlier pass left in `middle`, and a prefix of what
   follows those. Nothing is subtracted. #}
{% block kernels %}
{% do kernel_of("sliding_average",
    [reads("src", buffer=true), reads("tail", buffer=true), reads("middle", buffer=true),
     writes("dst", buffer=true)],
    ["int inner size kernel stride padding counted_from counted_to", "float divisor",
     "int first_section sections src_first src_size tail_first tail_size",
     "int middle_first middle_size dst_first dst_size"],
    ["int SRC_FORMAT TAIL_FORMAT MIDDLE_FORMAT DST_FORMAT", "bool COUNTS EXACT_DIVISION"],
    lanes=[1]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/real.glsl" %}

const int SECTION = 16;  // vkops/compiler/sliding.py has it too.
int outer, inner;

// Each source holds only a part of the axis. What lies outside that is in no window that is stored.
#define place(name, at) \
    (outer * p.name##_size + clamp((at) - p.name##_first, 0, p.name##_size - 1)) * p.inner + inner

float head_at(int at) { return uint(at) < p.size ? decode(src_load(place(src, at))) : 0.0; }

float tail_at(int at) { return uint(at) < p.size ? decode(tail_load(place(tail, at))) : 0.0; }

void invoke(uint id) {
    inner = next_digit(id, p.inner);
    int section = p.first_section + next_digit(id, p.sections);
    outer = int(id);
    int start = section * SECTION - p.padding, rest = p.kernel % SECTION, tail = start + p.kernel - rest;

    precise float suffixes[SECTION], prefix = 0.0;
    suffixes[SECTION - 1] = head_at(start + SECTION - 1);
    unrolled(i, SECTION - 1) {
        suffixes[SECTION - 2 - i] = head_at(start + SECTION - 2 - i) + suffixes[SECTION - 1 - i];
    }
    unrolled(i, SECTION - 1) prefix += i < rest ? tail_at(tail + i) : 0.0;
    float whole_sections = uintBitsToFloat(middle_load(place(middle, section)));

    unrolled(i, SECTION) {
        uint position = section * SECTION + i;
        int skipped = next_digit(position, p.stride), stored = int(position) - p.dst_first;
        int count = min(start + i + p.kernel, p.counted_to) - max(start + i, p.counted_from);
        precise float total = suffixes[i] + prefix + whole_sections;
        if (skipped == 0 && uint(stored) < p.dst_size) {
            float divisor = COUNTS ? p.divisor * float(count) : p.divisor;
            dst_store((outer * p.dst_size + stored) * p.inner + inner, encode(divide(total, divisor)));
        }
        prefix += tail_at(tail + rest + i);
    }
}
