{% include "lib/real.glsl" %}

// Sums go along W, then H, then D in every kernel, so that layout and tuning never change a bit.
#define Partial Real
const Partial NOTHING = Real(0);
const bool SELECTS = false;

Partial tap(Bits bits, int d, int h, int w) { return as_real(bits); }

Partial merge(Partial earlier, Partial later) {
    precise Real sum = earlier + later;
    return sum;
}
