// A Number is a float32 or a float64, as the kernel's declaration says. A kernel that is written in
// these terms serves both.
{% include "lib/pointwise.glsl" %}

{% if precision == "double" %}
#define Number Word
#define plus add_doubles
#define times multiply_doubles
#define over divide_doubles
#define pick choose
#define number_in(element) (element)
#define element_for(number) (number)
#define from_words(words) Word(Bits((words).x), Bits((words).y))
const int NUMBER_WORDS = 2;
const Number NOUGHT = ZERO, UNITY = UNIT;
{% else %}
#define Number Real
#define over divide
#define pick(first, a, b) mix(b, a, first)
#define number_in(element) decode((element).low)
#define element_for(number) word(encode(number))
#define from_words(words) Real(uintBitsToFloat((words).x))
const int NUMBER_WORDS = 1;
const Number NOUGHT = Real(0), UNITY = Real(1);

Number plus(Number a, Number b) {
    precise Real sum = a + b;
    return sum;
}

Number times(Number a, Number b) {
    precise Real product = a * b;
    return product;
}
{% endif %}
