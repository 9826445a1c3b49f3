// Every layout is outer x D x H x W x inner. A work item owns COLUMNS columns from `w`, and goes
// down the rows as far as `stop`.
struct Item { int outer, d, h, stop, w, inner; };

#define INNER (INTERLEAVED ? p.inner : 1)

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
{% if not kernel.is_fused %}
const int TABLE_START = 0;
{% endif %}
{% if kernel.in_clusters %}
{% include "lib/cluster.glsl" %}
{% endif %}
{% include "lib/staged.glsl" if kernel.holds else "lib/direct.glsl" %}
