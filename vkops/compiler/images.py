"""The stages that make a batch from images of any sizes. Each reads pixels and a table."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple

from vkops.compiler import boxes
from vkops.compiler.descs import Box, Region, TensorDesc
from vkops.compiler.stages import RESULTS, Stage
from vkops.dtypes import INT32, Shape

ROW_GROUP = 4  # Rows that the pass across takes together.
# A table starts with the means and the deviations. Each result's descriptor then starts with its
# fill and its colour quads: see `shaders/lib/batch.glsl`.
HEADER_WORDS, COLOUR_QUADS = 8, 3
FILL, COLOUR, SHARED_QUADS = 0, slice(1, 1 + COLOUR_QUADS), 1 + COLOUR_QUADS
RESIZE_QUADS = SHARED_QUADS + 6


def words(count: int) -> TensorDesc:
    return TensorDesc((1, count), INT32, "planar", False)


def padded(count: int, grain: int = 16) -> int:
    """By default to a quad of bytes, or to the widest subgroup of a software driver."""
    return count + -count % grain


def rounded(count: int) -> int:
    """Return a size that is at most a sixteenth larger, and that nearby sizes share."""
    return padded(count, 1 << max(count.bit_length() - 5, 0))


class Sizes(NamedTuple):
    """What the passes need to know of a table. Pairs are (down, across)."""

    owners: int  # Where it says which result each group of rows belongs to.
    groups: int
    early_pitch: int  # In words: the longest row of the early pass, or 0 if there is none.
    early_bytes: int
    taps: tuple[int, int]  # The most that any output has.
    scales: tuple[float, float]  # No image has more inputs for each output.
    is_wide: bool  # These are its rule's.
    truncates: bool
    direct_taps: int


@dataclass(frozen=True, eq=False)
class ImagePass(Stage):
    shape: Shape  # Of the batch: N, C, H and W.
    interleaves: bool
    swaps: bool  # Red and blue.
    yuv: int = field(default=0, kw_only=True)  # Whether none, some or all of its images are frames.
    is_divisible = False

    def reads(self, box: Box) -> tuple[Box, ...]:
        return tuple(source.desc.whole for source in self.sources)


@dataclass(frozen=True, eq=False)
class ResizePass(ImagePass):
    sizes: Sizes
    step: str  # "resize" does it all. The others are "resize_early", "_across" and "_down".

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
    repeats: int  # Of each plane.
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
        """The same work as a batch of one, and that batch's table."""

    def cut_axis(self, box: Box, large: set[int]) -> int | None:
        """Rows lie together in memory, so they are cut unless columns save much more."""

        def cost(axis: int) -> float:
            half = (*box[:axis], box[axis][: len(box[axis]) // 2], *box[axis + 1 :])
            nbytes = self.sources[0].desc.of(*self.reads(half)).nbytes + self.table_bytes(half)
            return nbytes * (1 if axis == self.plane[0] else 1.3)

        if large == {RESULTS}:
            return boxes.slowest_axis(self.results[0].desc, box)
        return min((axis for axis in self.plane if len(box[axis]) > 1), key=cost, default=None)
