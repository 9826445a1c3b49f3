{# NAME_store_run stores `count` neighbours along a row, as far as the row goes. With one channel
   per invocation and rows that are whole quads, four of them make one vector store. In a fused
   kernel, this also gives `src_read`. #}
{% macro store_run(name, count) %}
{% if kernel.is_fused and name == "dst" %}
{% include "lib/fused.glsl" %}
{% else %}
void {{ name }}_store_run(Item item, int d, int h, int w, Bits values[{{ count }}]) {
{% if variant.lanes == 1 %}
    if (DST_QUADS) {
        unrolled(q, {{ count }} / 4) {
            int c = q * 4, at = ({{ name }}_at(item, d, h, w) >> 2) + q;
            uvec4 quad = uvec4(values[c], values[c + 1], values[c + 2], values[c + 3]);
            if (c == 0 || w + c < p.dst_size.w) {{ name }}_store4(at, quad, uvec4(0));
        }
        return;
    }
{% endif %}
    unrolled(c, {{ count }}) {
        if (c == 0 || w + c < p.dst_size.w) {
            {{ name }}_store({{ name }}_at(item, d, h, w + c), values[c]);
        }
    }
}
{% endif %}
{% endmacro %}
