"""An average over a wide window that slides, at a cost that does not grow with the window."""

from __future__ import annotations

from dataclasses import dataclass

from vkops.compiler.descs import Box, ceil_div
from vkops.compiler.stages import Stage
from vkops.compiler.windows import Fixed

BLOCK = 16  # Window starts that one invocation takes. See `shaders/sliding_average.comp`.


def middle_axes(window: Fixed) -> tuple[Fixed, Fixed]:
    """Return an axis that sums each block, and one that sums the whole blocks of each window."""
    skipped, phase = divmod(window.padding, BLOCK)
    blocks = ceil_div(window.size_in + phase, BLOCK)
    starts = (window.size_out - 1) * window.stride // BLOCK + 1
    return (
        Fixed(window.size_in, blocks, BLOCK, BLOCK, phase),
        Fixed(blocks, starts, window.kernel // BLOCK - 1, 1, skipped - 1),
    )


@dataclass(frozen=True, eq=False)
class SlidingAverage(Stage):
    """Its planar sources are the input, for the windows' heads and again for their tails, and then
    the sums of `middle_axes`."""

    axis: int
    window: Fixed
    divisor: int
    kind, label = "sliding_average", "average"

    def blocks(self, outputs: range) -> range:
        """Return the blocks in which these outputs' windows start."""
        first, last = (n * self.window.stride // BLOCK for n in (outputs[0], outputs[-1]))
        return range(first, last + 1)

    def reads(self, box: Box) -> tuple[Box, ...]:
        window, blocks = self.window, self.blocks(box[self.axis])
        start, stop = (n * BLOCK - window.padding for n in (blocks.start, blocks.stop))
        whole_blocks = window.kernel // BLOCK * BLOCK

        def inputs(start: int, stop: int) -> range:
            return range(min(max(start, 0), window.size_in - 1), min(max(stop, 1), window.size_in))

        spans = inputs(start, stop), inputs(start + whole_blocks, stop + window.kernel), blocks
        return tuple((*box[: self.axis], span, *box[self.axis + 1 :]) for span in spans)
