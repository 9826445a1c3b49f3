"""The stages that make a batch from images of any sizes. Each reads pixels and a table."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple

from vkops.compiler import boxes
from vkops.compiler.descs import Box, Region, TensorDesc
from vkops.compiler.stages import RESULTS, Stage
from vkops.dtypes import INT32, Shape

ROW_GROUP = 4  # The pass across takes this many rows together.
# A table starts with the means and the deviations. Each result's descriptor then starts with its
# fill and its colour quads: see `shaders/lib/batch.glsl`.
HEADER_WORDS, COLOUR_QUADS = 8, 3
FILL, COLOUR, SHARED_QUADS = 0, slice(1, 1 + COLOUR_QUADS), 1 + COLOUR_QUADS
RESIZE_QUADS = SHARED_QUADS + 6


def words(count: int) -> TensorDesc:
    """Return the description of a row of `count` 32-bit words."""
    return TensorDesc((1, count), INT32, "planar", False)


def padded(count: int, grain: int = 16) -> int:
    """Round `count` up to a multiple of `grain`.

    The default is a quad of bytes, and is also the widest subgroup of a software driver.
    """
    return count + -count % grain


def rounded(count: int) -> int:
    """Return a size that is at most a sixteenth larger, and that nearby sizes share."""
    return padded(count, 1 << max(count.bit_length() - 5, 0))


class Sizes(NamedTuple):
    """What the passes need to know of a table. Pairs are (down, across)."""

    owners: int  # From this word, the table says which result each group of rows belongs to.
    groups: int
    # `early_pitch` is the early pass's longest row in words, or 0 if there is no such pass.
    early_pitch: int
    early_bytes: int
    taps: tuple[int, int]  # No output has more than these.
    scales: tuple[float, float]  # No image has more inputs for each output.
    is_wide: bool  # This and the next two come from the library's rule for resizing.
    truncates: bool
    direct_taps: int


@dataclass(frozen=True, eq=False)
class ImagePass(Stage):
    """A stage that reads a batch's pixels and its table whole."""

    shape: Shape  # This is the batch's N, C, H and W.
    interleaves: bool
    swaps: bool  # If so, it swaps red and blue.
    # `yuv` is 0, 1 or 2 if none, some or all of its images are YUV frames.
    yuv: int = field(default=0, kw_only=True)
    is_divisible = False

    def reads(self, box: Box) -> tuple[Box, ...]:
        return tuple(source.desc.whole for source in self.sources)


@dataclass(frozen=True, eq=False)
class ResizePass(ImagePass):
    sizes: Sizes
    # "resize" does it all. The others are "resize_early", "resize_across" and "resize_down".
    step: str

    @property
    def kind(self) -> str:
        return self.step

    @property
    def form(self) -> str:
        return f"{1 << max(self.sizes.taps).bit_length()}t" + ":yuv" * bool(self.yuv)


@dataclass(frozen=True, eq=False)
class WarpPass(ImagePass):
    taps: int
    edges: int
    kind = "warp"


@dataclass(frozen=True, eq=False)
class Unpack(ImagePass):
    repeats: int  # The result holds each plane this many times.
    kind = "unpack"


@dataclass(frozen=True, eq=False)
class ImagePart(Stage):
    """A pass over one image that is too large to take whole. Each box gets a table of its own."""

    @property
    @abstractmethod
    def plane(self) -> tuple[int, int]:
        """The axes of its result along which rows and columns are cut."""

    @abstractmethod
    def as_pass(self, source: Region, result: Region) -> tuple[ImagePass, bytes]:
        """Return the same work as a batch of one, and that batch's table."""

    def cut_axis(self, box: Box, large: set[int]) -> int | None:
        """Return the axis along which to halve a box.

        Rows lie together in memory, so the cut is between rows unless one between columns saves
        much more.
        """

        def cost(axis: int) -> float:
            half = (*box[:axis], box[axis][: len(box[axis]) // 2], *box[axis + 1 :])
            nbytes = self.sources[0].desc.of(*self.reads(half)).nbytes + self.table_bytes(half)
            return nbytes * (1 if axis == self.plane[0] else 1.3)

        if large == {RESULTS}:
            return boxes.slowest_axis(self.results[0].desc, box)
        return min((axis for axis in self.plane if len(box[axis]) > 1), key=cost, default=None)
