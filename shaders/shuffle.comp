{# Trades channels for pixels, or pixels for channels, four of the result's channels at a time. #}
{% block kernels %}
{% do kernel_of("shuffle", [reads("src", buffer=true), writes("dst", buffer=true)],
    ["int factor", "Size size phase", "int first_channel", "Strides src_strides dst_strides"],
    ["bool TO_PIXELS DST_PACKED"], lanes=[4]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}

int element(Strides by, int n, int channel, int h, int w) {
    return by.origin + n * by.n + (channel >> 2) * by.group + (channel & 3) * by.lane + h * by.h + w * by.w;
}

// Here a Size's `d` counts channels. `phase` is where the part begins within a block.
int source(int n, int channel, int h, int w) {
    int r = p.factor, c = channel + p.phase.d, y = h + p.phase.h, x = w + p.phase.w;
    if (TO_PIXELS) {
        return element(p.src_strides, n, p.first_channel + (c * r + y % r) * r + x % r, y / r, x / r);
    }
    return element(p.src_strides, n, p.first_channel + c / (r * r), y * r + c / r % r, x * r + c % r);
}

void invoke(uint id) {
    int w = next_digit(id, p.size.w), h = next_digit(id, p.size.h);
    int first = next_digit(id, p.size.d + 3 >> 2) * 4, n = int(id);
    uvec4 low, high = uvec4(0);
    unrolled(lane, 4) {
        int at = source(n, min(first + lane, p.size.d - 1), h, w);
        low[lane] = src_load1(at, 0);
        if (SRC_BYTES == 8) high[lane] = src_load1(at, 1);
    }
    if (DST_PACKED) dst_store4(element(p.dst_strides, n, first, h, w) >> 2, low, high);
    else unrolled(lane, 4) if (first + lane < p.size.d) {
        dst_store1(element(p.dst_strides, n, first + lane, h, w), low[lane], high[lane]);
    }
}
