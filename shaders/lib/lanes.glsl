// These types let the same source work on one channel, or on four at once.
const int LANES = {{ variant.lanes }};
{% if variant.lanes == 4 %}
#define Bits uvec4
#define Int ivec4
#define Real vec4
#define Mask bvec4
#define above greaterThan
#define same equal
#define lane_of(value, lane) (value)[lane]
#define LANE_NUMBERS ivec4(0, 1, 2, 3)
{% else %}
#define Bits uint
#define Int int
#define Real float
#define Mask bool
#define above(a, b) ((a) > (b))
#define same(a, b) ((a) == (b))
#define lane_of(value, lane) (value)
#define LANE_NUMBERS 0
{% endif %}

Mask either(Mask a, Mask b) { return mix(b, a, a); }
Mask both(Mask a, Mask b) { return mix(a, b, a); }
Mask negated(Mask a) { return mix(Mask(true), Mask(false), a); }
