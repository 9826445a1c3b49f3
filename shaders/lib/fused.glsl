// A kernel's reads and stores, with other steps folded in. There are three short programs, held in
// specialization constants: BEFORE makes the kernel's input, AFTER takes its results, and LAST
// takes a reduction of those over the channels.
{% include "lib/pointwise.glsl" %}
{% include "lib/maps.glsl" %}
{% set mapped = kernel.bindings | selectattr("is_mapped") %}
{% set inputs = mapped | rejectattr("writes") | map(attribute="name") | list %}

const int READ_BEFORE = 1, READ_AFTER = 2, AMAX = 1, ARGMAX = 2, RANKED = 3;
const int RUN = {{ count }};
int image, channel, channels;
// This holds the domain's outer items for each image, its number of channels, the channels in a
// segment, and the number of its first channel.
ivec4 domain;
Word numbers[8];
ivec4 bounds[6];

Position position_of(int d, int h, int w) { return Position(image, channel, d, h, w); }

Word number(int n) {
    uvec2 bits = table_pairs((p.table_base + NUMBERS_AT) * 2 + n);
    return Word(Bits(bits.x), Bits(bits.y));
}

// Returns whether a position is in the box that three quads of `bounds` give: the least N, D, H and
// W, their ends, and the range of channels.
Word inside(Position at, int first) {
    ivec4 place = ivec4(at.n, at.d, at.h, at.w), low = bounds[first], high = bounds[first + 1];
    bool holds = all(greaterThanEqual(place, low)) && all(lessThan(place, high));
    Bits offsets = Bits(at.c + LANE_NUMBERS - bounds[first + 2].x);
    return word(Bits(above(Bits(holds ? bounds[first + 2].y : 0), offsets)));
}

{% for program, steps in programs.items() %}
// Runs one program. Its registers hold the value that came before, the inputs, whether the position
// is inside the bounds and not in a padding, the numbers, and each step's result.
Word {{ program | lower }}(Word value, Word inputs[{{ inputs | length }}], Position at) {
    Word r[{{ 14 + steps }}];
    r[0] = value;
{% for name in inputs %}
    r[{{ loop.index }}] = inputs[{{ loop.index0 }}];
{% endfor %}
    if (HAS_BOUNDS) r[5] = inside(at, {{ 0 if loop.first else 3 }});
{% for n in range(8) %}
    if (NUMBERS > {{ n }}) r[{{ 6 + n }}] = numbers[{{ n }}];
{% endfor %}
{% for n in range(steps) %}
{% set STEP = program ~ "_" ~ n %}
    if ({{ STEP }} > 0) {
        const int DOES = {{ STEP }} & 31, TYPE = {{ STEP }} >> 5 & 31, TO = {{ STEP }} >> 10 & 31;
        Word a = r[{{ STEP }} >> 15 & 31], b = r[{{ STEP }} >> 20 & 31];
        if (DOES == POWER) a = power(a, b, r[{{ STEP }} >> 25 & 31]);
        else if (DOES == WHERE) a = choose(same(a.low, Bits(0)), r[{{ STEP }} >> 25 & 31], b);
        else if (DOES > WHERE) a = comparison(DOES, TYPE, a, b);
        else if (DOES == SIGMOID) a = sigmoid(TYPE, a);
        else if (DOES >= ABS && DOES < CAST) a = bitwise(DOES, TYPE, a, b);
        else if (DOES < CAST && TYPE == DOUBLE) {
            if (DOES == NEGATE) a = opposite(a);
            else if (DOES == MULTIPLY) a = multiply_doubles(a, b);
            else if (DOES == DIVIDE) a = divide_doubles(a, b);
            else a = add_doubles(a, DOES == ADD ? b : opposite(b));
        } else if (DOES < CAST && is_real(TYPE)) a = real_arithmetic(DOES, TYPE, a, b);
        else if (DOES < CAST) a = integer_arithmetic(DOES, TYPE, a, b);
        else if (({{ STEP }} >> 30) > 0) a = cast_wide(TYPE, TO, a);
        else a = cast_narrow(TYPE, TO, a);
        r[{{ 14 + n }}] = a;
    }
{% endfor %}
    return r[{{ program }}_RESULT];
}

{% endfor %}
// Reads a program's inputs at a position: four channels, or four columns if LANES is 1.
void read_inputs(int reader, Position at, int count, out Quad quads[{{ inputs | length }}]) {
{% for name in inputs %}
    quads[{{ loop.index0 }}] = Quad(uvec4(0), uvec4(0));
    if ({{ name | upper }}_READER > 0) if ({{ name | upper }}_READER == reader) {
        quads[{{ loop.index0 }}] = {{ name }}_read(at, LANES == 1, count);
    }
{% endfor %}
}

