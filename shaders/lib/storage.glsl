{# NAME_load(place) and NAME_store(place, bits) for one binding, whatever holds it.

   Elements come and go as raw bits, in the low end of a word. 8-byte elements have a second, high
   word. Buffers are addressed in 32-bit words and more, so no device feature is needed. #}

{% macro buffer(name, index, writes, views) %}
{% set BYTES, base = name | upper ~ "_BYTES", "p." ~ name ~ "_base" %}
{% if views %}
layout(binding = {{ index }}) uniform usamplerBuffer {{ name }}_views[3];
{% endif %}
{% for type, unit, count in [("uint", "words", 1), ("uvec2", "pairs", 2), ("uvec4", "quads", 4)] %}
{% if views %}
#define {{ name }}_{{ unit }}(at) texelFetch({{ name }}_views[{{ loop.index0 }}], at).{{ "xyzw"[:count] }}
{% else %}
layout(binding = {{ index }}) {{ "" if writes else "readonly" }} buffer {{ name }}_as_{{ unit }} {
    {{ type }} {{ name }}_all_{{ unit }}[];
};
#define {{ name }}_{{ unit }}(at) {{ name }}_all_{{ unit }}[at]
{% endif %}
{% endfor %}

uint {{ name }}_load1(int at, int word) {
    if ({{ BYTES }} == 8) return {{ name }}_pairs({{ base }} * 2 + at)[word];
    if ({{ BYTES }} == 4) return {{ name }}_words({{ base }} * 4 + at);
    int byte = at * {{ BYTES }};
    uint word_bits = {{ name }}_words({{ base }} * 4 + (byte >> 2));
    return (word_bits >> (byte & 3) * 8) & (~0u >> 32 - {{ BYTES }} * 8);
}

uvec4 {{ name }}_load4(int at, int word) {
    if ({{ BYTES }} == 8) {
        uvec4 a = {{ name }}_quads({{ base }} + at * 2);
        uvec4 b = {{ name }}_quads({{ base }} + at * 2 + 1);
        return word == 0 ? uvec4(a.xz, b.xz) : uvec4(a.yw, b.yw);
    }
    if ({{ BYTES }} == 4) return {{ name }}_quads({{ base }} + at);
    if ({{ BYTES }} == 2) {
        return {{ name }}_pairs({{ base }} * 2 + at).xxyy >> uvec4(0, 16, 0, 16) & 0xffff;
    }
    return uvec4({{ name }}_words({{ base }} * 4 + at)) >> uvec4(0, 8, 16, 24) & 0xff;
}

{% if writes %}
// runtime/spirv.py takes these two out for a device that lacks them.
layout(binding = {{ index }}) buffer {{ name }}_as_bytes { uint8_t {{ name }}_bytes[]; };
layout(binding = {{ index }}) buffer {{ name }}_as_shorts { uint16_t {{ name }}_shorts[]; };

void {{ name }}_store1(int at, uint low, uint high) {
    if ({{ BYTES }} == 8) {
        {{ name }}_pairs({{ base }} * 2 + at) = uvec2(low, high);
    } else if ({{ BYTES }} == 4) {
        {{ name }}_words({{ base }} * 4 + at) = low;
    } else if (STORES_NARROW) {
        if ({{ BYTES }} == 2) {{ name }}_shorts[{{ base }} * 8 + at] = uint16_t(low);
        else {{ name }}_bytes[{{ base }} * 16 + at] = uint8_t(low);
    } else {  // Other invocations own the rest of this word.
        int byte = at * {{ BYTES }}, word = {{ base }} * 4 + (byte >> 2), shift = (byte & 3) * 8;
        atomicAnd({{ name }}_words(word), ~(~0u >> 32 - {{ BYTES }} * 8 << shift));
        atomicOr({{ name }}_words(word), low << shift);
    }
}

void {{ name }}_store4(int at, uvec4 low, uvec4 high) {
    if ({{ BYTES }} == 8) {
        {{ name }}_quads({{ base }} + at * 2) = uvec4(low.x, high.x, low.y, high.y);
        {{ name }}_quads({{ base }} + at * 2 + 1) = uvec4(low.z, high.z, low.w, high.w);
    } else if ({{ BYTES }} == 4) {
        {{ name }}_quads({{ base }} + at) = low;
    } else if ({{ BYTES }} == 2) {
        {{ name }}_pairs({{ base }} * 2 + at) = low.xz | low.yw << 16;
    } else {
        {{ name }}_words({{ base }} * 4 + at) = low.x | low.y << 8 | low.z << 16 | low.w << 24;
    }
}
{% endif %}
{% endmacro %}

{# Textures hold integers, so that no driver rounds a value or rewrites a NaN. #}
{% macro texture(name, index) %}
layout(binding = {{ index }}) uniform usampler3D {{ name }}_texels;

uvec4 {{ name }}_load4(ivec3 at, int word) {
    if ({{ name | upper }}_BYTES < 8) return texelFetch({{ name }}_texels, at, 0);
    uvec4 a = texelFetch({{ name }}_texels, ivec3(at.x * 2, at.yz), 0);
    uvec4 b = texelFetch({{ name }}_texels, ivec3(at.x * 2 + 1, at.yz), 0);
    return word == 0 ? uvec4(a.xz, b.xz) : uvec4(a.yw, b.yw);
}
{% endmacro %}

{% macro image(name, index, bits) %}
layout(binding = {{ index }}, rgba{{ bits }}ui) writeonly uniform uimage3D {{ name }}_texels;

void {{ name }}_store4(ivec3 at, uvec4 low, uvec4 high) {
    if ({{ name | upper }}_BYTES < 8) {
        imageStore({{ name }}_texels, at, low);
    } else {
        ivec3 first = ivec3(at.x * 2, at.yz);
        imageStore({{ name }}_texels, first, uvec4(low.x, high.x, low.y, high.y));
        imageStore({{ name }}_texels, first + ivec3(1, 0, 0), uvec4(low.z, high.z, low.w, high.w));
    }
}
{% endmacro %}

{% macro declare(binding, index, variant) %}
{% set name = binding.name %}
{% if not variant.is_image(binding) %}
{{ buffer(name, index, binding.writes, variant.descriptor(binding) == "views") }}
{% elif binding.writes %}
{{ image(name, index, 32 if name == "dst_index" else variant.dst_image_bits) }}
{% else %}
{{ texture(name, index) }}
{% endif %}
#define {{ name }}_load(at) {{ name }}_load{{ variant.lanes }}(at, 0)
#define {{ name }}_store(at, bits) {{ name }}_store{{ variant.lanes }}(at, bits, Bits(0))
{% endmacro %}
