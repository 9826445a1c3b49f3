{# Copies bytes: to and from a discrete GPU's memory, and as the benchmark's yardstick. #}
{% include "lib/kernel.glsl" %}

void invoke(uint id) {
    // A workgroup's invocations stay side by side on each of their COLUMNS quads.
    uint local = gl_LocalInvocationID.x, start = (id - local) * COLUMNS + local;
    unrolled(c, COLUMNS) {
        int at = int(start + c * gl_WorkGroupSize.x);
        if (at < p.quads) dst_store(at, src_load(at));
    }
}
