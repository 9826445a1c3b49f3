{# Sets a buffer's bytes, and none after them. The first `p.quads` invocations set a quad each, and
   the rest set a byte each. #}
{% block kernels %}
{% do kernel_of("fill", [writes("dst", buffer=true)], ["int quads byte"], lanes=[4]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}

void invoke(uint id) {
    int at = int(id);
    if (at < p.quads) dst_quads(p.dst_base + at) = uvec4(p.byte * 0x01010101u);
    else dst_store1(p.quads * 15 + at, p.byte, 0);
}
