{# The commonest value in each window, and of equally common ones the least. A small window is held
   in registers, and has its size in WINDOW_D, _H and _W. For a larger one those are 0. #}
{% block kernels %}
{% do on_grid("mode", [reads("src"), writes("dst")], ["Size start window stride"],
    ["int WINDOW_D WINDOW_H WINDOW_W"]) %}
{% endblock %}
{% from "lib/runs.glsl" import store_run with context %}
{% include "lib/kernel.glsl" %}
{% include "lib/grid.glsl" %}
{% include "lib/doubles.glsl" %}
{{ store_run("dst", "COLUMNS") }}

const int CELLS = WINDOW_D * WINDOW_H * WINDOW_W;
const int ACROSS = CELLS > 0 ? WINDOW_W : 1, DOWN = CELLS > 0 ? WINDOW_H : 1;
const uint SIGN = SRC_FORMAT == SIGNED ? 1u << (SRC_BYTES * 8 - 1 & 31) : 0u;

// Turns a value into a key, or back. As unsigned numbers, keys are in the order of their values.
Word keyed(Word a) { return SRC_BYTES == 8 ? Word(a.low, a.high ^ SIGN) : Word(a.low ^ SIGN, Bits(0)); }
Mask alike(Word a, Word b) { return same(a.low ^ b.low | a.high ^ b.high, Bits(0)); }
Mask below(Word a, Word b) { return mix(above(b.high, a.high), above(b.low, a.low), same(a.high, b.high)); }

Word read(Item item, ivec3 at) {
    return keyed(Word(
        src_load{{ variant.lanes }}(src_at(item, at.z, at.y, at.x), 0),
        SRC_BYTES == 8 ? src_load{{ variant.lanes }}(src_at(item, at.z, at.y, at.x), 1) : Bits(0)));
}

// Each cell counts itself and the later cells that equal it.
Word small_mode(Item item, ivec3 corner, ivec3 last) {
    Word cells[CELLS + 1], best = Word(Bits(0), Bits(0));
    int real[CELLS + 1];
    unrolled(i, CELLS) {
        ivec3 at = corner + ivec3(i % ACROSS, i / ACROSS % DOWN, i / (ACROSS * DOWN));
        ivec3 within = clamp(at, ivec3(0), last);
        cells[i] = read(item, within);
        real[i] = int(at == within);
    }
    Int most = Int(0);
    unrolled(i, CELLS) {
        Int count = Int(real[i]);
        unrolled(j, CELLS) if (j > i) count += Int(alike(cells[i], cells[j])) & real[j];
        Mask wins = above(count + Int(below(cells[i], best)), most);
        best = choose(wins, cells[i], best);
        most = mix(most, count, wins);
    }
    return best;
}

// Each pass finds and counts the next greater value, until too few cells are left to win.
// Loops test at the top, where drivers do not spoil the values of those that leave early.
Word large_mode(Item item, ivec3 corner, ivec3 last) {
    ivec3 first = max(corner, 0), stop = min(corner + ivec3(p.window.w, p.window.h, p.window.d), last + 1);
    int cells = (stop.x - first.x) * (stop.y - first.y) * (stop.z - first.z);
    Word best = Word(Bits(0), Bits(0)), done = best;
    Int most = Int(0), left = Int(cells);
    while (above(left, most) != Mask(false)) {
        Word next = Word(Bits(~0u), Bits(SRC_BYTES == 8 ? ~0u : 0u));
        Int count = Int(0);
        for (ivec3 at = first; at.z < stop.z;) {
            unrolled(i, 32) {  // See the note on loops in schedules/grid.py.
                Word cell = read(item, ivec3(at.xy, min(at.z, last.z)));
                Mask is_new = both(Mask(at.z < stop.z), either(same(most, Int(0)), below(done, cell)));
                Mask is_less = both(is_new, below(cell, next));
                count = mix(count + Int(both(is_new, alike(cell, next))), Int(1), is_less);
                next = choose(is_less, cell, next);
                at.y += int(++at.x == stop.x);
                at.z += int(at.y == stop.y);
                at.xy = mix(at.xy, first.xy, equal(at.xy, stop.xy));
            }
        }
        best = choose(above(count, most), next, best);
        most = max(most, count);
        left -= count;
        done = next;
    }
    return best;
}

void run(Item item) {
    ivec3 last = ivec3(p.src_size.w, p.src_size.h, p.src_size.d) - 1;
    ivec3 start = ivec3(p.start.w, p.start.h, p.start.d), stride = ivec3(p.stride.w, p.stride.h, p.stride.d);
    int h = item.h;
    do {
        Bits values[COLUMNS];
        Word found;
        unrolled(c, COLUMNS) {
            ivec3 corner = start + ivec3(min(item.w + c, p.dst_size.w - 1), h, item.d) * stride;
            if (CELLS > 0) found = keyed(small_mode(item, corner, last));
            else found = keyed(large_mode(item, corner, last));
            values[c] = found.low;
        }
        if (DST_BYTES < 8) dst_store_run(item, item.d, h, item.w, values);
        else dst_store{{ variant.lanes }}(dst_at(item, item.d, h, item.w), found.low, found.high);
    } while (++h < item.stop);
}
