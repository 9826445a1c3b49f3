// The form of lib/grid.glsl that uses no shared memory. Each invocation has one item, and loads and
// stores for itself.
#define as_real decode
#define ONE_STRIP (p.grid.h == 1)

{% for binding in kernel.bindings if binding.name != "table" and not binding.is_mapped %}
{% set name, size = binding.name, "p." ~ binding.side ~ "_size" %}
{% if variant.is_image(binding) %}
ivec3 {{ name }}_at(Item item, int d, int h, int w) {
    return ivec3(w * INNER + item.inner, h, item.outer * {{ size }}.d + d);
}
{% else %}
int {{ name }}_at(Item item, int d, int h, int w) {
    int row = (item.outer * {{ size }}.d + d) * {{ size }}.h + h;
    return (row * {{ size }}.w + w) * INNER + item.inner;
}
{% endif %}
{% if name in ("src_index", "picks") %}

// An index that needs more than 31 bits is in no plane, and reads as a negative one.
Int {{ name }}_read(Item item, int d, int h, int w) {
    Int low = Int({{ name }}_load({{ name }}_at(item, d, h, w)));
    if ({{ name | upper }}_BYTES < 8) return low;
    Bits high = {{ name }}_load{{ variant.lanes }}({{ name }}_at(item, d, h, w), 1);
    return mix(Int(-1), low, same(high, Bits(0)));
}
{% endif %}

{% endfor %}
{% if kernel.is_fused %}
void run_fused(Item item);
{% else %}
#define src_read(item, d, h, w) src_load(src_at(item, d, h, w))
#define src_read_quad(item, d, h, w) src_load4(src_at(item, d, h, w) >> 2, 0)
{% endif %}

void invoke(uint id) {
{% if kernel.in_clusters %}
    id += place_in_workgroup() - LOCAL;
    member = next_digit(id, CLUSTER);
    is_spare = id >= p.items, id = min(id, p.items - 1);
{% endif %}
    Item item;
    item.inner = INTERLEAVED ? next_digit(id, p.inner) : 0;
    item.w = next_digit(id, p.grid.w) * COLUMNS;
    item.h = next_digit(id, p.grid.h) * p.rows;
    item.d = DEEP ? next_digit(id, p.grid.d) : 0;
    item.outer = int(id);
    item.stop = min(item.h + p.rows, p.height);
    {{ "run_fused" if kernel.is_fused else "run" }}(item);
}
