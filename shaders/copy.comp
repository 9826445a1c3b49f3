{# Copies bytes: to and from a discrete GPU's memory, and as the benchmark's yardstick. #}
{% block kernels %}
{% do kernel_of("copy", [reads("src", buffer=true), writes("dst", buffer=true)],
    ["int quads offset"], ["int COLUMNS"], lanes=[4]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}

void invoke(uint id) {
    // A workgroup's invocations stay side by side on each of their COLUMNS quads.
    uint local = gl_LocalInvocationID.x, start = (id - local) * COLUMNS + local;
    unrolled(c, COLUMNS) {
        int at = int(start + c * gl_WorkGroupSize.x);
        if (at < p.quads) dst_store(p.offset + at, src_load(at));
    }
}
