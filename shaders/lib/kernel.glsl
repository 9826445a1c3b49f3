{# What every shader starts with: the declarations from its `kernels` block. #}
{% import "lib/storage.glsl" as storage %}
#version 450
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_KHR_shader_subgroup_shuffle : require
// SwiftShader leaves an empty loop in place, and with it the arrays that it indexes in memory.
#define unrolled(i, count) if ((count) > 0) [[unroll]] for (int i = 0; i < (count); i++)

struct Size { int d, h, w; };
struct Strides { int origin, n, group, lane, d, h, w; };

layout(local_size_x_id = 0) in;
{% for name, type in kernel.constants.items() %}
{% if not loop.first %}
{% set placeholder = 4096 if name == "SHARED_WORDS" else 4 %}
layout(constant_id = {{ loop.index0 }}) const {{ type }} {{ name }} = {{ type }}({{ placeholder }});
{% endif %}
{% endfor %}
{% for name in formats %}
const int {{ name }} = {{ loop.index0 }};
{% endfor %}
// These say what the device can do beyond the baseline: see vkops/engine/features.py.
const bool STORES_NARROW = (FEATURES & 1) != 0;
const bool READS_HALVES = (FEATURES & 2) != 0, ROUNDS_HALVES = (FEATURES & 4) != 0;
const bool SHUFFLES = (FEATURES & 8) != 0, SHARES_GROUPS = (FEATURES & 16) != 0;
const bool HAS_DOUBLES = (FEATURES & 32) != 0;
#define WORKGROUP int(gl_WorkGroupSize.x)
#define LOCAL int(gl_LocalInvocationID.x)

layout(push_constant) uniform Parameters {
{% for binding in kernel.bindings %}
    int {{ binding.name }}_base;  // This is in units of 16 bytes.
{% endfor %}
    uint first, stop;  // This dispatch runs the invocations in this range.
{% for name, type in kernel.fields.items() %}
    {{ type }} {{ name }};
{% endfor %}
} p;

{% include "lib/lanes.glsl" %}
{% for binding in kernel.bindings %}
{{ storage.declare(binding, loop.index0, variant) }}
{% endfor %}

// Divides `id` by `radix` in place, and returns the remainder.
int next_digit(inout uint id, int radix) {
    uint rest = id / uint(radix), digit = id - rest * uint(radix);
    id = rest;
    return int(digit);
}

// Does what `next_digit` does in a fifth of the instructions, for a number below 2^16.
int next_small_digit(inout int number, int radix) {
    int rest = int((float(number) + 0.5) * (1.0 / float(radix))), digit = number - rest * radix;
    number = rest;
    return digit;
}

uint workgroup;  // This is the workgroup's number in the whole launch.

void invoke(uint id);

void invoke_group(uint group) {
    workgroup = p.first / gl_WorkGroupSize.x + group;
    uint id = workgroup * gl_WorkGroupSize.x + gl_LocalInvocationID.x;
    if (id < p.stop) invoke(id);
}

void main() {
    if (SHARES_GROUPS) {
        // Kompute builds a pipeline for each grid, so it launches fewer workgroups than there are to run.
        uint groups = (p.stop - p.first + gl_WorkGroupSize.x - 1) / gl_WorkGroupSize.x;
        uint group = gl_WorkGroupID.x * groups / gl_NumWorkGroups.x;
        uint end = (gl_WorkGroupID.x + 1) * groups / gl_NumWorkGroups.x;
        // Loops test at the end wherever they can: lavapipe runs a `for` loop's body once more, masked.
        do invoke_group(group); while (++group < end);
    } else {
        invoke_group(gl_WorkGroupID.x);
    }
}
