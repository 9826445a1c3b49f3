// Sums that give the same bits in whatever order their terms come. A first pass finds each sum's
// largest term, its peak. A second adds integers, in units of 2^-27 of the peak's power of two, to
// a pair of signed words. dequantize.comp turns those into floats.
layout(binding = {{ kernel.bindings | length - 1 }}) buffer dst_as_sums { int sums[]; };

void scatter_lane(int at, float term) {
    int bits = floatBitsToInt(term), size = bits & 0x7fffffff;
    if (!ADDS) {
        if (size != 0) atomicMax(sums[p.dst_base * 4 + at], size);
        return;
    }
    int peak = int(peaks_words(p.peaks_base * 4 + at)), low = p.dst_base * 4 + at * 2;
    int shift = clamp(max(peak >> 23, 1) - max(size >> 23, 1), 0, 30);
    int digits = size & 0x7fffff | min(size >> 23, 1) << 23;  // A normal number has a leading 1.
    int half_units = digits << 5 >> shift;
    int units = (half_units + 1) >> 1;
    units = peak >= 0x7f800000 ? 0 : bits < 0 ? -units : units;
    if (units != 0) {
        int before = atomicAdd(sums[low], units), after = int(uint(before) + uint(units));
        bool overflows = ((before ^ after) & (units ^ after)) < 0;
        if (overflows) atomicAdd(sums[low + 1], sign(units));
    }
    // The low word of a sum that is not finite has a bit for each infinity. A NaN sets both.
    if (size >= 0x7f800000) atomicOr(sums[low], size > 0x7f800000 ? 3 : bits < 0 ? 2 : 1);
}

void scatter(int place, Real terms) {
    unrolled(lane, LANES) scatter_lane(place * LANES + lane, lane_of(terms, lane));
}
