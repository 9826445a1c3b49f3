"""Warps a batch. This is the host's half of `shaders/warp.comp`."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NoReturn, get_args

import numpy as np

from vkops.compiler.builder import Builder
from vkops.compiler.descs import Box, Region, TensorDesc
from vkops.compiler.images import (
    COLOUR,
    FILL,
    HEADER_WORDS,
    SHARED_QUADS,
    ImagePart,
    ImagePass,
    WarpPass,
    words,
)
from vkops.compiler.stages import Value
from vkops.dtypes import Array, arange
from vkops.errors import Argument, ArgumentError
from vkops.operators.common.host_numbers import numbers_of
from vkops.operators.sampling.coordinates import TAPS, Mode, cubic, reflected_span
from vkops.vision import yuv
from vkops.vision.assembly import Assembled, Lowering
from vkops.vision.batches import Batch, Draft
from vkops.vision.boxes import Cutouts
from vkops.vision.sources import Located

Edges = Literal["constant", "border", "reflect"]
_FARTHEST = 1 << 22
# A matrix is singular if its determinant is at most this share of its terms' size.
_SINGULAR = 1e-12


def count_of(given: Any) -> int:
    """Return how many matrices there are, from a look at the first."""
    is_listed = isinstance(given, (list, tuple)) and given
    ndim = 1 + numbers_of("matrices", given[0]).ndim if is_listed else getattr(given, "ndim", 0)
    return len(given) if ndim == 3 or (isinstance(given, (list, tuple)) and not given) else 1


def _refuse(n: int, matrix: Array) -> NoReturn:
    raise ArgumentError(
        Argument(f"matrices[{n}]"),
        f" is {matrix.tolist()!s:.80}",
        fix="give finite numbers, 2 by 3 or 3 by 3",
    )


def matrices_of(given: Any) -> Array:
    """Check the caller's matrices, and return them as N x 3 x 3."""
    is_listed = isinstance(given, (list, tuple))
    if is_listed and (not given or numbers_of("matrices", given[0]).ndim == 2):
        stacks = [numbers_of("matrices", matrix)[None] for matrix in given]
    else:
        whole = numbers_of("matrices", given)
        stacks = [whole if whole.ndim == 3 else whole[None]]
    matrices, start = np.tile(np.eye(3), (sum(map(len, stacks)), 1, 1)), 0
    for stack in filter(len, stacks):
        if stack.shape[1:] not in ((2, 3), (3, 3)):
            _refuse(start, stack[0])
        matrices[start : start + len(stack), : stack.shape[1]] = stack
        start += len(stack)
    for n in np.flatnonzero(~np.isfinite(matrices).all((1, 2)))[:1]:
        _refuse(int(n), matrices[n])
    return matrices


def inverted(matrices: Array, flips: Array, height: int, width: int) -> Array:
    """Return the matrices that map each result's (x, y, 1) to its source's position.

    They hold integers, scaled so that no pixel takes a sum past 2**61.
    """
    rows = matrices.swapaxes(0, 1)
    # The adjugate is the inverse but for a factor, and simple matrices give it exactly.
    inverses = np.cross(np.roll(rows, -1, 0), np.roll(rows, -2, 0)).transpose(1, 2, 0)
    terms = sum(
        abs(rows[0, :, a] * rows[1, :, b] * rows[2, :, c])
        for a, b, c in itertools.permutations(range(3))
    )
    for n in np.flatnonzero(~(abs((rows[0] * inverses[..., 0]).sum(1)) > _SINGULAR * terms))[:1]:
        raise ArgumentError(
            Argument(f"matrices[{n}]", matrices[n].tolist()),
            " is singular",
            fix="give one that does not flatten the image to a line",
        )
    _, bits = np.frexp((abs(inverses) @ [width, height, 1]).max(1))
    whole = np.rint(np.ldexp(inverses, 61 - bits[:, None, None])).astype(np.int64)
    whole[flips] = whole[flips] @ np.array([[-1, 0, width - 1], [0, 1, 0], [0, 0, 1]], np.int64)
    return whole