void take_inputs(Quad quads[{{ inputs | length }}], int column, out Word inputs[{{ inputs | length }}]) {
{% for n in range(inputs | length) %}
{% set part = "" if variant.lanes == 4 else "[column]" %}
    inputs[{{ n }}] = Word(quads[{{ n }}].low{{ part }}, quads[{{ n }}].high{{ part }});
{% endfor %}
}

Bits {{ "src_fetch" if kernel.holds else "src_read" }}(Item item, int d, int h, int w) {
    Position at = position_of(d, h, w);
    Word inputs[{{ inputs | length }}];
{% for name in inputs %}
    inputs[{{ loop.index0 }}] = word(Bits(0));
    if ({{ name | upper }}_READER == READ_BEFORE) {
{% if variant.lanes == 4 %}
        Quad quad = {{ name }}_read(at, false, channels - channel);
        inputs[{{ loop.index0 }}] = Word(quad.low, quad.high);
{% else %}
        inputs[{{ loop.index0 }}].low = {{ name }}_element(at, 0);
        if ({{ name | upper }}_BYTES == 8) inputs[{{ loop.index0 }}].high = {{ name }}_element(at, 1);
{% endif %}
    }
{% endfor %}
    return before(word(Bits(0)), inputs, at).low;
}

{% if variant.lanes == 1 and not kernel.holds %}
uvec4 src_read_quad(Item item, int d, int h, int w) {
    Quad quads[{{ inputs | length }}];
    Word inputs[{{ inputs | length }}];
    uvec4 bits;
    read_inputs(READ_BEFORE, position_of(d, h, w), 4, quads);
    unrolled(c, 4) {
        take_inputs(quads, c, inputs);
        bits[c] = before(word(0u), inputs, position_of(d, h, w + c)).low;
    }
    return bits;
}

{% endif %}
// Writes results that have one value each, and so go four columns at a time.
void write_columns(Position at, Word results[RUN]) {
    unrolled(q, (RUN + 3) / 4) {
        Quad quad;
        unrolled(c, 4) {
            quad.low[c] = lane_of(results[min(q * 4 + c, RUN - 1)].low, 0);
            quad.high[c] = lane_of(results[min(q * 4 + c, RUN - 1)].high, 0);
        }
        int count = min(RUN - q * 4, p.dst_size.w - at.w);
        if (q == 0 || count > 0) result_write(at, true, count, quad);
        at.w += 4;
    }
}

{% include "lib/reduction.glsl" %}

void dst_store_run(Item item, int d, int h, int w, Bits values[RUN]) {
    const int GROUP = LANES == 1 ? 4 : 1;  // The columns in a quad.
    Word results[RUN], inputs[{{ inputs | length }}];
    Quad quads[{{ inputs | length }}];
    unrolled(q, (RUN + GROUP - 1) / GROUP) {
        int x = q == 0 || w + q * GROUP < p.dst_size.w ? w + q * GROUP : w;
        int count = LANES == 1 ? p.dst_size.w - x : channels - channel;
        read_inputs(READ_AFTER, position_of(d, h, x), count, quads);
        unrolled(c, GROUP) if (q * GROUP + c < RUN) {
            take_inputs(quads, c, inputs);
            int i = q * GROUP + c;
            results[i] = after(word(values[i]), inputs, position_of(d, h, x + c));
        }
    }
    if (REDUCES > 0) {
        accumulate(h - item.h, results);
        return;
    }
{% if variant.lanes == 1 %}
    write_columns(position_of(d, h, w), results);
{% else %}
    unrolled(c, RUN) if (c == 0 || w + c < p.dst_size.w) {
        Quad quad = Quad(results[c].low, results[c].high);
        result_write(position_of(d, h, w + c), false, channels - channel, quad);
    }
{% endif %}
}

void load_maps() {
    domain = header(0), channels = domain.y;
{% for binding in kernel.bindings if binding.is_mapped %}
    {{ "" if binding.writes else "if (" ~ binding.name | upper ~ "_READER > 0) " }}{{ binding.name }}_load_map();
{% endfor %}
{% for n in range(8) %}
    if (NUMBERS > {{ n }}) numbers[{{ n }}] = number({{ n }});
{% endfor %}
    if (HAS_BOUNDS) unrolled(n, 6) bounds[n] = header(BOUNDS_AT + n);
}

// Finds an item's image, and returns its place across the channels.
int find_image(Item item) {
    uint outer = uint(item.outer);
    int across = CHANNELS_INNER ? item.inner : next_digit(outer, domain.x) * INNER + item.inner;
    image = int(outer);
    return across;
}

{% if kernel.holds %}
// A packed domain's padding repeats its last channel.
void enter(Item item) { channel = min(find_image(item), channels - 1); }
{% else %}
void run_fused(Item item) {
    load_maps();
    int across = find_image(item);
    channel = across * LANES;
    if (REDUCES > 0) reduce_channels(item, across, domain.z, domain.w);
    else run(item);
}
{% endif %}
