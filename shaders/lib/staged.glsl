// The form of lib/grid.glsl that goes through shared memory. A workgroup has a block of the result.
// It copies the inputs that the block reads, decoding each once, runs the block's items on that
// copy, and stores their results together. A twin reads each input through its program, and stores
// `dst` at once.
{% set tensors = kernel.own_bindings | rejectattr("name", "eq", "table") | list %}
{% set moved = tensors | rejectattr("name", "in", ("src", "dst") if kernel.is_fused else ()) | list %}
{% set boxed = tensors | rejectattr("name", "in", ("dst",) if kernel.is_fused else ()) | list %}
{% set has_table = tensors | length < kernel.own_bindings | length %}
{% set rolls = "stack" in kernel.fields %}
#define as_real uintBitsToFloat
#define ONE_STRIP (p.grid.h == 1 && p.dst_size.h <= STRIP)
{% if kernel.holds == "real" %}
Real decode(Bits bits);
#define staged_form(bits) floatBitsToUint(decode(bits))
{% elif kernel.holds == "key" %}
Int key_of(Bits bits);
#define staged_form(bits) uint(key_of(bits))
{% else %}
#define staged_form(bits) (bits)
{% endif %}
{% include "lib/boxes.glsl" %}

int corner[5], size[5];  // These say where this workgroup's block starts, and how large it is.
Size numbers_of_block;
bool is_stacked = false;  // Whether this workgroup has just done the block above.
{% for binding in boxed %}
Box {{ binding.name }}_box;
#define {{ binding.name }}_at(item, d, h, w) place_in({{ binding.name }}_box, (item).outer, d, h, w, (item).inner)
#undef {{ binding.name }}_load
#undef {{ binding.name }}_store
#define {{ binding.name }}_load(at) word_at(at)
#define {{ binding.name }}_store(at, bits) word_at(at) = (bits)
{% set type = "Bits" if binding.name == "src" else "Int" %}
#define {{ binding.name }}_read(item, d, h, w) {{ type }}(word_at({{ binding.name }}_at(item, d, h, w)))
{% endfor %}

Size first_inputs();  // Returns the first input that the block reads along each axis.
{% if has_table %}
int load_table();  // Returns the words that it takes.
{% endif %}
{% if kernel.is_fused %}
void load_maps();
void enter(Item item);
Bits src_fetch(Item item, int d, int h, int w);
{% endif %}

// Returns the item with this `number`, in a box that is cut into items of `rows` by `columns`.
Item item_in(int corner[5], int size[5], int number, int rows, int columns) {
    Item item;
    item.inner = INTERLEAVED ? corner[4] + next_small_digit(number, size[4]) : 0;
    item.w = corner[3] + next_small_digit(number, (size[3] + columns - 1) / columns) * columns;
    item.h = corner[2] + next_small_digit(number, (size[2] + rows - 1) / rows) * rows;
    item.d = DEEP ? corner[1] + next_small_digit(number, size[1]) : 0;
    item.outer = corner[0] + number;
    item.stop = min(item.h + rows, corner[2] + size[2]);
    return item;
}

int items_in(int size[5], int rows, int columns) {
    int down = (size[2] + rows - 1) / rows, across = (size[3] + columns - 1) / columns;
    return size[0] * size[1] * down * across * size[4];
}

// Finds this workgroup's block. Each field of `p.block` has the block's size in its low 16 bits,
// and the span of its inputs above that.
void find_block() {
    uint id = workgroup;
    // These are its sizes along outer and inner.
    ivec2 planes = ivec2(p.planes & 0xffff, p.planes >> 16);
    corner[4] = INTERLEAVED ? next_digit(id, (p.inner + planes.y - 1) / planes.y) * planes.y : 0;
    size[4] = INTERLEAVED ? min(planes.y, p.inner - corner[4]) : 1;
    numbers_of_block.d = corner[1] = 0, size[1] = 1;
{% for axis in "whd" %}
    {{ "if (DEEP) " if axis == "d" }}{
{% if rolls and axis == "h" %}
        numbers_of_block.h = next_digit(id, (p.grid.h + p.stack - 1) / p.stack) * p.stack;
{% else %}
        numbers_of_block.{{ axis }} = p.grid.{{ axis }} > 1 ? next_digit(id, p.grid.{{ axis }}) : 0;
{% endif %}
{% set k = loop.revindex %}
        int usual_size = p.block.{{ axis }} & 0xffff;
        corner[{{ k }}] = numbers_of_block.{{ axis }} * usual_size;
        size[{{ k }}] = min(usual_size, p.dst_size.{{ axis }} - corner[{{ k }}]);
    }
{% endfor %}
    corner[0] = int(id) * planes.x, size[0] = min(planes.x, p.outers - corner[0]);
}

