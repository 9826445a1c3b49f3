// Every layout is outer x D x H x W x inner. A work item owns COLUMNS columns from `w`, and goes
// down the rows as far as `stop`.
struct Item { int outer, d, h, stop, w, inner; };

#define INNER (INTERLEAVED ? p.inner : 1)

{% if "index_origin" in kernel.fields %}
// Returns the index of a position in the whole plane, of which this dispatch may see only a part.
int index_of(int d, int h, int w) {
    return int(uint(p.index_origin) + uint(d) * p.index_pitch_d + uint(h) * p.index_pitch_h + w);
}

{% endif %}
{% if "plane" in kernel.fields %}
// Finds the position of an index in the part of `size` that starts at `p.origin`, and returns
// whether it lies there. This is the reverse of `index_of`.
bool locate(int index, Size size, out Size at) {
    uint row = uint(index) / uint(p.plane.w), layer = row / uint(p.plane.h);
    at.d = int(layer - p.origin.d);
    at.h = int(row - layer * p.plane.h) - p.origin.h;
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
