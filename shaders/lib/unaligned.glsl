// Reads four elements of `src` from any place, out of the two quads that hold them. `p.last` is the
// last quad of `src`.
#define element_quad(element) src_load4(clamp((element) >> 2, 0, p.last), 0)

uvec4 shifted(uvec4 low, uvec4 high, int element) {
    bool two = (element & 2) != 0;
    uvec4 near = mix(low, uvec4(low.zw, high.xy), bvec4(two));
    return mix(near, uvec4(near.yzw, two ? high.z : high.x), bvec4((element & 1) != 0));
}
