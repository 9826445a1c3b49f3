// Values of every type are compared as integer keys. GLSL's `max` drops NaN, and fast-math
// compilers drop tests for it; a key puts every NaN above infinity and keeps all the bits.
const int UNUSED_BITS = 32 - SRC_BYTES * 8;
const bool FLOATING = SRC_FORMAT == FLOAT || SRC_FORMAT == BFLOAT;
// NANS is how many keys the NaNs of each sign take.
const int NANS = SRC_FORMAT == FLOAT && SRC_BYTES == 2 ? 0x03ffffff : 0x007fffff;
const int LOWEST = -0x7fffffff - 1, MINUS_ZERO = -1 - NANS, INFINITY = 0x7fffffff - 2 * NANS;

Int mirror_negatives(Int bits) { return bits ^ bits >> 31 & 0x7fffffff; }

Int key_of(Bits bits) {
    Int top = Int(bits << UNUSED_BITS);
    // Negative NaNs wrap round to the top. The sum is unsigned, as signed overflow is undefined in Metal.
    if (FLOATING) return Int(Bits(mirror_negatives(top)) - uint(NANS));
    return SRC_FORMAT == SIGNED ? top : top ^ LOWEST;
}

#define as_key {{ "Int" if kernel.holds else "key_of" }}  // Shared memory holds keys already.

Bits bits_of(Int key) {
    if (FLOATING) return Bits(mirror_negatives(Int(Bits(key) + uint(NANS)))) >> UNUSED_BITS;
    return Bits(SRC_FORMAT == SIGNED ? key : key ^ LOWEST) >> UNUSED_BITS;
}

// The first of equal values wins, and 0 equals -0.
Mask beats(Int later, Int earlier) {
    if (!FLOATING) return above(later, earlier);
    return above(later, earlier + Int(same(earlier, Int(MINUS_ZERO))));
}

const bool SELECTS = true;  // A maximum selects one tap, so taps may be regrouped or repeated.

{% if reducer == "argmax" %}
struct Partial { Int key, index; };
const Partial NOTHING = Partial(Int(LOWEST), Int(0));
#define key(partial) (partial).key

Partial tap(Bits bits, int d, int h, int w) {
    return Partial(as_key(bits), Int(index_of(d, h, w)));
}

// The last NaN wins.
Mask displaces(Int later, Int earlier) {
    return FLOATING ? either(beats(later, earlier), above(later, Int(INFINITY))) : beats(later, earlier);
}

Partial merge(Partial earlier, Partial later) {
    Mask wins = displaces(later.key, earlier.key);
    return Partial(mix(earlier.key, later.key, wins), mix(earlier.index, later.index, wins));
}
{% else %}
#define Partial Int
const Partial NOTHING = Int(LOWEST);
#define key(partial) (partial)
#define displaces beats

Partial tap(Bits bits, int d, int h, int w) { return as_key(bits); }

Partial merge(Partial earlier, Partial later) { return mix(earlier, later, beats(later, earlier)); }
{% endif %}
