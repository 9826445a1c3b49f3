{# A loop over an axis's taps. It is unrolled if the kernel's TAPS_H or TAPS_W gives their number. #}
{% macro each_tap(tap, axis) %}
if (TAPS_{{ axis | upper }} > 0) {
    unrolled({{ tap }}, TAPS_{{ axis | upper }}) {
{{ caller() }}
    }
} else {
    int {{ tap }} = 0;
    do {
{{ caller() }}
    } while (++{{ tap }} < p.taps.{{ axis }});
}
{% endmacro %}