def _positions(forms: Array) -> Array:
    """Return (x, y) from the homogeneous (x, y, w) along the second axis."""
    w = forms[:, 2:]
    return np.where(w == 0, -_FARTHEST, forms[:, :2] / np.where(w == 0, 1, w)).clip(
        -_FARTHEST, _FARTHEST
    )


@dataclass
class Warping(Batch):
    """A checked call of `warp`."""

    cutouts: Cutouts
    fill: Array
    inverses: Array
    filter: Mode
    edges: Edges

    @property
    def owners(self) -> Array:
        return self.cutouts.images

    def spans(self, chosen: slice, rows: range, columns: range) -> Array:
        """Return the start and stop of the rows and columns that this part of each result reads."""
        ends = [(positions[0], positions[-1]) for positions in (columns, rows)]
        forms = self.inverses[chosen] @ np.array(list(itertools.product(*ends, [1]))).T
        positions, sizes = _positions(forms)[:, ::-1], self.cutouts.sizes[chosen]
        spans = np.stack([positions.min(2), positions.max(2)], 2)
        for at in np.ndindex(sizes.shape) if self.edges == "reflect" else ():
            (low, high), size = spans[at], int(sizes[at])
            spans[at] = reflected_span(low, high, max(2 * size - 2, 1))
        if len(rows) * len(columns) > 1:  # A part that the horizon crosses may read anywhere.
            spans[abs(np.sign(forms[:, 2]).sum(1)) < 4] = 0, _FARTHEST
        first_and_last = np.floor(spans + np.array([-2, 3])).clip(0, sizes[..., None] - 1)
        return first_and_last.astype(np.int64) + np.array([0, 1])

    def costs(self) -> tuple[Array, int]:
        spans = self.spans(slice(None), *map(range, self.settings.shape[2:]))
        return np.diff(spans).prod((1, 2)), 0

    def words(self, chosen: slice, corner: tuple[int, int], spans: Array, found: Located) -> Array:
        """Return the table for the results' part from `corner`, given where its pixels are."""
        forms = np.zeros((len(spans), 3, 4), np.int64)
        forms[..., :3] = self.inverses[chosen]
        forms[..., 2] = self.inverses[chosen] @ np.array([corner[1], corner[0], 1])
        held = spans[:, ::-1, 0], np.diff(spans)[:, ::-1, 0]
        halves = np.stack([forms, forms >> 32], 2).reshape(len(spans), -1)
        shared = np.empty((len(spans), SHARED_QUADS, 4), np.int64)
        shared[:, FILL], shared[:, COLOUR] = self.fill, found.colours
        sizes = self.cutouts.sizes[chosen, ::-1] * ~self.cutouts.are_empty[chosen, None]
        own = *found[:2], sizes, *held, halves
        descriptors = np.column_stack([shared.reshape(len(spans), -1), *own])
        return np.append(self.header, descriptors.astype(np.int32))

    def draft(self, chosen: slice) -> Draft:
        spans, alone = (
            self.spans(chosen, *map(range, self.settings.shape[2:])),
            self.with_images([]),
        )

        def finish(located: Located) -> tuple[Array, Any]:
            return alone.words(chosen, (0, 0), spans, located), (alone.filter, alone.edges)

        return Draft(spans + self.cutouts.corners[chosen, :, None], finish)

    def passes_in_parts(self, number: int) -> Lowering:
        # The returned function is part of a plan's key, so it must not keep the images alive.
        alone = replace(self, operator=None, images=[])  # type: ignore[arg-type]
        return partial(_lower_in_parts, alone, number)


def _shader_modes(filter: Mode, edges: Edges) -> tuple[int, int]:
    return TAPS[filter], get_args(Edges).index(edges)


def _lower_in_parts(
    batch: Warping, number: int, builder: Builder, pixels: Value, result: TensorDesc
) -> Value:
    return builder.add(_WarpPart, (pixels,), [result], batch, slice(number, number + 1))[0]


