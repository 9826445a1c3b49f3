// Boxes of a tensor in shared memory, with a word for each element. The axes are outer, D, H, W and
// inner. A box is a number of runs, each contiguous in its buffer. A run starts as far into a quad
// in shared memory as it does in the buffer, so whole quads move, side by side, whatever the length
// of a row. vkops/schedules/blocks.py counts these words too.
shared uint words[SHARED_WORDS];
// A word skipped in every 32 spreads a column, or any stride of a power of two, over the banks.
#define skipping(at) (uint(at) + (uint(at) >> 5))
#define word_at(at) words[skipping(at)]
const int ROOM = SHARED_WORDS - (SHARED_WORDS + 32) / 33;

struct Box {
    int corner[5], size[5];
    int stride[5], pitch[5];  // These are its steps in the buffer, and in shared memory.
    int count[5];  // The number of runs along each axis.
    int run, runs, start;  // A run's length, their number, and the first one's place in the buffer.
    int base, end;  // The box starts and ends at these words of shared memory.
    bool is_ragged;  // Whether a run may start within a quad.
};

// Lays out a box in shared memory, from the word `base`. `grain` elements make a quad.
Box box_of(int corner[5], int size[5], int whole[5], int grain, int base) {
    Box box;
    box.corner = corner, box.size = size;
    box.stride[4] = box.pitch[4] = box.count[4] = box.runs = 1;
    box.run = size[4], box.start = corner[4];
    bool is_dense = true;
    int steps = 0;
    unrolled(n, 4) {
        int k = 3 - n, least = size[k + 1] * box.pitch[k + 1] + grain - 1;
        is_dense = is_dense && size[k + 1] == whole[k + 1];
        box.stride[k] = box.stride[k + 1] * whole[k + 1];
        box.pitch[k] = is_dense ? box.stride[k] : least + (box.stride[k] - least & grain - 1);
        box.count[k] = is_dense ? 1 : size[k];
        box.run = is_dense ? size[k] * box.stride[k] : box.run;
        box.runs *= box.count[k];
        box.start += corner[k] * box.stride[k];
        steps |= box.count[k] > 1 ? box.stride[k] : 0;
    }
    if (ONE_RUN) box.runs = 1, steps = 0;
    box.is_ragged = ((box.start | steps) & grain - 1) != 0;
    box.base = base + (box.start & grain - 1);
    box.end = base + (size[0] * box.pitch[0] + 30 & ~15);
    return box;
}

// Returns an element's word in shared memory. The sums are unsigned, so that the corner's share can
// be taken off once, and may wrap.
int place_in(Box box, int outer, int d, int h, int w, int inner) {
    uvec4 pitch = uvec4(box.pitch[0], box.pitch[1], box.pitch[2], box.pitch[3]);
    uint zero = box.base - box.corner[0] * pitch.x - box.corner[1] * pitch.y - box.corner[2] * pitch.z
        - box.corner[3] * pitch.w - box.corner[4];
    return int(zero + outer * pitch.x + d * pitch.y + inner + h * pitch.z + w * pitch.w);
}

// Returns where a run starts in the buffer, and where it starts in shared memory.
ivec2 run_start(Box box, int run) {
    ivec2 start = ivec2(box.start, box.base);
    if (ONE_RUN) return start;
    unrolled(n, 3) if (box.count[3 - n] > 1) {
        start += next_small_digit(run, box.count[3 - n]) * ivec2(box.stride[3 - n], box.pitch[3 - n]);
    }
    return start + run * ivec2(box.stride[0], box.pitch[0]);
}

int quads_in_run(Box box, int grain) { return (box.run + (box.is_ragged ? 2 : 1) * (grain - 1)) / grain; }

// Returns this invocation's first quad. A single run is taken from the start of a cache line.
int first_quad(Box box, int grain) { return LOCAL - (box.runs == 1 ? int(uint(box.start) / grain & 7) : 0); }

