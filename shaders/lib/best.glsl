// The maximum so far of elements of the type TYPE, which may have 8 bytes, and where it is.
struct Best { Word value; Int index; Mask is_found; };

// The first of equal values wins, and the last NaN wins over all.
Best better(Best earlier, Word value, Int index, Mask counts) {
    Mask is_larger = precedes(order_of(TYPE, earlier.value), order_of(TYPE, value));
    Mask wins = either(is_nan(TYPE, value), both(is_larger, negated(is_nan(TYPE, earlier.value))));
    wins = both(counts, either(wins, negated(earlier.is_found)));
    Word kept = choose(wins, value, earlier.value);
    return Best(kept, mix(earlier.index, index, wins), either(earlier.is_found, counts));
}