@dataclass(frozen=True, eq=False)
class _WarpPart(ImagePart):
    """A stage that warps one image which is too large to take whole."""

    batch: Warping
    chosen: slice
    kind, plane = "warp", (2, 3)

    def _in_image(self, box: Box) -> Array:
        return (
            self.batch.spans(self.chosen, *box[2:])
            + self.batch.cutouts.corners[self.chosen, :, None]
        )

    def reads(self, box: Box) -> tuple[Box, ...]:
        return ((*itertools.starmap(range, self._in_image(box)[0].tolist()), box[1]),)

    def as_pass(self, source: Region, result: Region) -> tuple[ImagePass, bytes]:
        batch, box, (rows, columns, channels) = self.batch, result.box, source.box
        spans, pitch = self._in_image(box), len(columns) * len(channels)
        starts = (spans[:, :, 0] - (rows.start, columns.start)) @ (pitch, len(channels))
        spans -= batch.cutouts.corners[self.chosen, :, None]
        table = batch.words(
            self.chosen, (box[2].start, box[3].start), spans, Located(starts, np.array([pitch]))
        )
        sources, modes = (*self.sources, Value(words(len(table)))), (batch.filter, batch.edges)
        details = result.desc.shape, False, batch.settings.swaps, *_shader_modes(*modes)
        return WarpPass(sources, self.results, *details), table.tobytes()


@dataclass(frozen=True)
class Warped(Assembled):
    """The `Spec` of a batch of warps."""

    modes: tuple[Mode, Edges]
    is_exact = False

    def passes(self, builder: Builder, pixels: Value, table: Value, result: TensorDesc) -> Value:
        details = *self.batch, *_shader_modes(*self.modes)
        return builder.add(WarpPass, (pixels, table), [result], *details, yuv=self.settings.yuv)[0]

    def _taps(self, positions: Array, size: int) -> list[tuple[Array, Array, Array]]:
        """Return each tap's place, whether that is inside the image, and its weight."""
        count = TAPS[self.modes[0]]
        first = np.rint(positions) if count == 1 else np.floor(positions)
        at, t = first.astype(np.int64)[:, None] + arange(count) - (count == 4), positions - first
        weights = cubic(t)[0] if count == 4 else 1 - abs(t[:, None] - arange(count)) * (count - 1)
        inside = (at >= 0) & (at < size) | (self.modes[1] != "constant")
        if self.modes[1] == "reflect":
            period = max(2 * size - 2, 1)
            at = np.minimum(at % period, -at % period)
        return list(zip(at.T, inside.T, weights.T, strict=True))

    def images(self, pixels: Array, table: Array) -> Array:
        count, channels, height, width = self.settings.shape
        points = np.stack(
            [*np.indices((height, width))[::-1].reshape(2, -1), np.ones(height * width, np.int64)]
        )
        images = np.zeros((count, height * width, channels))
        for image, quads in zip(images, table[HEADER_WORDS:].reshape(count, -1, 4), strict=True):
            fill, (source, held, *forms) = quads[FILL, :channels], quads[SHARED_QUADS:]
            sizes, (left, top, columns, rows) = source[2:].tolist(), held.tolist()
            low, high = np.array(forms, np.int64).reshape(3, 2, 4)[..., :3].swapaxes(0, 1)
            (positions,) = _positions(((high << 32 | low & 0xFFFFFFFF) @ points)[None])
            for (x, x_in, across), (y, y_in, down) in itertools.product(
                *map(self._taps, positions, sizes)
            ):
                ys, xs = (y - top).clip(0, rows - 1), (x - left).clip(0, columns - 1)
                values = yuv.read(pixels, source, quads[COLOUR], ys, xs, channels)
                values = np.where((x_in & y_in & all(sizes))[:, None], values, fill)
                image += values * (across * down)[:, None]
        return np.rint(images.clip(0, 255)).reshape(count, height, width, channels)
