{# A grid of points from each image's matrix. #}
{% block kernels %}
{% do on_planes("affine_grid", [reads("grid", buffer=true), writes("dst", buffer=true)],
    ["Size whole corner"], ["bool AFFINE_ALIGNED"], lanes=[1]) %}
{% endblock %}
{% from "lib/scalars.glsl" import arithmetic, scalars %}
{% include "lib/kernel.glsl" %}
{% include "lib/planes.glsl" %}
{% include "lib/real.glsl" %}
{{ arithmetic() }}
{{ scalars("grid") }}
{% include "lib/affine.glsl" %}

void invoke(uint id) {
    Item item = item_of(id, p.dst_size);
    vec3 point = affine_point(item.n, item.pixel.at);
    unrolled(axis, DEEP ? 3 : 2) dst_store(int(id) * (DEEP ? 3 : 2) + axis, encode(point[axis]));
}
