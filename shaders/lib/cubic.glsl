// Keys' cubic with a = -0.75, at a distance `x` up to 1 (near) and from 1 to 2 (far). These are
// macros, so that they are `precise` only where their results are.
#define keys_near(x) ((1.25 * (x) - 2.25) * (x) * (x) + 1)
#define keys_far(x) (((-0.75 * (x) + 3.75) * (x) - 6) * (x) + 3)
