// Where the fused steps read and write. A map takes a position in the kernel's domain to one in a
// tensor of any layout. vkops/compiler/encoding.py writes these constants and this table.
struct Position { int n, c, d, h, w; };
struct Quad { uvec4 low, high; };

const int ORIGINS_AT = 1, NUMBERS_AT = 3, BOUNDS_AT = 7, AXES_AT = 13, TABLE_START = 63;
const int REPLICATE = 1, REFLECT = 2;  // Any other padding wraps round.
#define header(quad) ivec4(table_quads(p.table_base + (quad)))

int fold(int x, int size, int mode) {
    if (mode == REPLICATE) return clamp(x, 0, size - 1);
    if (mode == REFLECT) return size - 1 - abs(size - 1 - abs(x));
    return x < 0 ? x + size : x >= size ? x - size : x;
}

Position lane_of_quad(Position at, bool along_w, int lane, int count) {
    if (along_w) at.w += min(lane, count - 1);
    else at.c += min(lane, count - 1);
    return at;
}

{% for binding in kernel.bindings if binding.is_mapped %}
{% set name, NAME, slot = binding.name, binding.name | upper, loop.index0 %}
ivec4 {{ name }}_axes[5], {{ name }}_pads[5];
int {{ name }}_origin;
{% for axis in "ncdhw" %}
{% set AXIS, j = NAME ~ "_" ~ axis | upper, loop.index0 %}
const int {{ AXIS }}_FOLLOWS = {{ NAME }}_MAP >> {{ j * 6 }} & 7;
const int {{ AXIS }}_PAD = {{ NAME }}_MAP >> {{ j * 6 + 3 }} & 3;
const int {{ AXIS }}_MOVES = {{ NAME }}_MAP >> {{ j * 6 + 5 }} & 1;

int {{ name }}_{{ axis }}(Position at) {
    int x = 0;
{% for followed in "ncdhw" %}
    if ({{ AXIS }}_FOLLOWS == {{ loop.index }}) x = at.{{ followed }};
{% endfor %}
    if ({{ AXIS }}_MOVES > 0) x = {{ name }}_axes[{{ j }}].x + {{ name }}_axes[{{ j }}].y * x;
    ivec4 pad = {{ name }}_pads[{{ j }}];
    if ({{ AXIS }}_PAD > 0) x = pad.x + pad.y * fold(x, pad.z, {{ AXIS }}_PAD);
    return x;
}

{% endfor %}
void {{ name }}_load_map() {
    {{ name }}_origin = header(ORIGINS_AT + {{ slot // 4 }})[{{ slot % 4 }}];
{% for j in range(5) %}
    {{ name }}_axes[{{ j }}] = header(AXES_AT + {{ slot * 10 + j * 2 }});
    if ({{ NAME }}_{{ "NCDHW"[j] }}_PAD > 0) {{ name }}_pads[{{ j }}] = header(AXES_AT + {{ slot * 10 + j * 2 + 1 }});
{% endfor %}
}

{% if variant.is_image(binding) %}
ivec3 {{ name }}_at(Position at) {
    int layer = {{ name }}_n(at) * {{ name }}_axes[0].z + ({{ name }}_c(at) >> 2) * {{ name }}_axes[1].z;
    return ivec3({{ name }}_w(at), {{ name }}_h(at), layer + {{ name }}_d(at));
}
#define {{ name }}_quad_at(at) {{ name }}_at(at)
#define {{ name }}_element(at, part) {{ name }}_load4({{ name }}_at(at), part)[{{ name }}_c(at) & 3]
{% else %}
int {{ name }}_at(Position at) {
    int c = {{ name }}_c(at), stride = {{ name }}_axes[1].z;
    int place = {{ name }}_origin + ({{ NAME }}_PACKED ? (c >> 2) * stride + (c & 3) : c * stride);
{% for axis in "ndhw" %}
    place += {{ name }}_{{ axis }}(at) * {{ name }}_axes[{{ "ncdhw".index(axis) }}].z;
{% endfor %}
    return place;
}
#define {{ name }}_quad_at(at) ({{ name }}_at(at) >> 2)
#define {{ name }}_element(at, part) {{ name }}_load1({{ name }}_at(at), part)
{% endif %}

// Moves four neighbours, of which `count` exist. VECTOR is 1 if they lie side by side in memory,
// and 2 if they do but the last four of a row may be cut short.
{% if binding.writes %}
void {{ name }}_write(Position at, bool along_w, int count, Quad quad) {
{% if variant.is_image(binding) %}
    {{ name }}_store4({{ name }}_at(at), quad.low, quad.high);
{% else %}
    if ({{ NAME }}_VECTOR > 0) {
        if ({{ NAME }}_VECTOR == 1 || count >= 4) {
            {{ name }}_store4({{ name }}_quad_at(at), quad.low, quad.high);
            return;
        }
    }
    unrolled(lane, 4) if (lane == 0 || lane < count) {
        int place = {{ name }}_at(lane_of_quad(at, along_w, lane, 4));
        {{ name }}_store1(place, quad.low[lane], quad.high[lane]);
    }
{% endif %}
}
{% else %}
Quad {{ name }}_read(Position at, bool along_w, int count) {
    Quad quad = Quad(uvec4(0), uvec4(0));
    if ({{ NAME }}_VECTOR > 0) {
        quad.low = {{ name }}_load4({{ name }}_quad_at(at), 0);
        if ({{ NAME }}_BYTES == 8) quad.high = {{ name }}_load4({{ name }}_quad_at(at), 1);
        return quad;
    }
    unrolled(lane, 4) {
        Position one = lane_of_quad(at, along_w, lane, count);
        quad.low[lane] = {{ name }}_element(one, 0);
        if ({{ NAME }}_BYTES == 8) quad.high[lane] = {{ name }}_element(one, 1);
    }
    return quad;
}
{% endif %}

{% endfor %}
