{# Copies a box of elements from any layout to any other, four channels at a time. On the way it may
   trade channels for pixels or pixels for channels. #}
{% block kernels %}
{% do kernel_of("convert", [reads("src"), writes("dst")],
    ["int channels first_channel factor", "Size size phase", "Strides src_strides dst_strides"],
    ["bool SRC_PACKED DST_PACKED TO_PIXELS TO_CHANNELS"], lanes=[4]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}

struct Cell { int n, group, d, h, w; };

int element(Strides by, Cell cell, int channel) {
    int pixel = by.origin + cell.n * by.n + cell.d * by.d + cell.h * by.h + cell.w * by.w;
    return pixel + (channel >> 2) * by.group + (channel & 3) * by.lane;
}

// Returns the element of `src` that a channel of a cell copies. `p.phase` is how far the box starts
// into one of a pixel shuffle's groups. Its `d` holds that offset along the channels.
int source_of(Cell cell, int channel) {
    int r = p.factor, c = channel + p.phase.d, y = cell.h + p.phase.h, x = cell.w + p.phase.w;
    if (TO_PIXELS) channel = (c * r + y % r) * r + x % r, cell.h = y / r, cell.w = x / r;
    if (TO_CHANNELS) channel = c / (r * r), cell.h = y * r + c / r % r, cell.w = x * r + c % r;
    return element(p.src_strides, cell, p.first_channel + channel);
}

ivec3 texel(Cell cell) {
    return ivec3(cell.w, cell.h, (cell.n * (p.channels + 3 >> 2) + cell.group) * p.size.d + cell.d);
}

// Padding lanes repeat the last channel, so that they never hold stale data.
uvec4 read(Cell cell, int word) {
{% if variant.src_image %}
    return src_load4(texel(cell), word);
{% else %}
    if (SRC_PACKED) return src_load4(element(p.src_strides, cell, cell.group * 4) >> 2, word);
    uvec4 bits;
    unrolled(lane, 4) bits[lane] = src_load1(source_of(cell, min(cell.group * 4 + lane, p.channels - 1)), word);
    return bits;
{% endif %}
}

void write(Cell cell, uvec4 low, uvec4 high) {
{% if variant.dst_image_bits %}
    dst_store4(texel(cell), low, high);
{% else %}
    if (DST_PACKED) {
        dst_store4(element(p.dst_strides, cell, cell.group * 4) >> 2, low, high);
        return;
    }
    unrolled(lane, 4) {
        int channel = cell.group * 4 + lane, at = element(p.dst_strides, cell, channel);
        if (channel < p.channels) dst_store1(at, low[lane], high[lane]);
    }
{% endif %}
}

void invoke(uint id) {
    Cell cell;
    cell.w = next_digit(id, p.size.w);
    cell.h = next_digit(id, p.size.h);
    cell.d = next_digit(id, p.size.d);
    cell.group = next_digit(id, p.channels + 3 >> 2);
    cell.n = int(id);
    uvec4 low = read(cell, 0), high = SRC_BYTES == 8 ? read(cell, 1) : uvec4(0);
    write(cell, low, high);
}
