// Returns the four bytes that start `byte & 3` into `low`, and run on into `high`.
uint straddled(uint low, uint high, int byte) {
    int shift = (byte & 3) * 8;
    return low >> shift | high << 1 << 31 - shift;
}

// Returns the sixteen bytes that start `byte & 15` into `low`. Whole quads take the fewest loads.
uvec4 straddled(uvec4 low, uvec4 high, int byte) {
    bool two = (byte & 8) != 0, one = (byte & 4) != 0;
    uvec4 first = mix(low, uvec4(low.zw, high.xy), bvec4(two));
    uvec2 rest = mix(high.xy, high.zw, bvec2(two));
    uint last = mix(rest.x, rest.y, one);
    first = mix(first, uvec4(first.yzw, rest.x), bvec4(one));
    int shift = (byte & 3) * 8;
    return first >> shift | uvec4(first.yzw, last) << 1 << 31 - shift;
}
