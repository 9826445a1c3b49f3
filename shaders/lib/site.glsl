// Every layout is outer x D x H x W x inner. An invocation starts at a site, owns COLUMNS columns
// from there, and goes down the rows as far as `stop`.
struct Site { int outer, d, h, stop, w, inner; };

#define INNER (INTERLEAVED ? p.inner : 1)

{% for binding in kernel.bindings if binding.name != "table" %}
{% set name, size = binding.name, "p." ~ binding.side ~ "_size" %}
{% if variant.is_image(binding) %}
ivec3 {{ name }}_at(Site site, int d, int h, int w) {
    return ivec3(w * INNER + site.inner, h, site.outer * {{ size }}.d + d);
}
{% else %}
int {{ name }}_at(Site site, int d, int h, int w) {
    int row = (site.outer * {{ size }}.d + d) * {{ size }}.h + h;
    return (row * {{ size }}.w + w) * INNER + site.inner;
}
{% endif %}
{% if name in ("src_index", "picks") %}

// An index that needs more than 31 bits is in no plane, and reads as a negative one.
Int {{ name }}_read(Site site, int d, int h, int w) {
    Int low = Int({{ name }}_load({{ name }}_at(site, d, h, w)));
    if ({{ name | upper }}_BYTES < 8) return low;
    Bits high = {{ name }}_load{{ variant.lanes }}({{ name }}_at(site, d, h, w), 1);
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
void run(Site site);

void invoke(uint id) {
    Site site;
    site.inner = INTERLEAVED ? next_digit(id, p.inner) : 0;
    site.w = next_digit(id, p.grid.w) * COLUMNS;
    site.h = next_digit(id, p.grid.h) * p.rows;
    site.d = DEEP ? next_digit(id, p.grid.d) : 0;
    site.outer = int(id);
    site.stop = min(site.h + p.rows, p.height);
    run(site);
}