#define whole_of(sizes) int[5](p.outers, DEEP ? sizes.d : 1, sizes.h, sizes.w, INNER)

// Loads up to `rows` rows of the inputs' span, from row `top`, into shared memory from the word
// `base`. Returns the word where they end.
int load_sources(int top, int rows, int base) {
    int from[5] = corner, span[5] = size;
    Size first = first_inputs();
{% for axis in "dhw" %}
    {{ "if (DEEP) " if axis == "d" }}{
        span[{{ loop.index }}] = p.block.{{ axis }} >> 16;
        from[{{ loop.index }}] = clamp(first.{{ axis }}, 0, p.src_size.{{ axis }} - span[{{ loop.index }}]);
    }
{% endfor %}
    from[2] += top, span[2] = min(span[2] - top, rows);
{% for binding in boxed if not binding.writes %}
    {{ binding.name }}_box = box_of(from, span, whole_of(p.src_size), 16 / {{ binding.name | upper }}_BYTES, base);
    base = {{ binding.name }}_box.end;
{% if binding in moved %}
{% set is_optional = binding.name == "src_index" and "CARRIES" in kernel.constants %}
    {{ "if (CARRIES) " if is_optional }}{{ binding.name }}_load_box({{ binding.name }}_box);
{% else %}
    if (READS_PLAINLY) input0_load_box(src_box);
    else for (int number = LOCAL; number < items_in(span, 1, 1); number += WORKGROUP) {
        Item item = item_in(from, span, number, 1, 1);
        enter(item);
        word_at(src_at(item, item.d, item.h, item.w)) = staged_form(src_fetch(item, item.d, item.h, item.w));
    }
{% endif %}
{% endfor %}
    barrier();
    return base;
}

{% if rolls %}
void first_pass(int base);
{% endif %}

void run_block() {
    int base = {{ "load_table()" if has_table else 0 }};
{% for binding in boxed if binding.writes %}
    {{ binding.name }}_box = box_of(corner, size, whole_of(p.dst_size), 16 / {{ binding.name | upper }}_BYTES, base);
    base = {{ binding.name }}_box.end;
{% endfor %}
    {{ "first_pass(base)" if rolls else "load_sources(0, p.block.h >> 16, base)" }};
    int items = items_in(size, STRIP, COLUMNS);
{% if kernel.in_clusters %}
    member = place_in_workgroup() % CLUSTER;
    for (int done = 0; done < items; done += WORKGROUP / CLUSTER) {
        int number = done + place_in_workgroup() / CLUSTER;
        is_spare = number >= items, number = min(number, items - 1);
{% else %}
    for (int number = LOCAL; number < items; number += WORKGROUP) {
{% endif %}
        Item item = item_in(corner, size, number, STRIP, COLUMNS);
        {{ "enter(item);" if kernel.is_fused }}
        run(item);
    }
{% for binding in moved if binding.writes %}
    {{ "barrier();" if loop.first }}
    {{ binding.name }}_store_box({{ binding.name }}_box);
{% endfor %}
}

void invoke(uint id) {
    find_block();
    if (SHARES_GROUPS) barrier();  // Wait until the last block's shared memory is free.
    {{ "load_maps();" if kernel.is_fused }}
{% if rolls %}
    int stop = min(numbers_of_block.h + p.stack, p.grid.h);
    is_stacked = false;
    do {
        run_block();
        barrier();
        is_stacked = true, corner[2] += size[2], size[2] = min(size[2], p.dst_size.h - corner[2]);
    } while (++numbers_of_block.h < stop);
{% else %}
    run_block();
{% endif %}
}
