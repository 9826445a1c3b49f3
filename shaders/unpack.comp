{# From one packed group of channels to planar or channels-last. An invocation stores whole fours of
   elements, so that small ones need no atomics. A planar result may hold each plane REPEATS times. #}
{% block kernels %}
{% do kernel_of("unpack", [reads("src", buffer=true), writes("dst", buffer=true)],
    ["int elements plane"], ["int CHANNELS REPEATS", "bool INTERLEAVED"], lanes=[4]) %}
{% endblock %}
{% include "lib/kernel.glsl" %}

int source_of(int element) {
    uint rest = element;
    if (INTERLEAVED) return element / CHANNELS * 4 + element % CHANNELS;
    int pixel = next_digit(rest, p.plane), channel = next_digit(rest, CHANNELS * REPEATS) / REPEATS;
    return (int(rest) * p.plane + pixel) * 4 + channel;
}

void invoke(uint id) {
    const int RUN = INTERLEAVED ? CHANNELS : 1;
    int at = int(id), runs = p.elements / (4 * RUN);
    if (at >= runs) {  // One more invocation for each element after the last whole run.
        int element = runs * 4 * RUN + at - runs;
        dst_store1(element, src_load1(source_of(element), 0), 0);
        return;
    }
    uvec4 pixels[4], quad;
    if (INTERLEAVED) unrolled(i, 4) pixels[i] = src_load(at * 4 + i);
    unrolled(q, RUN) {
        unrolled(i, 4) {
            if (INTERLEAVED) quad[i] = pixels[(q * 4 + i) / CHANNELS][(q * 4 + i) % CHANNELS];
            else quad[i] = src_load1(source_of(at * 4 + i), 0);
        }
        dst_store(at * RUN + q, quad);
    }
}
