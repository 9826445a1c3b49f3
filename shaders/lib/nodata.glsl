// If MASKED, an element of the type TYPE that equals the kernel's `nodata` holds nothing.
Word nodata() { return Word(Bits(p.nodata_low), Bits(p.nodata_high)); }

// Every NaN matches a NaN, and 0 matches -0.
Mask is_nodata(Word element) {
    if (!MASKED) return Mask(false);
    Word key = order_of(TYPE, element), wanted = order_of(TYPE, nodata());
    Mask is_equal = is_zero(Word(key.low ^ wanted.low, key.high ^ wanted.high));
    return mix(is_equal, is_nan(TYPE, element), is_nan(TYPE, nodata()));
}