// Returns the place of a quad's first element in the buffer, in shared memory, and within its run.
// It may lie past the end of the run.
ivec3 quad_start(Box box, int quad, int grain) {
    int run = 0;
    if (!ONE_RUN) run = quad, quad = next_small_digit(run, quads_in_run(box, grain));
    ivec2 start = run_start(box, run);
    int skew = start.x & grain - 1, within = quad * grain - skew;
    return ivec3(start + within & -grain, within);
}

// Each invocation has this many loads in flight.
const int BURST = 4;

{# `prepared` is an expression of `bits`. An index that needs more than 31 bits reads as -1. #}
{% macro loader(name, prepared) %}
{% set BYTES = name | upper ~ "_BYTES" %}
void {{ name }}_load_box(Box box) {
    const int GRAIN = 16 / {{ BYTES }};
    int total = box.runs * quads_in_run(box, GRAIN);
    for (int first = first_quad(box, GRAIN); first < total; first += BURST * WORKGROUP) {
        uvec4 quads[BURST];
        int places[BURST];
        unrolled(k, BURST) {
            int quad = first + k * WORKGROUP;
            ivec3 at = quad_start(box, clamp(quad, 0, total - 1), GRAIN);
            places[k] = uint(quad) < total && at.z < box.run ? at.y : -1;
            if (places[k] >= 0) quads[k] = {{ name }}_quads(p.{{ name }}_base + uint(at.x) / GRAIN);
        }
        unrolled(k, BURST) if (places[k] >= 0) unrolled(i, GRAIN) {
            uint bits = quads[k][i * {{ BYTES }} / 4];
            if ({{ BYTES }} < 4) bits = bitfieldExtract(bits, i * {{ BYTES }} % 4 * 8, {{ BYTES }} * 8);
            if ({{ BYTES }} == 8) bits = quads[k][i * 2 + 1 & 3] == 0 ? bits : ~0u;
            words[skipping(places[k]) + i] = {{ prepared }};
        }
    }
}
{% endmacro %}

{% macro storer(name) %}
{% set BYTES = name | upper ~ "_BYTES" %}
void {{ name }}_store_box(Box box) {
    const int GRAIN = 16 / {{ BYTES }};
    int total = box.runs * quads_in_run(box, GRAIN);
    for (int first = first_quad(box, GRAIN); first < total; first += BURST * WORKGROUP) {
        unrolled(k, BURST) if (uint(first + k * WORKGROUP) < total) {
            ivec3 at = quad_start(box, first + k * WORKGROUP, GRAIN);
            if (at.z >= 0 && at.z + GRAIN <= box.run) {
                uvec4 quad = uvec4(0);
                unrolled(i, GRAIN) {
                    int byte = i * {{ BYTES }};
                    quad[byte / 4] |= words[skipping(at.y) + i] << byte % 4 * 8;
                }
                {{ name }}_quads(p.{{ name }}_base + uint(at.x) / GRAIN) = quad;
            }
        }
    }
    // Other boxes share the quads at the two ends of a run, so those go an element at a time.
    int ends = box.is_ragged || box.run % GRAIN != 0 ? box.runs * 2 * GRAIN : 0;
    for (int end = LOCAL; end < ends; end += WORKGROUP) {
        ivec2 start = run_start(box, end / (2 * GRAIN));
        bool is_tail = (end & GRAIN) != 0;
        int end_element = start.x + (is_tail ? box.run - 1 : 0);
        int quad = (end_element & -GRAIN) - start.x;  // Where its quad starts within the run.
        int at = quad + (end & GRAIN - 1);
        bool is_partial = quad < 0 || quad + GRAIN > box.run, is_head_too = is_tail && quad <= 0;
        if (is_partial && !is_head_too && uint(at) < box.run) {
            {{ name }}_store1(start.x + at, word_at(start.y + at), 0);
        }
    }
}
{% endmacro %}
{{ loader("input0", "staged_form(bits)") if kernel.is_fused }}
{% for binding in moved %}
{% set prepared = "staged_form(bits)" if binding.name == "src" else "bits" %}
{{ storer(binding.name) if binding.writes else loader(binding.name, prepared) }}
{% endfor %}
