// The grid of kernels whose data says where they read. An invocation has one pixel of one image,
// and goes through every `chunks`th group of channels, so that its coordinates serve them all.
struct Pixel { int number; ivec3 at; };  // `at` is (w, h, d).
struct Item { int n, chunk; Pixel pixel; };

ivec3 whd(Size size) { return ivec3(size.w, size.h, size.d); }
int area(Size size) { return size.d * size.h * size.w; }
Pixel pixel_at(Size size, ivec3 at) { return Pixel((at.z * size.h + at.y) * size.w + at.x, at); }

Item item_of(uint id, Size size) {
    Item item;
    if (INTERLEAVED) item.chunk = next_digit(id, p.chunks);
    item.pixel.number = next_digit(id, area(size));
    if (!INTERLEAVED) item.chunk = next_digit(id, p.chunks);
    item.n = int(id);
    uint rest = item.pixel.number;
    item.pixel.at.x = next_digit(rest, size.w);
    item.pixel.at.y = DEEP ? next_digit(rest, size.h) : int(rest);
    item.pixel.at.z = DEEP ? int(rest) : 0;
    return item;
}

// Returns the item's group of channels at this step. Past the last group, it repeats that one.
int group_of(Item item, int step) { return min(item.chunk + step * p.chunks, p.groups - 1); }
bool has_group(Item item, int step) { return item.chunk + step * p.chunks < p.groups; }

int place_of(Size size, int n, int group, Pixel pixel) {
    if (INTERLEAVED) return (n * area(size) + pixel.number) * p.groups + group;
    return (n * p.groups + group) * area(size) + pixel.number;
}

{% for binding in kernel.bindings if binding.name in ("src", "dst", "gradient") %}
{% set size = "p." ~ binding.side ~ "_size" %}
{% if variant.is_image(binding) %}
ivec3 {{ binding.name }}_at(int n, int group, Pixel pixel) {
    return pixel.at + ivec3(0, 0, (n * p.groups + group) * {{ size }}.d);
}
{% else %}
#define {{ binding.name }}_at(n, group, pixel) place_of({{ size }}, n, group, pixel)
{% endif %}
{% endfor %}
