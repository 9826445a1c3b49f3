{# Swaps H and W. Every change between the layouts of a buffer can be seen as that. #}
{% block kernels %}
{% do on_grid("transpose", [reads("src"), writes("dst")], forms="staged", holds="bits") %}
{% endblock %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}

Size first_inputs() { return Size(0, corner[3], corner[2]); }

void run(Item item) {
    int h = item.h;
    do dst_store(dst_at(item, 0, h, item.w), src_read(item, 0, item.w, h)); while (++h < item.stop);
}
