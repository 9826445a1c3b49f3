// Every layout is outer x D x H x W x inner. An invocation is one work item: it owns COLUMNS columns
// from `w`, and goes down the rows as far as `stop`.
struct Item { int outer, d, h, stop, w, inner; };

#define INNER (INTERLEAVED ? p.inner : 1)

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
{% if "index_origin" in kernel.fields %}
// The index of a position within the whole plane, of which this dispatch may see only a part.
int index_of(int d, int h, int w) {
    return int(uint(p.index_origin) + uint(d) * p.index_pitch_d + uint(h) * p.index_pitch_h + w);
}

{% endif %}
{% if "plane" in kernel.fields %}
// The reverse: finds an index within the part of `size` at `p.origin`, if it is there.
bool locate(int index, Size size, out Size at) {
    uint row = uint(index) / uint(p.plane.w), slab = row / uint(p.plane.h);
    at.d = int(slab - p.origin.d);
    at.h = int(row - slab * p.plane.h) - p.origin.h;
    at.w = int(index - row * p.plane.w) - p.origin.w;
    return index >= 0 && all(lessThan(uvec3(at.d, at.h, at.w), uvec3(size.d, size.h, size.w)));
}

{% endif %}
void run(Item item);
{% if kernel.is_fused %}
void run_fused(Item item);
{% else %}
#define src_read(item, d, h, w) src_load(src_at(item, d, h, w))
#define src_read_quad(item, d, h, w) src_load4(src_at(item, d, h, w) >> 2, 0)
const int TABLE_START = 0;
{% endif %}

{% if "team" in kernel.fields %}
// A team of a workgroup's invocations shares an item. Its members are neighbours, unless the
// channels are. The last workgroup's spare teams repeat the last item.
const int TEAMS_WORKGROUP = 128;
#define TEAM_STRIDE (INTERLEAVED ? TEAMS_WORKGROUP / p.team : 1)
int member;
bool is_spare;

{% endif %}
void invoke(uint id) {
{% if "team" in kernel.fields %}
    int local = int(gl_LocalInvocationID.x);
    member = local / TEAM_STRIDE % p.team;
    id = (id - local) / p.team + (INTERLEAVED ? local % TEAM_STRIDE : local / p.team);
    is_spare = id >= p.items;
    id = min(id, p.items - 1);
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
