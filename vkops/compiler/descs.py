"""How a tensor's elements lie in memory, and boxes of them."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple, TypeAlias, TypeVar, get_args

from vkops.dtypes import Array, DType, Shape
from vkops.runtime.protocol import ImageShape

Layout: TypeAlias = Literal["planar", "channels_last", "packed", "texture"]
LAYOUTS: tuple[Layout, ...] = get_args(Layout)
Box: TypeAlias = tuple[range, ...]  # It has one range for each axis of the shape.

T = TypeVar("T")


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def as_dhw(spatial: tuple[T, ...], missing: T) -> tuple[T, ...]:
    """Return a value for each of D, H and W, with `missing` for the axes that are absent."""
    return (missing,) * (3 - len(spatial)) + spatial


def as_ncdhw(values: tuple[T, ...], batched: bool, missing: T) -> tuple[T, ...]:
    """Return a value for each of N, C, D, H and W, with `missing` for the axes that are absent."""
    full = values if batched else (missing, *values)
    if len(full) == 4:  # This is the commonest case.
        return full[0], full[1], missing, full[2], full[3]
    return (*full, missing, missing)[:2] + as_dhw(full[2:], missing)


def corner_of(box: Box) -> Shape:
    """Return where a box of spatial axes starts, as D, H and W."""
    return as_dhw(tuple(positions.start for positions in box), 0)


def overlap(first: Box, second: Box) -> Box:
    return tuple(
        range(max(a.start, b.start), min(a.stop, b.stop))
        for a, b in zip(first, second, strict=True)
    )


class TensorDesc(NamedTuple):
    """A tensor's shape, type and layout."""

    shape: Shape
    dtype: DType
    layout: Layout
    # The channels are axis 1 if it is `batched`, or else axis 0. A planar tensor does not care.
    batched: bool

    @property
    def is_packed(self) -> bool:
        return self.layout in ("packed", "texture")

    @property
    def channel_axis(self) -> int:
        return int(self.batched)

    @property
    def fastest_layout(self) -> Layout:
        """The layout that kernels are likely to read fastest.

        Packing pays unless it pads too much. A tensor of three axes is not packed, since either of
        two may be its channels.
        """
        channels = as_ncdhw(self.shape, self.batched, 1)[1]
        if self.layout == "channels_last" and (channels < 4 or channels % 4 == 0):
            return self.layout  # It is read as fast as it lies, and repacking would cost a pass.
        # A batch of photographs or a grid of points has its channels last.
        ends_in_channels = len(self.shape) > 3 and self.shape[-1] <= 4 < self.shape[-2]
        is_unclear = ends_in_channels or len(self.shape) in (0, 1, 3)
        return "planar" if is_unclear or 3 * (-channels % 4) > channels else "packed"

    @property
    def lanes(self) -> int:
        """The number of channels that a kernel takes at once."""
        in_fours = self.layout == "channels_last" and self.shape[self.channel_axis] % 4 == 0
        return 4 if self.is_packed or in_fours else 1

    @property
    def whole(self) -> Box:
        return tuple(map(range, self.shape))

    @property
    def nbytes(self) -> int:
        shape, dtype, layout, batched = self
        nbytes = math.prod(shape) * dtype.itemsize
        if layout in ("planar", "channels_last") or not nbytes:
            return nbytes
        channels = shape[batched] if len(shape) > batched else 1
        return nbytes // channels * (channels + -channels % 4)

    @property
    def order(self) -> tuple[int, ...]:
        """The axes from the slowest to the fastest, apart from a packed tensor's lanes."""
        axes = range(len(self.shape))
        if self.layout != "channels_last":
            return tuple(axes)
        return tuple(sorted(axes, key=lambda axis: axis == self.channel_axis))

    @property
    def image_shape(self) -> ImageShape:
        n, c, d, h, w = as_ncdhw(self.shape, self.batched, 1)
        bits = self.dtype.itemsize * 8
        return ImageShape(w * ceil_div(bits, 32), h, n * ceil_div(c, 4) * d, min(bits, 32))

    def grain(self, axis: int) -> int:
        """Return the number that a box's start along this axis must be a multiple of."""
        return 4 if self.is_packed and axis == self.channel_axis else 1

    def aligned(self, box: Box) -> Box:
        """Return a box with each start moved back to a multiple of its axis's grain."""
        return tuple(range(r.start - r.start % self.grain(a), r.stop) for a, r in enumerate(box))

    def in_buffer(self) -> TensorDesc:
        """Return this description, with a packed buffer in place of a texture."""
        return self._replace(layout="packed") if self.layout == "texture" else self

    def of(self, box: Box) -> TensorDesc:
        """Return the description of a box of this tensor, held on its own."""
        return TensorDesc(tuple(map(len, box)), *self[1:])

    def is_one_image(self, box: Box, rank: int) -> bool:
        """Return whether a box's next cut, in the order of memory, is along a spatial axis."""
        slower = self.order[: self.order.index(len(box) - rank)]
        return all(len(box[axis]) <= self.grain(axis) for axis in slower)

    def arranged(self, flat: Array) -> Array:
        """Return a planar or channels-last tensor's elements, as an array of its shape."""
        if self.layout == "planar":
            return flat.reshape(self.shape)
        order = self.order
        stored = flat.reshape([self.shape[axis] for axis in order])
        return stored.transpose([order.index(axis) for axis in range(len(order))])

    def strides(self, batched: bool) -> tuple[int, ...]:
        """Return the strides of N, of four channels, of one channel in four, and of D, H and W.

        They are in elements.
        """
        _, c, *size = as_ncdhw(self.shape, batched, 1)
        plane, cell = math.prod(size), {"planar": 1, "channels_last": c}.get(self.layout, 4)
        lane = plane if self.layout == "planar" else 1
        group = 4 if self.layout == "channels_last" else 4 * plane
        image = plane * (c + -c % 4 if self.is_packed else c)
        return image, group, lane, size[1] * size[2] * cell, size[2] * cell, cell


class Region(NamedTuple):
    """A box of some tensor, and the description in which it is held."""

    desc: TensorDesc
    box: Box

    def offset_of(self, box: Box, batched: bool) -> int:
        """Return the offset, in elements, at which a box inside this one starts."""
        starts = tuple(
            inner.start - outer.start for inner, outer in zip(box, self.box, strict=True)
        )
        n, c, *position = as_ncdhw(starts, batched, 0)
        steps = (n, c // 4, c % 4, *position)
        return sum(a * b for a, b in zip(steps, self.desc.strides(batched), strict=True))

    def holds_in_one_run(self, box: Box) -> bool:
        """Return whether a box inside this one has no gaps in memory."""
        sizes = [(len(box[a]), len(self.box[a]), self.desc.grain(a)) for a in self.desc.order]
        while sizes and sizes[0][0] <= sizes[0][2]:
            del sizes[0]
        return all(part == whole for part, whole, _ in sizes[1:])
