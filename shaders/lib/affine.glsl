// Returns the point that `affine_grid` gives a pixel. `p.whole` is the size of the whole grid, and
// `p.corner` is where this dispatch's part of it starts.
vec3 affine_point(int n, ivec3 at) {
    const int RANK = DEEP ? 3 : 2;
    vec3 base, point = vec3(0);
    unrolled(axis, RANK) {
        int size = whd(p.whole)[axis], twice = 2 * (at[axis] + whd(p.corner)[axis]) + 1 - size;
        base[axis] = quotient(float(twice), float(max(size - int(AFFINE_ALIGNED), 1)));
    }
    unrolled(axis, RANK) {
        int row = (n * RANK + axis) * (RANK + 1);
        precise float total = 0;
        unrolled(k, RANK) total += base[k] * grid_scalar(row + k);
        total += grid_scalar(row + RANK);
        point[axis] = grid_rounded(total);
    }
    return point;
}
