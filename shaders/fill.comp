{# Sets every word of a buffer. #}
{% include "lib/kernel.glsl" %}

void invoke(uint id) { dst_store(int(id), uvec4(p.word)); }
