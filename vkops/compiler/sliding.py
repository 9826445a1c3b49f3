"""An average over a wide window that slides, at a cost that does not grow with the window."""

from __future__ import annotations

from dataclasses import dataclass

from vkops.compiler.descs import Box, ceil_div
from vkops.compiler.stages import Stage
from vkops.compiler.windows import Fixed

# One invocation takes this many window starts. `shaders/sliding_average.comp` has it too.
SECTION = 16


def middle_axes(window: Fixed) -> tuple[Fixed, Fixed]:
    """Return an axis that sums each section, and one that sums each window's whole sections."""
    skipped, phase = divmod(window.padding, SECTION)
    sections = ceil_div(window.size_in + phase, SECTION)
    starts = (window.size_out - 1) * window.stride // SECTION + 1
    return (
        Fixed(window.size_in, sections, SECTION, SECTION, phase),
        Fixed(sections, starts, window.kernel // SECTION - 1, 1, skipped - 1),
    )


@dataclass(frozen=True, eq=False)
class SlidingAverage(Stage):
    """An average along one axis, computed a section at a time.

    Its planar sources are the input for the windows' heads, the input again for their tails, and
    the sums that `middle_axes` gives.
    """

    axis: int
    window: Fixed
    divisor: int
    kind, label = "sliding_average", "average"

    def sections(self, outputs: range) -> range:
        """Return the sections in which these outputs' windows start."""
        first, last = (n * self.window.stride // SECTION for n in (outputs[0], outputs[-1]))
        return range(first, last + 1)

    def reads(self, box: Box) -> tuple[Box, ...]:
        window, sections = self.window, self.sections(box[self.axis])
        start, stop = (n * SECTION - window.padding for n in (sections.start, sections.stop))
        whole_sections = window.kernel // SECTION * SECTION

        def inputs(start: int, stop: int) -> range:
            return range(min(max(start, 0), window.size_in - 1), min(max(stop, 1), window.size_in))

        spans = inputs(start, stop), inputs(start + whole_sections, stop + window.kernel), sections
        return tuple((*box[: self.axis], span, *box[self.axis + 1 :]) for span in spans)
