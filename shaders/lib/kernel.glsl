{# What every shader starts with: the declarations from its `kernels` block. #}
{% import "lib/storage.glsl" as storage %}
#version 450
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_control_flow_attributes : require
// SwiftShader leaves an empty loop in place, and with it the arrays that it indexes in memory.
#define unrolled(i, count) if ((count) > 0) [[unroll]] for (int i = 0; i < (count); i++)

struct Size { int d, h, w; };
struct Strides { int origin, n, group, lane, d, h, w; };

layout(local_size_x_id = 0) in;
{% for name, type in kernel.constants.items() %}
{% if not loop.first %}
layout(constant_id = {{ loop.index0 }}) const {{ type }} {{ name }} = {{ type }}(4);
{% endif %}
{% endfor %}
{% for name in formats %}
const int {{ name }} = {{ loop.index0 }};
{% endfor %}
// What this device does as well as the baseline: see vkops/engine/features.py.
const bool STORES_NARROW = (FEATURES & 1) != 0, READS_HALVES = (FEATURES & 2) != 0, ROUNDS_HALVES = (FEATURES & 4) != 0;

layout(push_constant) uniform Parameters {
{% for binding in kernel.bindings %}
    int {{ binding.name }}_base;  // In units of 16 bytes.
{% endfor %}
    uint first, stop;  // The invocations of this dispatch.
{% for name, type in kernel.fields.items() %}
    {{ type }} {{ name }};
{% endfor %}
} p;

{% include "lib/lanes.glsl" %}
{% for binding in kernel.bindings %}
{{ storage.declare(binding, loop.index0, variant) }}
{% endfor %}

int next_digit(inout uint id, int radix) {
    uint rest = id / uint(radix), digit = id - rest * uint(radix);
    id = rest;
    return int(digit);
}

void invoke(uint id);

// A runtime may launch fewer workgroups than there are to run, and they share the work evenly.
// Kompute does, because it builds a pipeline for each grid.
void main() {
    uint groups = (p.stop - p.first + gl_WorkGroupSize.x - 1) / gl_WorkGroupSize.x;
    uint group = gl_WorkGroupID.x * groups / gl_NumWorkGroups.x;
    uint end = (gl_WorkGroupID.x + 1) * groups / gl_NumWorkGroups.x;
    // Loops test at the end wherever they can: lavapipe runs a `for` loop's body once more, masked.
    do {
        uint id = p.first + group * gl_WorkGroupSize.x + gl_LocalInvocationID.x;
        if (id < p.stop) invoke(id);
    } while (++group < end);
}
